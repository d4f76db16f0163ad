package store

import (
	"bytes"

	bolt "go.etcd.io/bbolt"
)

// Read returns the record of each ref, or nil for one that is missing or fails
// its checksum. They are the caller's to keep.
func (f *File) Read(refs []Ref) ([][]byte, error) {
	records, memory := make([][]byte, len(refs)), make([]byte, 0, BytesOf(refs))
	f.swap.RLock()
	defer f.swap.RUnlock()
	err := f.db.transact(false, func(tx *bolt.Tx) error {
		r := reader{cursor: tx.Bucket(logBucket).Cursor()}
		for i, ref := range refs {
			if found, ok := r.find(ref.Number); ok {
				_, record := found.content()
				start := len(memory)
				memory = append(memory, record...)
				records[i] = memory[start:len(memory):len(memory)]
			}
		}
		return nil
	})
	return records, err
}

// A reader finds frames, fastest if each comes soon after the last.
type reader struct {
	cursor *bolt.Cursor
	first  uint64 // of the segment that it is in
	rest   []byte // of that segment
}

func (r *reader) find(number uint64) (frame, bool) {
	if f, ok := r.skipTo(number); ok {
		return f, true
	}
	key, segment := seek(r.cursor, number)
	if len(key) != segmentKeySize {
		return frame{}, false
	}
	r.first, r.rest = firstOf(key), segment
	if f, ok := r.skipTo(number); ok {
		return f, true
	}
	for _, f := range frames(key, segment) { // A damaged header may have led astray.
		if f.number == number {
			return f, true
		}
	}
	return frame{}, false
}

// skipTo goes forward within the segment, and checks only the frame that it stops at.
func (r *reader) skipTo(number uint64) (frame, bool) {
	for wanted := number - r.first; wanted <= maxFrames; {
		index, size, ok := frameHead(r.rest)
		if !ok || size > len(r.rest) || index > wanted {
			break
		}
		here := r.rest
		r.rest = r.rest[size:]
		if index == wanted {
			return parseFrame(here, r.first)
		}
	}
	return frame{}, false
}

// seek moves to the segment that a record would be in.
func seek(cursor *bolt.Cursor, number uint64) (key, segment []byte) {
	prefix := numberKey(number)
	switch key, segment = cursor.Seek(prefix); {
	case key == nil:
		return cursor.Last()
	case bytes.HasPrefix(key, prefix):
		return key, segment
	}
	return cursor.Prev()
}
