package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	bolt "go.etcd.io/bbolt"
)

const (
	formatVersion = "2"
	firstVersion  = "1"
)

var (
	metaBucket   = []byte("sheaf-spool")
	versionKey   = []byte("version")
	ledgerKey    = []byte("ledger")
	logBucket    = []byte("log")
	doneBucket   = []byte("done")
	claimsBucket = []byte("claims")
)

func checkVersion(version string) error {
	if version == formatVersion || version == firstVersion {
		return nil
	}
	if _, err := strconv.ParseUint(version, 10, 32); err != nil {
		return fmt.Errorf("%w: its version is unreadable", ErrDamaged)
	}
	return fmt.Errorf("%w: it has version %q, and this release reads up to version %s", ErrFormat, version, formatVersion)
}

// A ledger has a file's counters. Every commit stores it.
type ledger struct {
	ID      string `json:"id"`
	Next    uint64 `json:"next"`    // the number of the next record
	Floor   uint64 `json:"floor"`   // all records below it are done
	Live    uint64 `json:"live"`    // how many are not done; fewer in the log means a loss
	Bytes   int64  `json:"bytes"`   // of the segments in the log
	Batches int64  `json:"batches"` // the number of the latest
	Closed  bool   `json:"closed"`  // see File.Close
}

// books are all that a file says about its records.
type books struct {
	ledger
	done   [][]byte      // packed sets of records that are done, but may still be in the log
	claims map[int64]Set // the batches under way

	wasFormat1 bool
}

// sealed appends a checksum, which also covers the number under which data is stored.
func sealed(number uint64, data []byte) []byte {
	return binary.BigEndian.AppendUint32(slices.Clip(data), checksum(number, data))
}

func unsealed(number uint64, value []byte) (data []byte, ok bool) {
	end := len(value) - 4
	if end < 0 || binary.BigEndian.Uint32(value[end:]) != checksum(number, value[:end]) {
		return nil, false
	}
	return value[:end], true
}

var errLedger = fmt.Errorf("%w: its ledger fails its checks", ErrDamaged)

// decodeLedger reads a ledger of either format. That of format 1 is the whole books.
func decodeLedger(value []byte) (books, error) {
	var stored struct {
		ledger
		Live   *uint64 `json:"live"` // only in format 2
		Done   Set     `json:"done"`
		Claims []struct {
			Batch   int64 `json:"batch"`
			Records Set   `json:"records"`
		} `json:"claims"`
	}
	text, ok := unsealed(0, value)
	if !ok || json.Unmarshal(text, &stored) != nil || !stored.Done.valid(stored.Next) {
		return books{}, errLedger
	}
	b := books{ledger: stored.ledger, claims: map[int64]Set{}}
	if stored.Live != nil {
		b.Live = *stored.Live
		return b, nil
	}
	b.wasFormat1 = true
	b.Live, b.done = b.Next-stored.Done.count(), [][]byte{pack(stored.Done).data}
	for _, c := range stored.Claims {
		if len(c.Records) == 0 || !c.Records.valid(b.Next) {
			return books{}, errLedger
		}
		b.claims[c.Batch] = c.Records
	}
	return b, nil
}

func putLedger(tx *bolt.Tx, l ledger) error {
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return tx.Bucket(metaBucket).Put(ledgerKey, sealed(0, text))
}

// putClaims stores claims, and deletes those whose set is nil.
func putClaims(tx *bolt.Tx, claims map[int64]Set) (err error) {
	bucket := tx.Bucket(claimsBucket)
	// bbolt splits a node only when it commits, so keys in any other order would take quadratic time.
	for _, batch := range slices.Sorted(maps.Keys(claims)) {
		if key, records := numberKey(uint64(batch)), claims[batch]; records == nil {
			err = errors.Join(err, bucket.Delete(key))
		} else {
			err = errors.Join(err, bucket.Put(key, sealed(uint64(batch), pack(records).data)))
		}
	}
	return err
}

// putDone adds packed sets to those that are stored, or with replace takes their place.
func putDone(tx *bolt.Tx, sets [][]byte, replace bool) error {
	if replace {
		if err := tx.DeleteBucket(doneBucket); err != nil {
			return err
		}
	}
	bucket, err := tx.CreateBucketIfNotExists(doneBucket)
	if err != nil {
		return err
	}
	bucket.FillPercent = 1 // Keys only ever come at the end.
	for _, data := range sets {
		number, err := bucket.NextSequence()
		if err != nil {
			return err
		}
		if err := bucket.Put(numberKey(number), sealed(number, data)); err != nil {
			return err
		}
	}
	return nil
}

// putBooks stores all of b, in the current format. That also makes a new file a
// spool, and migrates one of format 1, whose log needs no change.
func putBooks(tx *bolt.Tx, b books) error {
	for _, name := range [][]byte{metaBucket, logBucket, doneBucket, claimsBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return errors.Join(tx.Bucket(metaBucket).Put(versionKey, []byte(formatVersion)),
		putLedger(tx, b.ledger), putDone(tx, b.done, true), putClaims(tx, b.claims))
}
