package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

// A queue is a buffer or a spool.
type queue interface {
	AddAll(ctx context.Context, lines ...string) error
	Close(ctx context.Context) error
	Stats() sheaf.Stats
}

// openQueue returns the queue in front of c. It calls failed when a batch has.
func openQueue(c *command, failed func(error)) (queue, error) {
	maxBytes, _ := c.limits()
	retry := backoff.Policy{Attempts: c.attempts}
	timeout := cmp.Or(c.timeout, sheaf.NoTimeout)
	quiet := slog.New(slog.DiscardHandler) // run says it all
	onError := func(_ context.Context, err error) {
		if errors.As(err, new(failure)) || errors.Is(err, sheaf.ErrHalted) {
			failed(err)
			return
		}
		c.status.erase() // The spool has had trouble with its file, and goes on.
		fmt.Fprintln(os.Stderr, "sheaf:", err)
	}
	if c.spool == "" {
		const backlogBytes = 1 << 20
		return sheaf.New(c.run, sheaf.Config[string]{
			MaxSize: c.size, MaxWait: c.wait, MaxBytes: maxBytes, SizeOf: func(line string) int { return len(line) },
			MaxQueued: min(c.size, sheaf.Unlimited-backlogLines) + backlogLines, MaxQueuedBytes: min(maxBytes, sheaf.Unlimited-backlogBytes) + backlogBytes,
			MaxInFlight: c.parallel, Timeout: timeout, Retry: retry, FailurePolicy: sheaf.Halt,
			OnError: onError, Logger: quiet, ReuseBatches: true,
		})
	}
	s, err := spool.Open(c.spool, c.run, spool.Config[string]{
		Encode:  func(line string) ([]byte, error) { return []byte(line), nil },
		Decode:  func(record []byte) (string, error) { return string(record), nil },
		MaxSize: c.size, MaxWait: c.wait, MaxBytes: maxBytes,
		MaxInFlight: c.parallel, Timeout: timeout, Retry: retry, FailurePolicy: sheaf.Halt,
		OnError: onError, Logger: quiet,
	})
	if errors.Is(err, spool.ErrDamaged) {
		err = fmt.Errorf("%w\nto get its intact lines, run sheaf -salvage with it", err)
	}
	if err != nil {
		return nil, failure{exitFile, err}
	}
	return s, nil
}

// backlogLines is room for the lines of one read on top of a batch, so that batches stay full.
const backlogLines = readSize

// salvage prints what a spool holds.
func salvage(path string, delimiter byte) error {
	out, ended := bufio.NewWriter(os.Stdout), true
	var damage error
	for line, err := range spool.Salvage(path) {
		if err != nil {
			if damage != nil {
				fmt.Fprintln(os.Stderr, "sheaf:", damage)
			}
			damage = err
			continue
		}
		if !ended {
			_ = out.WriteByte(delimiter) // Flush reports it.
		}
		_, _ = out.Write(line)
		ended = len(line) > 0 && line[len(line)-1] == delimiter
	}
	if err := errors.Join(out.Flush(), damage); err != nil {
		return failure{exitFile, err}
	}
	return nil
}
