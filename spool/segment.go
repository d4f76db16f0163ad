package spool

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
	"time"
)

// Records are numbered from 0, and stored in segments: runs of frames under a key
// of the first one's number and the time. A frame is
//
//	checksum (4) | index in the segment (2) | length (4) | record
//
// The checksum covers the rest of the frame and, by its seed, the record's
// number, so a frame cannot pass in another's place.
const (
	frameHeader = 10
	maxRecord   = math.MaxInt32 / 2 // well within bbolt's limit for a value

	// segmentBytes is where a segment ends. Each commit rewrites the last few.
	segmentBytes = 8 << 10
	maxFrames    = segmentBytes / frameHeader
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(number uint64, data []byte) uint32 {
	return crc32.Update(uint32(number)^uint32(number>>32), castagnoli, data)
}

const keySize = 16

// keyPrefix is how the key of the segment that begins at first begins.
func keyPrefix(first uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, keySize), first)
}

func segmentKey(first uint64, stored time.Time) []byte {
	return binary.BigEndian.AppendUint64(keyPrefix(first), uint64(stored.UnixNano()))
}

// appendFrame adds the record with the given index to a segment that begins at first.
func appendFrame(segment []byte, first uint64, index int, record []byte) []byte {
	start := len(segment)
	segment = binary.BigEndian.AppendUint16(append(segment, 0, 0, 0, 0), uint16(index))
	segment = append(binary.BigEndian.AppendUint32(segment, uint32(len(record))), record...)
	binary.BigEndian.PutUint32(segment[start:], checksum(first+uint64(index), segment[start+4:]))
	return segment
}

type frame struct {
	number uint64
	stored int64 // in Unix nanoseconds
	record []byte
}

// parseFrame reads the frame at the front of data, if an intact one is there.
func parseFrame(data []byte, first uint64) (f frame, ok bool) {
	if len(data) < frameHeader {
		return f, false
	}
	index, length := binary.BigEndian.Uint16(data[4:]), binary.BigEndian.Uint32(data[6:])
	if int(index) > maxFrames || uint64(length) > uint64(len(data)-frameHeader) {
		return f, false
	}
	end := frameHeader + int(length)
	f = frame{number: first + uint64(index), record: data[frameHeader:end:end]}
	return f, binary.BigEndian.Uint32(data) == checksum(f.number, data[4:end])
}

// frames yields the intact frames of a segment in order, and passes over the
// rest. Callers see damage as a gap in the numbers.
func frames(key, segment []byte) iter.Seq[frame] {
	return func(yield func(frame) bool) {
		if len(key) != keySize {
			return
		}
		first := binary.BigEndian.Uint64(key)
		// No frame begins past segmentBytes, which bounds the search for the next one.
		for at, next := 0, first; at < min(len(segment), segmentBytes); at++ {
			if f, ok := parseFrame(segment[at:], first); ok && f.number >= next {
				if f.stored = int64(binary.BigEndian.Uint64(key[8:])); !yield(f) {
					return
				}
				at, next = at+frameHeader+len(f.record)-1, f.number+1
			}
		}
	}
}

// holdsFrom reports whether a segment has an intact record of that number or a later one.
func holdsFrom(key, segment []byte, number uint64) bool {
	for f := range frames(key, segment) {
		if f.number >= number {
			return true
		}
	}
	return false
}

func damagedRecords(from, to uint64) error {
	if to == from+1 {
		return fmt.Errorf("%w: record %d is missing or fails its checksum", ErrDamaged, from)
	}
	return fmt.Errorf("%w: records %d to %d are missing or fail their checksums", ErrDamaged, from, to-1)
}
