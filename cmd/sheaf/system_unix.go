//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	argumentSpace    = 1<<20 - 4096 // for arguments and environment: macOS's, and half of what Linux usually has
	minArgumentSpace = 4096
	argumentOverhead = 9           // a pointer and a NUL
	longestArgument  = 128<<10 - 1 // Linux's
)

func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // by nohup
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

func interpretsArguments(string) bool { return false }

// isolate gives cmd a process group. Ctrl-C then spares it while we drain, and
// killing it kills what it has started.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// readInput reads from standard input until ctx ends. It reads only once there
// is something, since a read that was left behind could swallow lines.
func readInput(ctx context.Context, data []byte) (int, error) {
	const recheck = 50 * time.Millisecond
	for ctx.Err() == nil {
		var readable unix.FdSet
		readable.Set(0)
		timeout := unix.NsecToTimeval(int64(recheck))
		n, err := unix.Select(1, &readable, nil, nil, &timeout)
		if n > 0 {
			n, err = unix.Read(0, data)
			if err == nil && n == 0 {
				return 0, io.EOF
			}
		}
		switch {
		case err == nil && n > 0:
			return n, nil
		case err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN):
			return 0, err
		}
	}
	return 0, ctx.Err()
}
