package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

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
		tx, err := beginSalvage(path)
		if err != nil {
			yield(nil, fmt.Errorf("salvaging %s: %w", path, err))
			return
		}
		defer tx.DB().Close()
		defer func() { _ = tx.Rollback() }()

		var l ledger
		lost := survive(func() (err error) {
			l, err = readLedger(tx)
			return err
		})
		if lost != nil && !yield(nil, lost) {
			return
		}
		next, counting := l.oldest(), lost == nil
		for key, segment := range readableSegments(tx, next, l.Next) {
			for f := range frames(key, segment) {
				if f.number < next {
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
}

func beginSalvage(path string) (*bolt.Tx, error) {
	db, err := openDB(path, true)
	if err != nil {
		return nil, err
	}
	tx, err := db.Begin(false)
	if err == nil {
		if err = survive(func() error { return checkFormat(tx) }); err == nil {
			return tx, nil
		}
		_ = tx.Rollback()
	}
	db.Close()
	return nil, err
}

// readableSegments yields copies of the segments that bbolt can reach. Where a
// page is broken it tries each later number, up to end, until it is past it.
func readableSegments(tx *bolt.Tx, from, end uint64) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, segment []byte) bool) {
		// The segment that holds from can begin a little before it.
		for from -= min(from, maxFrames); ; from++ {
			var key, segment []byte
			err := survive(func() error {
				key, segment = tx.Bucket(logBucket).Cursor().Seek(keyPrefix(from))
				if len(key) > keySize || int64(len(segment)) > tx.Size() {
					return ErrDamaged
				}
				key, segment = bytes.Clone(key), bytes.Clone(segment)
				return nil
			})
			if err == nil && intact(key, segment) && binary.BigEndian.Uint64(key) >= from {
				if from = binary.BigEndian.Uint64(key); !yield(key, segment) {
					return
				}
			} else if from >= end {
				return
			}
		}
	}
}

// intact reports whether any frame vouches for a segment's key.
func intact(key, segment []byte) bool {
	for range frames(key, segment) {
		return true
	}
	return false
}
