//go:build unix

package store

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const canReplaceOpenFile = true

// tryLock takes the lock that bbolt does, which then finds it already its own.
func tryLock(f *os.File, exclusive bool) (locked bool, err error) {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	if err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

// copyOwner gives f the group and the owner of a model, as far as this process may.
func copyOwner(f *os.File, model fs.FileInfo) {
	if stat, ok := model.Sys().(*syscall.Stat_t); ok {
		_, _ = f.Chown(-1, int(stat.Gid)), f.Chown(int(stat.Uid), -1)
	}
}

// syncDir makes a new file's name as durable as its content.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
