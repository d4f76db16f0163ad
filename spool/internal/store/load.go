package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Found is records of one key that a file holds. It is valid only during the call.
type Found struct {
	Key    []byte
	Refs   []Ref
	Stored time.Time // of the first

	// Batch, unless zero, is the number of the claim that they are the rest of.
	Batch   int64
	Claimed Set // all that the claim had
}

// load reads the log, and returns how many records are missing from it.
func (f *File) load(b books, keyed bool, found func(*Found)) (lost int, err error) {
	var live uint64
	var wrecks []change
	b.Bytes = 0
	claims := newClaimSorter(b.claims, found)
	err = f.db.transact(false, func(tx *bolt.Tx) error {
		f.size = tx.Size()
		done := newDoneIndex(b.done)
		var marked []Ref
		run := new(Found)
		return tx.Bucket(logBucket).ForEach(func(key, segment []byte) error {
			whole := Ref{Number: firstOf(key)}
			b.Bytes += int64(len(segment))
			run.Stored, marked = time.Unix(0, timeOf(key)), marked[:0]
			for _, fr := range frames(key, segment) {
				whole.Bytes += len(fr.raw)
				if done.has(fr.number) {
					marked = append(marked, fr.ref())
					continue
				}
				own, _ := fr.content()
				if err := checkKind(own, keyed); err != nil {
					return err
				}
				if !bytes.Equal(own, run.Key) || claims.concern(fr.number) {
					run.flush(found)
				}
				if live++; !claims.take(own, fr.ref(), run.Stored) {
					run.Key, run.Refs = own, append(run.Refs, fr.ref())
				}
			}
			run.flush(found)
			if whole.Bytes == 0 {
				wrecks = append(wrecks, change{key: bytes.Clone(key), removed: len(segment)})
				return nil
			}
			f.regions.extend(whole)
			f.regions.markDone(marked)
			return nil
		})
	})
	if err != nil {
		return 0, err
	}
	for _, batch := range claims.finish() {
		b.claims[batch] = nil
	}

	lost = int(b.Live - min(live, b.Live))
	b.Live, b.Closed, b.done = live, false, f.regions.marks(nil)
	f.id, f.batches, f.ledger, f.outdated = b.ID, b.Batches, b.ledger, &b
	f.doneBucketBytes = f.regions.markBytes
	if lost > 0 || len(wrecks) > 0 {
		f.clearAway(wrecks)
	}
	return lost, nil
}

// checkKind refuses a record that has a key where none is expected, or the reverse.
func checkKind(key []byte, keyed bool) error {
	switch {
	case key != nil && !keyed:
		return fmt.Errorf("%w: its records have keys, so it needs OpenKeyed", ErrFormat)
	case key == nil && keyed:
		return fmt.Errorf("%w: its records have no keys, so it needs Open", ErrFormat)
	}
	return nil
}

// clearAway writes a loss off, so that it is reported once. It also deletes the
// segments that have no intact frame: their keys may be wrong, and hide a neighbour.
func (f *File) clearAway(wrecks []change) {
	l := f.ledger
	remove := func(tx *bolt.Tx) error { return errors.Join(apply(tx.Bucket(logBucket), wrecks, &l), putLedger(tx, l)) }
	// If either fails, so will the commits that follow, and they are reported.
	if f.updateBooks() == nil && f.write(remove) == nil {
		f.ledger = l
	}
}

func (run *Found) flush(found func(*Found)) {
	if len(run.Refs) > 0 {
		found(run)
		run.Refs = run.Refs[:0]
	}
}

// A doneIndex answers for numbers in rising order. It unpacks each set only while
// that is needed, since unpacked they take five times the memory.
type doneIndex struct {
	waiting []packedFrom // by first number
	current Set
}

type packedFrom struct {
	first uint64
	data  []byte
}

func newDoneIndex(sets [][]byte) (d doneIndex) {
	for _, data := range sets {
		if s := unpack(data); len(s) > 0 {
			d.waiting = append(d.waiting, packedFrom{s[0][0], data})
		}
	}
	slices.SortFunc(d.waiting, func(a, b packedFrom) int { return cmp.Compare(a.first, b.first) })
	return d
}

func (d *doneIndex) has(number uint64) bool {
	if len(d.waiting) > 0 && d.waiting[0].first <= number {
		// To take as much as is there already keeps the sorting from becoming quadratic.
		for enough := 2 * len(d.current); len(d.waiting) > 0 && (d.waiting[0].first <= number || len(d.current) < enough); {
			d.current, d.waiting = append(d.current, unpack(d.waiting[0].data)...), d.waiting[1:]
		}
		d.current = d.current.normalized()
	}
	return d.current.skipTo(number)
}

// A claimSorter gathers the records of each claim as they come in rising order, and
// passes them on together once the claim's last number has gone by.
type claimSorter struct {
	spans []claimedSpan // by first number
	byEnd []*Found
	found func(*Found)
	empty []int64 // the claims that turned out to have no record left
}

type claimedSpan struct {
	Span
	claim *Found
}

func newClaimSorter(claims map[int64]Set, found func(*Found)) *claimSorter {
	s := &claimSorter{found: found}
	for batch, records := range claims {
		c := &Found{Batch: batch, Claimed: records}
		s.byEnd = append(s.byEnd, c)
		for _, span := range records {
			s.spans = append(s.spans, claimedSpan{span, c})
		}
	}
	slices.SortFunc(s.spans, func(a, b claimedSpan) int { return cmp.Compare(a.Span[0], b.Span[0]) })
	slices.SortFunc(s.byEnd, func(a, b *Found) int { return cmp.Compare(a.Claimed.end(), b.Claimed.end()) })
	return s
}

// concern reports whether take may pass a claim on, which must then come after all that was found before.
func (s *claimSorter) concern(number uint64) bool {
	return len(s.byEnd) > 0 && s.byEnd[0].Claimed.end() <= number
}

// take reports whether a record is part of a claim.
func (s *claimSorter) take(key []byte, ref Ref, stored time.Time) bool {
	for s.concern(ref.Number) {
		s.passOn()
	}
	for len(s.spans) > 0 && s.spans[0].Span[1] <= ref.Number {
		s.spans = s.spans[1:]
	}
	if len(s.spans) == 0 || s.spans[0].Span[0] > ref.Number {
		return false
	}
	c := s.spans[0].claim
	if c.Refs == nil {
		c.Key, c.Stored = bytes.Clone(key), stored
	}
	c.Refs = append(c.Refs, ref)
	return true
}

func (s *claimSorter) passOn() {
	c := s.byEnd[0]
	if s.byEnd = s.byEnd[1:]; c.Refs == nil {
		s.empty = append(s.empty, c.Batch)
	}
	c.flush(s.found)
}

// finish passes on the claims that are left, and returns those that are over.
func (s *claimSorter) finish() (empty []int64) {
	for len(s.byEnd) > 0 {
		s.passOn()
	}
	return s.empty
}
