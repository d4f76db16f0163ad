package spool

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
)

const formatVersion = "1"

var (
	metaBucket = []byte("sheaf-spool")
	versionKey = []byte("version")
	ledgerKey  = []byte("ledger")
	logBucket  = []byte("log")
)

// A file is a spool's bbolt database.
type file struct {
	db       *bolt.DB
	raw      *os.File // db's own, for the checks that it does not make
	pageSize int64
}

// lockWait covers a process that has been killed and is still on its way out.
const lockWait = 200 * time.Millisecond

func openDB(path string, readOnly bool) (f file, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return f, fmt.Errorf("%w: it is not a regular file", ErrFormat)
	}
	err = survive(func() error {
		f.db, err = bolt.Open(path, 0o600, &bolt.Options{
			ReadOnly: readOnly, Timeout: lockWait,
			// Written out, the free pages of a drained backlog would slow every commit.
			NoFreelistSync: true, FreelistType: bolt.FreelistMapType,
			OpenFile: func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
				f.raw, err = os.OpenFile(name, flag, mode)
				return f.raw, err
			},
		})
		if err == nil {
			f.pageSize = int64(f.db.Info().PageSize)
		}
		return err
	})
	switch {
	case errors.Is(err, berrors.ErrTimeout):
		err = ErrInUse
	case errors.Is(err, berrors.ErrChecksum):
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	case readOnly && err != nil && !errors.As(err, new(syscall.Errno)) && !errors.Is(err, ErrDamaged):
		err = fmt.Errorf("%w: it is not a spool, or has lost its beginning: %w", ErrFormat, err)
	}
	return f, err
}

// transact runs do in a transaction, and commits it if it is a writable one.
// After a panic, bbolt's own Update would walk the damaged tree and end the process.
func (f file) transact(writable bool, do func(*bolt.Tx) error) error {
	if err := f.checkHead(); err != nil {
		return err
	}
	return survive(func() error {
		tx, err := f.db.Begin(writable)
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

// openFile opens or makes the file, and returns its ledger and the size of its records.
func openFile(path string) (f file, l ledger, size int64, err error) {
	// Nothing is opened for writing until it has proved to be an intact spool.
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err = verify(path); err != nil && !errors.Is(err, ErrInUse) && halfMade(path) {
			err = os.Truncate(path, 0)
		}
		if err != nil {
			return f, l, 0, err
		}
	}
	if f, err = openDB(path, false); err != nil {
		return f, l, 0, err
	}
	err = survive(func() error {
		if err := f.createIfEmpty(); err != nil {
			return err
		}
		return f.db.View(func(tx *bolt.Tx) (err error) {
			if l, err = readLedger(tx); err != nil {
				return err
			}
			return tx.Bucket(logBucket).ForEach(func(_, segment []byte) error {
				size += int64(len(segment))
				return nil
			})
		})
	})
	if err = errors.Join(err, os.Chmod(path, 0o600)); err != nil {
		f.db.Close()
	}
	return f, l, size, err
}

func empty(tx *bolt.Tx) bool {
	name, _ := tx.Cursor().First()
	return name == nil
}

func (f file) createIfEmpty() error {
	tx, err := f.db.Begin(true)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails after a commit
	if !empty(tx) {
		return nil
	}
	meta, metaErr := tx.CreateBucket(metaBucket)
	_, logErr := tx.CreateBucket(logBucket)
	if err := errors.Join(metaErr, logErr); err != nil {
		return err
	}
	if err := errors.Join(meta.Put(versionKey, []byte(formatVersion)), writeLedger(tx, &ledger{ID: rand.Text()})); err != nil {
		return err
	}
	return errors.Join(tx.Commit(), syncDir(filepath.Dir(f.db.Path())))
}

// syncDir makes a new file's name as durable as its content.
func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call, and needs none.
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func readLedger(tx *bolt.Tx) (ledger, error) {
	if err := checkFormat(tx); err != nil {
		return ledger{}, err
	}
	return decodeLedger(tx.Bucket(metaBucket).Get(ledgerKey))
}

var errForeign = fmt.Errorf("%w: it is a bbolt database, but not a spool", ErrFormat)

func checkVersion(version []byte) error {
	if string(version) == formatVersion {
		return nil
	}
	if _, err := strconv.ParseUint(string(version), 10, 32); err != nil {
		return fmt.Errorf("%w: its version is unreadable", ErrDamaged)
	}
	return fmt.Errorf("%w: it has version %q, and this release reads version %s", ErrFormat, version, formatVersion)
}

func checkFormat(tx *bolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errForeign
	}
	if err := checkVersion(meta.Get(versionKey)); err != nil {
		return err
	}
	if tx.Bucket(logBucket) == nil {
		return fmt.Errorf("%w: it has no log", ErrDamaged)
	}
	return nil
}

func writeLedger(tx *bolt.Tx, l *ledger) error {
	data, err := l.encode()
	if err != nil {
		return err
	}
	return tx.Bucket(metaBucket).Put(ledgerKey, data)
}
