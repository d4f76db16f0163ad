package store

import (
	"errors"

	bolt "go.etcd.io/bbolt"
)

// Delivery takes room before it makes any: for claims, for marks, and for the
// segments that a sweep writes anew. If adds could fill the disk, it would be stuck.
// And when a commit fails for want of room, bbolt scans the whole file, for seconds.
//
// So an add first makes sure of room for itself and for that work, by writing zeros
// past bbolt's last page. On a full disk it is this write that fails, at once.
type headroom struct {
	end        int64 // the file has disk up to here
	fragmented int64 // bytes of free pages that a commit has failed in spite of
}

const (
	roomForCommit = 32 << 10          // the pages on the way to a change
	roomForSweep  = 2 * mostRewritten // with its pages partly filled
	roomForKeyed  = 16                // a record's share of claims and marks, which for keys are scattered
)

// roomFor returns how much must be free for adds to go ahead.
func (f *File) roomFor(adds []*Add) int64 {
	var bytes, records int64
	for _, add := range adds {
		bytes, records = bytes+int64(BytesOf(add.Refs)), records+int64(len(add.Refs))
	}
	room := bytes + bytes/2 + roomForCommit + min((f.regions.liveBytes+bytes)/2, roomForSweep)
	if adds[0].Key != nil {
		room += roomForKeyed * (int64(f.ledger.Live) + records)
	}
	return room
}

func (d database) freeBytes() int64 {
	stats := d.Stats()
	return int64(stats.FreePageN+stats.PendingPageN) * d.pageSize
}

// ensure makes so many bytes free, in free pages or past the last.
func (h *headroom) ensure(d database, tx *bolt.Tx, bytes int64) error {
	free := d.freeBytes()
	h.end, h.fragmented = max(h.end, tx.Size()), min(h.fragmented, free)
	// Free pages count for half, since a segment needs several in a row.
	needed := tx.Size() + bytes - (free-h.fragmented)/2
	if needed <= h.end {
		return nil
	}
	// A step ahead spares most commits the cost of syncing the file's size.
	wanted := needed + min(needed/4, 1<<20)
	var err error
	for zeros := make([]byte, min(wanted-h.end, 1<<20)); h.end < wanted && err == nil; {
		var n int
		n, err = d.raw.WriteAt(zeros[:min(wanted-h.end, int64(len(zeros)))], h.end)
		h.end += int64(n)
	}
	if h.end >= needed {
		return nil
	}
	return noRoom{err}
}

// A noRoom is the error of a commit that was never tried.
type noRoom struct{ error }

func (e noRoom) Unwrap() error { return e.error }

// failed takes note that a commit has, so that the next add does not count on the same pages.
func (h *headroom) failed(d database, err error) {
	if !errors.As(err, new(noRoom)) {
		h.fragmented = d.freeBytes()
	}
}
