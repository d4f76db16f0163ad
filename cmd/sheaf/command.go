package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

// A command is the user's program.
type command struct {
	options
	path        string
	lastFailure atomic.Pointer[error]
	running     sync.RWMutex // read-locked by each run
}

func findCommand(o options) (*command, error) {
	path, err := exec.LookPath(o.command[0])
	if err != nil {
		return nil, failure{exitNotFound, err}
	}
	if o.args && interpretsArguments(path) {
		return nil, failf(exitUsage, "-args cannot be used with %s, whose arguments a shell would interpret", path)
	}
	return &command{options: o, path: path}, nil
}

// run is the handler of a batch.
func (c *command) run(ctx context.Context, lines []string) error {
	if !c.running.TryRLock() {
		return sheaf.ErrClosed
	}
	defer c.running.RUnlock()
	cmd := exec.CommandContext(ctx, c.path)
	cmd.Args = slices.Clone(c.command)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if c.args {
		cmd.Args = slices.Grow(cmd.Args, len(lines))
		for _, line := range lines {
			cmd.Args = append(cmd.Args, c.argument(line))
		}
	} else {
		cmd.Stdin = bytes.NewReader(join(lines, c.delimiter()))
	}
	if id, ok := spool.BatchFrom(ctx); ok {
		cmd.Env = append(os.Environ(), "SHEAF_BATCH="+id.String())
	}
	isolate(cmd)

	err := cmd.Run()
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("timed out after %v", c.timeout)
	}
	failed := fmt.Errorf("%s: %w", c.command[0], err)
	if errors.Is(err, syscall.E2BIG) && len(lines) > 1 { // It has not run, and the system allows less than most.
		return sheaf.Split(failed)
	}
	c.lastFailure.Store(&failed)
	return failed
}

// finish lets no other run start, and returns the last one's failure, if any, once
// none is left.
func (c *command) finish() error {
	c.running.Lock()
	if failed := c.lastFailure.Load(); failed != nil {
		return *failed
	}
	return nil
}

// limits returns the most bytes in a batch, and in a line.
func (c *command) limits() (batch, line int) {
	if !c.args {
		return c.bytes, c.bytes
	}
	room := argumentSpace
	for _, fixed := range slices.Concat(c.command, os.Environ()) {
		room -= len(fixed) + argumentOverhead
	}
	// If even that is too little, run halves the batch.
	batch = min(c.bytes, max(room-min(c.size, room/2/argumentOverhead)*argumentOverhead, minArgumentSpace))
	return batch, min(batch, longestArgument)
}
