package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

// A command is the user's program.
type command struct {
	options
	path    string
	status  statusLine
	running sync.RWMutex // read-locked by each run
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
	if id, ok := spool.BatchFrom(ctx); ok {
		cmd.Env = append(os.Environ(), "SHEAF_BATCH="+id.String())
	}
	isolate(cmd)
	c.status.erase()

	var err error
	if c.args {
		cmd.Args = slices.Grow(cmd.Args, len(lines))
		for _, line := range lines {
			cmd.Args = append(cmd.Args, c.argument(line))
		}
		err = cmd.Run()
	} else {
		err = runWithInput(cmd, join(lines, c.delimiter()))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return failf(exitBatch, "%s: timed out after %v", c.command[0], c.timeout)
	case errors.Is(err, syscall.E2BIG) && len(lines) > 1: // It has not run, and the system allows less than most.
		return sheaf.Split(backoff.Permanent(failf(exitBatch, "%s: %w", c.command[0], err)))
	}
	return failf(exitBatch, "%s: %w", c.command[0], err)
}

// runWithInput runs cmd. Unlike a reader in cmd.Stdin, it can be cancelled while
// a process that cmd left behind holds the pipe open.
func runWithInput(cmd *exec.Cmd, input []byte) error {
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	kill := cmd.Cancel
	cmd.Cancel = func() error {
		defer pipe.Close() // only now, or the command could take a part for the whole
		return kill()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, _ = pipe.Write(input) // A command need not read it. Its exit code decides.
	pipe.Close()
	return cmd.Wait()
}

// finish waits for the runs under way, and lets no other start.
func (c *command) finish() { c.running.Lock() }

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
