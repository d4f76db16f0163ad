package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

const (
	argumentSpace    = 16_000 // half a command line, since quoting can double an argument
	minArgumentSpace = 8000
	argumentOverhead = 3 // a space and quotes
	longestArgument  = argumentSpace
)

func stopSignals() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }

// interpretsArguments reports whether Windows runs path through cmd.exe.
func interpretsArguments(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".bat" || extension == ".cmd"
}

// isolate spares cmd from Ctrl-C while we drain.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// readInput reads from standard input until ctx ends.
func readInput(ctx context.Context, data []byte) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, func() { _ = windows.CancelIoEx(windows.Stdin, nil) })()
	n, err := os.Stdin.Read(data)
	if n == 0 && ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return n, err
}
