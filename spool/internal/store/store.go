// Package store keeps a spool's records in one bbolt file: see docs/spool-format.md for
// the format. It knows nothing of delivery, beyond which records are done and
// which are claimed for a batch.
//
// The records of all keys share one log, so that a commit writes in one place
// however many keys it has. Whoever adds a record remembers its Ref.
package store

import (
	"errors"
	"sync"
)

// Package spool exports these, and documents them.
var (
	ErrInUse   = errors.New("spool: the file is in use")
	ErrFormat  = errors.New("spool: unknown format")
	ErrDamaged = errors.New("spool: the file is damaged")
)

// A Ref finds a record in the file.
type Ref struct {
	Number uint64
	Bytes  int // of the record and its Framing
}

// A File is an open store. ID, Claim, Release, Done and Read are for any goroutine,
// and the other methods for one at a time.
type File struct {
	path string // with links resolved, since a new file may take its place
	id   string

	swap sync.RWMutex // write-locked to replace or close db
	db   database

	// What the file is told goes into notes. A commit moves it from there to unsaved,
	// where it stays until one succeeds. The ledger and regions then follow the file.
	mu      sync.Mutex
	batches int64
	notes   notes

	unsaved unsaved
	ledger  ledger
	regions regions

	outdated        *books // as they should be after Open; see updateBooks
	size            int64  // of the pages, in use or free
	doneBucketBytes int
	headroom        headroom
	scratch         []byte

	sweeping  bool
	hasFailed bool // a commit has, since the last add that was stored
	broken    error
}

// notes are what a file has been told since its last commit began.
type notes struct {
	done   []Ref
	claims map[int64]Set // nil for one that is over
}

// ID returns the random name that the file was given when it was made.
func (f *File) ID() string { return f.id }

// Claim puts on record that these records form a batch, and returns its number.
// Like Release and Done, it reaches the disk with the next Commit that succeeds.
func (f *File) Claim(records Set) (batch int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.batches++
	f.notes.claims[f.batches] = records
	return f.batches
}

// Release undoes a Claim.
func (f *File) Release(batch int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notes.claims[batch] = nil
}

// Done notes that records are never to be read again. It reports whether they are
// the first since a commit began.
func (f *File) Done(refs []Ref) (first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first = len(f.notes.done) == 0
	f.notes.done = append(f.notes.done, refs...)
	return first
}

// Close commits, shrinks the file if it is bloated, and closes it.
//
// bbolt has two meta pages, for the last commit and the one before, and falls back
// on the older in silence. So the end is committed twice, and marked as closed. If
// that mark is on the one page that survives, the other held nothing more.
func (f *File) Close() error {
	err := f.commitNotes(true)
	if err == nil && f.Bloated() {
		_ = f.Shrink() // The next Open tries again, and has somebody to tell.
		err = f.commitNotes(true)
	}
	if err == nil {
		err = f.commitNotes(true)
	}
	f.swap.Lock()
	defer f.swap.Unlock()
	return errors.Join(err, f.db.Close())
}
