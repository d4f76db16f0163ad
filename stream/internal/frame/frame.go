// Package frame puts many records into one value, each after its length as a
// uvarint. The stores keep such values, so this is part of their formats.
package frame

import "encoding/binary"

// MaxOverhead is the most that a frame adds to a record of under 4 GiB.
const MaxOverhead = binary.MaxVarintLen32

// Append appends a frame for each record to value.
func Append(value []byte, records ...[]byte) []byte {
	for _, record := range records {
		value = binary.AppendUvarint(value, uint64(len(record)))
		value = append(value, record...)
	}
	return value
}

// Cut returns the first record of value and the frames that follow it. It
// reports false if value does not begin with a whole frame.
//
// The record shares the memory of value, but has no spare capacity, so that
// appending to it cannot overwrite the next.
func Cut(value []byte) (record, rest []byte, ok bool) {
	size, width := binary.Uvarint(value)
	if width <= 0 || size > uint64(len(value)-width) {
		return nil, nil, false
	}
	end := width + int(size)
	return value[width:end:end], value[end:], true
}

// Clone copies records into one allocation.
func Clone[R string | []byte](records []R) [][]byte {
	data, clones := make([]byte, Size(records)), make([][]byte, len(records))
	for i, record := range records {
		n := copy(data, record)
		clones[i], data = data[:n:n], data[n:]
	}
	return clones
}

// Size returns the bytes in records, without frames.
func Size[R string | []byte](records []R) (size int) {
	for _, record := range records {
		size += len(record)
	}
	return size
}
