package redisstore

import (
	"errors"
	"slices"

	"github.com/sheaf/sheaf/stream/internal/frame"
)

// A layout says how records become entries. An entry has one field, and the id
// 0-n, where n is the offset of its last record.
type layout string

const (
	plain  layout = "plain"  // the value is a record
	packed layout = "packed" // the value is records, each in a frame
)

const (
	packRecords = 1000     // part of the format: readers count on it to find a record's entry
	packBytes   = 64 << 10 // passed only by a pack of one record
)

func (l layout) field() string {
	if l == packed {
		return "pack"
	}
	return "data"
}

// encode copies records into buffer, and adds to args what append.lua takes: a
// value for each entry, and before a packed one its number of records.
func (l layout) encode(args []any, buffer []byte, records [][]byte) ([]any, []byte) {
	buffer = slices.Grow(buffer[:0], frame.Size(records)+len(records)*frame.MaxOverhead)
	if l == plain {
		args = slices.Grow(args, len(records))
	}
	for len(records) > 0 {
		start, n := len(buffer), 1
		if l == packed {
			buffer, n = pack(buffer, records)
			args = append(args, n)
		} else {
			buffer = append(buffer, records[0]...)
		}
		args, records = append(args, buffer[start:]), records[n:]
	}
	return args, buffer
}

// pack appends one pack of the first n records to buffer.
func pack(buffer []byte, records [][]byte) (_ []byte, n int) {
	end := len(buffer) + packBytes
	for _, record := range records[:min(len(records), packRecords)] {
		if n > 0 && len(buffer)+frame.MaxOverhead+len(record) > end {
			break
		}
		buffer = frame.Append(buffer, record)
		n++
	}
	return buffer, n
}

// decode appends the records of an entry's value, whose memory they share.
func (l layout) decode(records [][]byte, value []byte) ([][]byte, error) {
	if l == plain {
		return append(records, slices.Clip(value)), nil
	}
	for range packRecords {
		record, rest, ok := frame.Cut(value)
		if !ok {
			return nil, errors.New("its pack is cut short")
		}
		records, value = append(records, record), rest
		if len(value) == 0 {
			return records, nil
		}
	}
	return nil, errors.New("its pack has too many records")
}
