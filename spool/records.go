package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
)

// commit appends the groups' records, deletes the segments that are done, and
// stores l with its Next moved on. It returns how many bytes it deleted.
func (f file) commit(l *ledger, groups [][][]byte) (freed int64, err error) {
	err = f.transact(true, func(tx *bolt.Tx) error {
		log := tx.Bucket(logBucket)
		log.FillPercent = 1 // Keys only ever come at the end.
		if freed, err = deleteDone(log, l); err != nil {
			return err
		}
		return errors.Join(appendRecords(log, l, groups), writeLedger(tx, l))
	})
	return freed, err
}

// note stores l and nothing else, which takes the fewest free pages.
func (f file) note(l *ledger) error {
	return f.transact(true, func(tx *bolt.Tx) error { return writeLedger(tx, l) })
}

func deleteDone(log *bolt.Bucket, l *ledger) (freed int64, err error) {
	var done [][]byte
	oldest, cursor := l.oldest(), log.Cursor()
	for key, segment := cursor.First(); key != nil; {
		nextKey, nextSegment := cursor.Next()
		end := l.Next
		if nextKey != nil {
			end = binary.BigEndian.Uint64(nextKey)
		}
		if end > oldest || holdsFrom(key, segment, oldest) { // The next key may be damaged.
			break
		}
		done, freed = append(done, key), freed+int64(len(segment))
		key, segment = nextKey, nextSegment
	}
	for _, key := range done {
		if err := log.Delete(key); err != nil {
			return 0, err
		}
	}
	return freed, nil
}

func appendRecords(log *bolt.Bucket, l *ledger, groups [][][]byte) error {
	size := 0
	for _, records := range groups {
		size += storedSize(records)
	}
	segment, first, now := make([]byte, 0, size), l.Next, time.Now()
	put := func() (err error) {
		if len(segment) > 0 {
			err = log.Put(segmentKey(first, now), segment)
		}
		segment, first = segment[len(segment):], l.Next
		return err
	}
	for _, records := range groups {
		for _, record := range records {
			if len(segment)+frameHeader+len(record) > segmentBytes-segmentSlack {
				if err := put(); err != nil {
					return err
				}
			}
			segment = appendFrame(segment, first, int(l.Next-first), record)
			l.Next++
		}
	}
	return put()
}

// segmentSlack leaves room for bbolt's headers within whole pages.
const segmentSlack = 80

func storedSize(records [][]byte) int {
	size := frameHeader * len(records)
	for _, record := range records {
		size += len(record)
	}
	return size
}

// read passes the records from one number up to another to yield, for as long
// as that returns true. They are yield's to keep.
func (f file) read(from, to uint64, yield func(frame) bool) error {
	return f.transact(false, func(tx *bolt.Tx) error {
		return scan(tx, from, to, bytes.Clone, yield)
	})
}

// scan is read within a transaction. It passes each segment through hold first.
func scan(tx *bolt.Tx, from, to uint64, hold func([]byte) []byte, yield func(frame) bool) error {
	cursor := tx.Bucket(logBucket).Cursor()
	key, segment := cursor.Seek(keyPrefix(from))
	if key == nil {
		key, segment = cursor.Last()
	} else if !bytes.HasPrefix(key, keyPrefix(from)) {
		key, segment = cursor.Prev()
	}
	for ; key != nil && from < to; key, segment = cursor.Next() {
		if int64(len(segment)) > tx.Size() {
			break // Its length is damaged.
		}
		for f := range frames(key, hold(segment)) {
			switch {
			case f.number > from:
				return damagedRecords(from, f.number)
			case f.number < from:
			case !yield(f) || from+1 == to:
				return nil
			default:
				from++
			}
		}
	}
	if from < to {
		return damagedRecords(from, to)
	}
	return nil
}

// next returns the number of the next record, as the file has it.
func (f file) next() (next uint64, err error) {
	err = f.transact(false, func(tx *bolt.Tx) error {
		l, err := readLedger(tx)
		next = l.Next
		return err
	})
	return next, err
}
