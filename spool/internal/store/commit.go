package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sheaf/sheaf/internal/cause"
)

// An Add is records to store together.
type Add struct {
	Key     []byte // nil in a spool without keys
	Records [][]byte
	Refs    []Ref // one for each record, with its Bytes; Commit sets the Number
}

// unsaved is what a file has taken from its notes, and has yet to commit.
type unsaved struct {
	done      packedSet
	doneCount uint64
	claims    map[int64]Set
	batches   int64
}

// Commit stores the adds, all or none, and with them what the file has been told.
// If its error matches ErrInDoubt, only reopening tells which.
func (f *File) Commit(adds []*Add) error {
	if len(adds) == 0 {
		return f.commitNotes(false)
	}
	err := f.commit(adds, f.effort(), false)
	if err == nil {
		f.hasFailed = false
	}
	return err
}

func (f *File) effort() effort {
	if f.hasFailed { // The disk may be full.
		return sweepUtmost
	}
	return sweepUsual
}

// Sweeping reports whether the last commit has left room to free for the next.
func (f *File) Sweeping() bool { return f.sweeping }

// commitNotes must get through on a full disk, for delivery to go on and make room.
// Sweeping takes free pages too, so it does less and less of that.
func (f *File) commitNotes(closing bool) (err error) {
	for _, effort := range []effort{f.effort(), sweepLeast, sweepNone} {
		if err = f.commit(nil, effort, closing); err == nil {
			break
		}
	}
	return err
}

func (f *File) commit(adds []*Add, effort effort, closing bool) error {
	if err := f.updateBooks(); err != nil {
		return err
	}
	f.takeNotes()
	f.sweeping = false
	l := f.ledger
	l.Live, l.Batches, l.Closed = l.Live-f.unsaved.doneCount, f.unsaved.batches, closing
	swept, more := f.regions.choose(effort)
	var appended []Ref
	var bucketBytes int
	err := f.write(func(tx *bolt.Tx) (err error) {
		if len(adds) > 0 {
			if err := f.headroom.ensure(f.db, tx, f.roomFor(adds)); err != nil {
				return err
			}
		}
		log := tx.Bucket(logBucket)
		log.FillPercent = 1 // Keys only ever come at the end.
		if err := sweep(log, swept, &l); err != nil {
			return err
		}
		l.Floor = l.Next
		if key, _ := log.Cursor().First(); len(key) == segmentKeySize {
			l.Floor = min(firstOf(key), l.Next)
		}
		if bucketBytes, err = f.saveDone(tx, swept); err != nil {
			return err
		}
		if appended, err = appendRecords(log, &l, adds, f.scratchFor(adds)); err != nil {
			return err
		}
		return errors.Join(putClaims(tx, f.unsaved.claims), putLedger(tx, l))
	})
	if err != nil {
		return err
	}
	f.regions.forget(swept)
	f.sweeping = more
	for _, segment := range appended {
		f.regions.extend(segment)
	}
	f.ledger, f.doneBucketBytes = l, bucketBytes
	f.unsaved.done, f.unsaved.doneCount = packedSet{}, 0
	clear(f.unsaved.claims)
	return nil
}

// updateBooks is the first commit of an open file, and has no news. It migrates an
// older format, and takes off the mark that Close left.
func (f *File) updateBooks() error {
	if f.outdated == nil {
		return nil
	}
	err := f.write(func(tx *bolt.Tx) error { return putBooks(tx, *f.outdated) })
	if err == nil {
		f.outdated = nil
	}
	return err
}

// write runs a writable transaction. A file that it finds damaged or in doubt is
// written no more, since that could bury what the next Open can still reach.
func (f *File) write(do func(*bolt.Tx) error) error {
	if f.broken != nil {
		return f.broken
	}
	commitID := -1
	err := f.db.transact(true, func(tx *bolt.Tx) error {
		commitID, f.size = tx.ID(), tx.Size()
		return do(tx)
	})
	if err == nil {
		return nil
	}
	err = fmt.Errorf("spool: writing %s: %w", f.path, err)
	f.hasFailed = true
	f.headroom.failed(f.db, err)
	undone := false
	_ = f.db.transact(false, func(tx *bolt.Tx) error { // If even this fails, nothing is known.
		undone = tx.ID() != commitID
		return nil
	})
	if !undone || errors.Is(err, ErrDamaged) {
		f.broken = err
	}
	if !undone {
		return cause.Chain(cause.ErrInDoubt, err)
	}
	return err
}

func (f *File) takeNotes() {
	f.mu.Lock()
	done := f.notes.done
	maps.Copy(f.unsaved.claims, f.notes.claims)
	clear(f.notes.claims)
	f.notes.done, f.unsaved.batches = nil, f.batches
	f.mu.Unlock()

	f.unsaved.doneCount += uint64(len(done))
	for span := range spans(done) {
		f.unsaved.done.add(span)
	}
	f.regions.markDone(done)
}

// saveDone appends the new marks to the done bucket. Once most of the marks there
// are of records that have been swept, it writes the bucket anew. It returns its size.
func (f *File) saveDone(tx *bolt.Tx, swept []*region) (size int, err error) {
	fresh := f.unsaved.done.data
	if len(fresh) == 0 {
		return f.doneBucketBytes, nil
	}
	const overhead, slack = 32, 512 // With this slack, a small bucket stays inside bbolt's root page.
	size = f.doneBucketBytes + len(fresh) + overhead
	if size <= 2*(f.regions.markBytes+overhead*f.regions.marked)+slack {
		return size, putDone(tx, [][]byte{fresh}, false)
	}
	marks := f.regions.marks(swept)
	size = 0
	for _, data := range marks {
		size += len(data) + overhead
	}
	return size, putDone(tx, marks, true)
}

// scratchFor returns memory for the frames of adds. bbolt needs it only until the commit ends.
func (f *File) scratchFor(adds []*Add) []byte {
	size := 0
	for _, add := range adds {
		size += BytesOf(add.Refs)
	}
	const mostKept = 1 << 20
	if size > mostKept {
		return make([]byte, 0, size)
	}
	f.scratch = slices.Grow(f.scratch, size)
	return f.scratch
}

// appendRecords returns the first number and the size of each segment that it makes.
func appendRecords(log *bolt.Bucket, l *ledger, adds []*Add, scratch []byte) (segments []Ref, err error) {
	segment, first, now := scratch, l.Next, time.Now().UnixNano()
	put := func() (err error) {
		if len(segment) > 0 {
			segments, l.Bytes = append(segments, Ref{first, len(segment)}), l.Bytes+int64(len(segment))
			err = log.Put(segmentKey(first, now), segment)
		}
		segment, first = segment[len(segment):], l.Next
		return err
	}
	for _, add := range adds {
		for i, record := range add.Records {
			if len(segment)+add.Refs[i].Bytes > segmentBytes-segmentSlack {
				if err := put(); err != nil {
					return nil, err
				}
			}
			segment = appendFrame(segment, first, uint16(l.Next-first), add.Key, record)
			add.Refs[i].Number = l.Next
			l.Next++
			l.Live++
		}
	}
	err = put()
	return segments, err
}

// BytesOf returns the room that refs take.
func BytesOf(refs []Ref) (total int) {
	for _, ref := range refs {
		total += ref.Bytes
	}
	return total
}
