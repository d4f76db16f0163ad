package store

import (
	"errors"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

const canReplaceOpenFile = false

// tryLock locks a byte far past the end, since a lock here also keeps reads out.
// It is not the byte that bbolt locks, which one handle could not do twice.
func tryLock(f *os.File, exclusive bool) (locked bool, err error) {
	how := uint32(windows.LOCKFILE_FAIL_IMMEDIATELY)
	if exclusive {
		how |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err = windows.LockFileEx(windows.Handle(f.Fd()), how, 0, 1, 0, &windows.Overlapped{OffsetHigh: math.MaxInt32})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("LockFileEx", err)
}

// A new file inherits its rights from its directory.
func copyOwner(*os.File, fs.FileInfo) {}

// Windows has no such call, and needs none.
func syncDir(string) error { return nil }
