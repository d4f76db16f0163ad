package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"
)

// bbolt neither shrinks nor mends a file. For both, a draft is written beside it,
// and takes its name once it is whole. A kill leaves one file or the other.

func draftPath(path string) string { return path + ".sheaf-draft" }

// A draft is a new file that is being filled with segments.
type draft struct {
	database
	tx    *bolt.Tx
	bytes int // put in this transaction
}

// writeDraft returns a synced file with the given books, the segments that fill
// puts, and the mode and owner of the old one. The books may change until fill returns.
func writeDraft(path string, old *os.File, b *books, fill func(*draft) error) (_ database, err error) {
	if !isAt(old, path) {
		return database{}, errMoved
	}
	model, err := old.Stat()
	if err != nil {
		return database{}, err
	}
	if err := os.Remove(draftPath(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return database{}, err
	}
	raw, err := openLocked(draftPath(path), os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return database{}, err
	}
	var d draft
	defer func() {
		if err != nil {
			d.discard(path)
		}
	}()
	if d.database, err = attach(raw); err != nil {
		return database{}, err
	}
	d.NoSync = true
	if err := errors.Join(survive(func() error { return fill(&d) }), d.commit()); err != nil {
		return database{}, err
	}
	for range 2 { // so that either meta page leads to all of it
		if err := d.transact(true, func(tx *bolt.Tx) error { return putBooks(tx, *b) }); err != nil {
			return database{}, err
		}
	}
	d.NoSync = false
	copyOwner(raw, model)
	_ = raw.Chmod(model.Mode().Perm()) // Not every file system has modes.
	return d.database, raw.Sync()
}

// The name may now be another spool's, whose records a draft must not replace.
var errMoved = errors.New("the file has been moved or deleted while it is open")

// publish gives a draft the name that old has.
func publish(path string, old *os.File) error {
	if canReplaceOpenFile && !isAt(old, path) {
		return errMoved
	}
	return os.Rename(draftPath(path), path)
}

// put adds a segment, which must not change until the draft is written.
func (d *draft) put(key, segment []byte) (err error) {
	if d.tx == nil {
		if d.tx, err = d.Begin(true); err != nil {
			return err
		}
	}
	log, err := d.tx.CreateBucketIfNotExists(logBucket)
	if err != nil {
		return err
	}
	log.FillPercent = 1
	if err := log.Put(key, segment); err != nil {
		return err
	}
	const mostInMemory = 1 << 20
	if d.bytes += len(key) + len(segment); d.bytes < mostInMemory {
		return nil
	}
	return d.commit()
}

func (d *draft) commit() error {
	tx := d.tx
	if d.tx, d.bytes = nil, 0; tx == nil {
		return nil
	}
	return tx.Commit()
}

func (d database) discard(path string) {
	if d.DB != nil {
		d.Close()
	}
	os.Remove(draftPath(path))
}

// Bloated reports whether Shrink would give much space back, and be quick.
func (f *File) Bloated() bool {
	const worthwhile, quickToCopy = 1 << 20, 64 << 20
	// Without a share for its segment and claim, a file of tiny records could be bloated as soon as it is made.
	const share = 16
	needed := f.regions.liveBytes + share*int64(f.ledger.Live)
	return canReplaceOpenFile && f.broken == nil && f.size >= worthwhile && needed <= min(f.size/8, quickToCopy)
}

// Shrink replaces the file with one that has no free pages, and so nothing of the
// records that were once in them.
func (f *File) Shrink() error {
	for more := true; more; more = f.sweeping {
		if err := f.commit(nil, sweepUtmost, false); err != nil {
			return err
		}
	}
	b := books{ledger: f.ledger, done: f.regions.marks(nil), claims: map[int64]Set{}}
	var fresh database
	err := f.db.transact(false, func(tx *bolt.Tx) (err error) {
		_ = tx.Bucket(claimsBucket).ForEach(func(key, value []byte) error { // It returns no error.
			if data, ok := unsealed(firstOf(key), value); ok {
				b.claims[int64(firstOf(key))] = unpack(data)
			}
			return nil
		})
		fresh, err = writeDraft(f.path, f.db.raw, &b, func(d *draft) error { return tx.Bucket(logBucket).ForEach(d.put) })
		return err
	})
	if err == nil {
		if err = publish(f.path, f.db.raw); err != nil {
			fresh.discard(f.path)
		}
	}
	if err != nil {
		return fmt.Errorf("spool: shrinking %s: %w", f.path, err)
	}

	f.swap.Lock()
	old := f.db
	f.db, f.size, f.headroom = fresh, 0, headroom{}
	f.swap.Unlock()
	old.Close()
	if err := syncDir(filepath.Dir(f.path)); err != nil {
		// After a loss of power the old file could be back, without what is added from now on.
		f.broken = fmt.Errorf("spool: shrinking %s: %w", f.path, err)
	}
	return f.broken
}

// rebuild replaces a damaged file with one made of its remains, and closes it. It
// returns the name under which the damaged file is kept.
func rebuild(path string, damaged *os.File, keyed bool) (kept string, err error) {
	defer damaged.Close()
	r, err := gatherRemains(damaged)
	if err != nil {
		return "", err
	}
	b := books{ledger: r.ledger, claims: r.claims}
	b.Bytes, b.Closed = 0, false
	b.Live = r.lost // The next load finds those missing, and says so.
	if r.stale {
		b.Batches += 1 << 20 // The commit that is lost may have sent batches under the next numbers.
	}
	fresh, err := writeDraft(path, damaged, &b, func(d *draft) error { return r.fill(d, &b.ledger, keyed) })
	if err != nil {
		return "", err
	}
	defer fresh.discard(path)

	kept = path + ".damaged-" + rand.Text()[:8]
	if err := os.Link(path, kept); err != nil {
		return "", err
	}
	if !canReplaceOpenFile {
		damaged.Close()
		fresh.Close()
	}
	if err := publish(path, damaged); err != nil {
		os.Remove(kept)
		return "", err
	}
	return kept, syncDir(filepath.Dir(path))
}

// fill puts the remnants into a draft, and counts them in l.
func (r *remains) fill(d *draft, l *ledger, keyed bool) error {
	var key, segment []byte
	for f := range r.frames() {
		own, _ := f.content()
		if err := checkKind(own, keyed); err != nil {
			return err
		}
		if key != nil && !bytes.Equal(key, f.segmentKey) {
			if err := d.put(key, segment); err != nil {
				return err
			}
			segment = nil
		}
		key, segment = f.segmentKey, append(segment, f.raw...)
		l.Live, l.Bytes, l.Next = l.Live+1, l.Bytes+int64(len(f.raw)), max(l.Next, f.number+1)
	}
	if key == nil {
		return nil
	}
	return d.put(key, segment)
}
