package store

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math"
)

// Records are numbered from 0, and stored in segments: runs of frames under a key
// of the first one's number and the time. A frame is
//
//	checksum (4) | index in the segment (2) | length (4) | body
//
// The checksum covers the rest of the frame and, by its seed, the record's
// number, so a frame cannot pass in another's place. The body is the record, or
// with keyFlag in the index, a varint of a key's length, that key and the record.
const (
	frameHeader = 10
	keyFlag     = 1 << 15

	// MaxFrame is well within bbolt's limit for a value.
	MaxFrame = frameHeader + math.MaxInt32/2

	// segmentBytes is where a segment ends. Each commit rewrites the last few.
	segmentBytes = 8 << 10
	maxFrames    = segmentBytes / frameHeader

	// segmentSlack leaves room for bbolt's headers within whole pages.
	segmentSlack = 80
)

// Framing returns how many bytes a record takes beyond its own, under a key or nil.
func Framing(key []byte) int {
	if key == nil {
		return frameHeader
	}
	var length [binary.MaxVarintLen64]byte
	return frameHeader + binary.PutUvarint(length[:], uint64(len(key))) + len(key)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(number uint64, data []byte) uint32 {
	return crc32.Update(uint32(number)^uint32(number>>32), castagnoli, data)
}

const segmentKeySize = 16

// numberKey is the key of a claim or a mark, and how that of a segment begins.
func numberKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, 0, segmentKeySize), number)
}

func segmentKey(first uint64, stored int64) []byte {
	return binary.BigEndian.AppendUint64(numberKey(first), uint64(stored))
}

// firstOf returns the number that a segment's indexes count from.
func firstOf(key []byte) uint64 { return binary.BigEndian.Uint64(key) }

// timeOf returns when a segment was stored, in Unix nanoseconds.
func timeOf(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[8:])) }

// appendFrame adds the record with the given index to a segment that begins at first.
func appendFrame(segment []byte, first uint64, index uint16, key, record []byte) []byte {
	start := len(segment)
	segment = append(segment, make([]byte, frameHeader)...)
	flags := uint16(0)
	if key != nil {
		flags, segment = keyFlag, append(binary.AppendUvarint(segment, uint64(len(key))), key...)
	}
	segment = append(segment, record...)
	raw := segment[start:]
	binary.BigEndian.PutUint16(raw[4:], index|flags)
	binary.BigEndian.PutUint32(raw[6:], uint32(len(raw)-frameHeader))
	binary.BigEndian.PutUint32(raw, checksum(first+uint64(index), raw[4:]))
	return segment
}

// A frame that has passed its checksum.
type frame struct {
	number uint64
	raw    []byte // all of it
}

func (f frame) ref() Ref { return Ref{f.number, len(f.raw)} }

// content returns the record, and its key or nil.
func (f frame) content() (key, record []byte) {
	body := f.raw[frameHeader:]
	if binary.BigEndian.Uint16(f.raw[4:])&keyFlag == 0 {
		return nil, body
	}
	length, n := binary.Uvarint(body)
	body = body[max(n, 0):]
	length = min(length, uint64(len(body)))
	return body[:length], body[length:]
}

// frameHead returns what the header at the front of data claims, unchecked.
func frameHead(data []byte) (index uint64, size int, ok bool) {
	if len(data) < frameHeader {
		return 0, 0, false
	}
	index = uint64(binary.BigEndian.Uint16(data[4:]) &^ keyFlag)
	length := binary.BigEndian.Uint32(data[6:])
	return index, frameHeader + int(length), index <= maxFrames && length <= MaxFrame-frameHeader
}

// parseFrame reads the frame at the front of data, if an intact one is there.
func parseFrame(data []byte, first uint64) (f frame, ok bool) {
	index, size, ok := frameHead(data)
	if !ok || size > len(data) {
		return f, false
	}
	f = frame{first + index, data[:size:size]}
	return f, binary.BigEndian.Uint32(data) == checksum(f.number, f.raw[4:])
}

// frames yields the intact frames of a segment in order, each with its offset,
// and passes over the rest.
func frames(key, segment []byte) iter.Seq2[int, frame] {
	return func(yield func(int, frame) bool) {
		if len(key) != segmentKeySize {
			return
		}
		first := firstOf(key)
		// No frame begins past segmentBytes, which bounds the search for the next one.
		for at, next := 0, first; at < min(len(segment), segmentBytes); {
			f, ok := parseFrame(segment[at:], first)
			if !ok || f.number < next {
				at++
				continue
			}
			if !yield(at, f) {
				return
			}
			at, next = at+len(f.raw), f.number+1
		}
	}
}

// intactBytes returns how much of a segment is in intact frames.
func intactBytes(key, segment []byte) (n int) {
	for _, f := range frames(key, segment) {
		n += len(f.raw)
	}
	return n
}
