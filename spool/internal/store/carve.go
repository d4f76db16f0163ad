package store

import (
	"bytes"
	"encoding/binary"
	"math"
)

var everything = Set{{0, math.MaxUint64}}

// carve finds segments that the index no longer leads to, by trying each offset
// for a key and an intact frame. It returns those that begin with a wanted number.
// Free pages are searched too, so some may be stale.
func carve(w *window, wanted Set) (found []entry) {
	// Noise can claim any length, and to check each would read the file many times.
	// So a large frame is tried only if a leaf's element has announced its size.
	announced := map[int]bool{}
	for at := int64(0); ; at++ {
		head := w.read(at, segmentKeySize+frameHeader)
		if len(head) < segmentKeySize+frameHeader {
			return found
		}
		if native.Uint32(head) == segmentKeySize && native.Uint32(head[4:]) > segmentBytes {
			announced[int(native.Uint32(head[4:]))] = true
		}
		_, size, ok := frameHead(head[segmentKeySize:])
		if !ok || binary.BigEndian.Uint16(head) != 0 || timeOf(head) <= 0 || size > segmentBytes && !announced[size] {
			continue
		}
		e := entry{key: bytes.Clone(head[:segmentKeySize]), at: at + segmentKeySize}
		data := w.read(e.at, int64(max(size, segmentBytes)))
		if _, ok := parseFrame(data, firstOf(e.key)); !ok {
			continue
		}
		for offset, f := range frames(e.key, data) {
			// In a reused page, frames of an older copy can follow those of a swept segment.
			if int64(offset) > e.size {
				break
			}
			e.size = int64(offset + len(f.raw))
		}
		if wanted.Has(firstOf(e.key)) {
			found = append(found, e)
		}
		at = e.at + e.size - 1
	}
}
