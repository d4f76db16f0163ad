package spool

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// Salvage yields, in order, the intact records of a spool that were never
// confirmed, as Encode made them. It is for a file that Open refuses as damaged,
// and changes nothing.
//
// For each stretch that is lost it yields an error that matches ErrDamaged, and
// goes on. If the account of delivered records is lost, a few of those may be
// among the ones that it yields.
func Salvage(path string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var r remains
		f, err := openDB(path, true)
		if err == nil {
			defer f.db.Close()
			err = f.transact(false, func(tx *bolt.Tx) error { return r.gather(f, tx) })
		}
		if err != nil {
			yield(nil, fmt.Errorf("salvaging %s: %w", path, err))
			return
		}
		r.records(yield)
	}
}

// remains are what can be made out of a file.
type remains struct {
	pages     *pageCheck
	segments  []entry
	ledger    ledger
	ledgerErr error
}

func (r *remains) gather(f file, tx *bolt.Tx) (err error) {
	if r.pages, err = newPageCheck(f, tx); err != nil {
		return err
	}
	buckets := r.pages.tree(uint64(tx.Cursor().Bucket().Root()))
	meta := r.pages.bucket(find(buckets, metaBucket))
	r.segments = slices.DeleteFunc(r.pages.bucket(find(buckets, logBucket)), func(e entry) bool { return len(e.key) != keySize })
	slices.SortFunc(r.segments, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	// Segments speak for a file that has lost its name, but not for a newer one.
	err = checkVersionOf(r.pages, buckets, meta)
	if errors.Is(err, errForeign) && (r.pages.err != nil || slices.ContainsFunc(r.segments, r.intact)) {
		err = nil
	}
	if errors.Is(err, ErrFormat) {
		return err
	}
	r.ledger, r.ledgerErr = decodeLedger(r.pages.value(find(meta, ledgerKey)))
	return nil
}

func (r *remains) intact(segment entry) bool {
	return holdsFrom(segment.key, r.pages.value(segment), 0)
}

func (r *remains) records(yield func([]byte, error) bool) {
	l, known := r.ledger, r.ledgerErr == nil
	if !known && !yield(nil, r.ledgerErr) {
		return
	}
	next, counting := l.oldest(), known
	for _, segment := range r.segments {
		for f := range frames(segment.key, r.pages.value(segment)) {
			if f.number < next || known && f.number >= l.Next {
				continue
			}
			if counting && f.number > next && !yield(nil, damagedRecords(next, f.number)) {
				return
			}
			if next, counting = f.number+1, true; !l.Done.has(f.number) && !yield(f.record, nil) {
				return
			}
		}
	}
	if next < l.Next {
		yield(nil, damagedRecords(next, l.Next))
	}
}
