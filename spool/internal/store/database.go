package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/sheaf/sheaf/internal/cause"
)

const (
	// lockWait covers a process that has been killed and is still on its way out.
	lockWait = 200 * time.Millisecond
	lockPoll = 10 * time.Millisecond
)

// openLocked opens the file at path, and keeps other spools from it.
func openLocked(path string, flag int) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: it is not a regular file", ErrFormat)
	}
	for range lockWait / lockPoll {
		raw, err := os.OpenFile(path, flag, 0o600)
		if err != nil {
			return nil, err
		}
		locked, err := tryLock(raw, flag != os.O_RDONLY)
		// A spool that has put a new file in its place lets go of the old one.
		if locked && isAt(raw, path) {
			return raw, nil
		}
		if raw.Close(); err != nil {
			return nil, err
		}
		time.Sleep(lockPoll)
	}
	return nil, ErrInUse
}

func isAt(raw *os.File, path string) bool {
	opened, openedErr := raw.Stat()
	named, namedErr := os.Stat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// A database is bbolt on a file that has proved sound, guarded against what may happen to it later.
type database struct {
	*bolt.DB
	raw      *os.File
	pageSize int64
}

// attach takes over raw, and closes it if it fails.
func attach(raw *os.File) (d database, err error) {
	d.raw = raw
	err = survive(func() error {
		d.DB, err = bolt.Open(raw.Name(), 0, &bolt.Options{
			Timeout: lockWait,
			// Written out, the free pages of a drained backlog would slow every commit.
			NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
			OpenFile: func(string, int, fs.FileMode) (*os.File, error) { return raw, nil },
		})
		if err == nil {
			d.pageSize = int64(d.Info().PageSize)
		}
		return err
	})
	if err != nil {
		raw.Close()
	}
	if errors.Is(err, berrors.ErrTimeout) {
		err = ErrInUse
	}
	return d, err
}

// transact runs do in a transaction, and commits it if it is a writable one.
// After a panic, bbolt's own Update would walk the damaged tree and end the process.
func (d database) transact(writable bool, do func(*bolt.Tx) error) error {
	if err := d.checkHead(); err != nil {
		return err
	}
	return survive(func() error {
		tx, err := d.Begin(writable)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // fails after a commit
		if err := do(tx); err != nil || !writable {
			return err
		}
		return tx.Commit()
	})
}

// checkHead comes before a transaction. With no meta page to begin from, bbolt
// panics while it holds its locks, and every later call hangs.
func (d database) checkHead() error {
	if _, err := d.raw.ReadAt(make([]byte, 1), 2*d.pageSize-1); err != nil {
		return fmt.Errorf("%w: its meta pages are unreadable: %w", ErrDamaged, err)
	}
	for _, at := range []int64{0, d.pageSize} {
		if _, ok := readMeta(d.raw, at); ok {
			return nil
		}
	}
	return errNoMeta
}

// survive runs f on the file. Where bbolt meets damage it panics, or faults in its memory map.
func survive(f func() error) error {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	err := cause.Protect(f)
	if panicked := new(cause.PanicError); errors.As(err, &panicked) {
		return fmt.Errorf("%w: %v", ErrDamaged, panicked.Value)
	}
	return err
}
