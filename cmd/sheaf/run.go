package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

const (
	readSize = 64 << 10

	// After a signal, what the pipe already holds is still read: as much as
	// Linux lets a pipe hold, for as long as it keeps coming.
	pipeSize  = 1 << 20
	lastWords = 100 * time.Millisecond

	signalLag = 50 * time.Millisecond // allowed for a signal to reach our goroutine
)

var (
	errDraining = errors.New("draining")
	errStopped  = failure{exitStopped, errors.New("stopped by a second signal")}
)

// A session takes the input through the queue. Each of its contexts ends with
// the one below it.
type session struct {
	splitter
	queue    queue
	reading  context.Context // ends at the first signal
	adding   context.Context // ends when a batch fails
	sending  context.Context // ends at the second signal
	unqueued []string
}

func run(o options) error {
	c, err := findCommand(o)
	if err != nil {
		return err
	}
	if err := checkRejects(o.rejects); err != nil {
		return err
	}
	s := &session{splitter: splitter{options: o}}
	_, s.limit = c.limits()
	var stop, fail, drain context.CancelCauseFunc
	s.sending, stop = context.WithCancelCause(context.Background())
	s.adding, fail = context.WithCancelCause(s.sending)
	s.reading, drain = context.WithCancelCause(s.adding)
	defer stop(nil)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, stopSignals()...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A closed standard error must not kill us.
	go func() {
		<-signals
		drain(errDraining)
		<-signals
		stop(errStopped)
	}()
	if s.queue, err = openQueue(c, fail); err != nil {
		return err
	}

	hideStatus := c.status.show(s.queue)
	inputErr := s.consume()
	closeErr := s.queue.Close(s.sending)
	c.finish()
	hideStatus()
	return s.conclude(inputErr, closeErr)
}

// consume queues the input until it ends, or there is reason to stop.
func (s *session) consume() error {
	data := make([]byte, readSize)
	for {
		switch n, err := readInput(s.reading, data); {
		case errors.Is(err, io.EOF):
			return s.endInput()
		case err == nil:
			if err := s.add(s.split(data[:n])); err != nil {
				return errors.Join(err, s.windDown(data, 0))
			}
		case s.adding.Err() != nil:
			return s.windDown(data, 0)
		case s.reading.Err() != nil:
			return s.windDown(data, pipeSize)
		default:
			return failf(exitInput, "reading the input: %w", err)
		}
	}
}

// windDown reads up to so many more bytes, and then to the end of a line, so
// that whoever reads the input next begins with a whole one.
func (s *session) windDown(data []byte, extra int) error {
	ctx, stop := context.WithTimeout(s.sending, lastWords)
	defer stop()
	var tail []byte
	var readErr error
	for last := s.fragment; len(tail) < extra || len(last) > 0 && last[len(last)-1] != s.delimiter(); last = tail {
		var n int
		if n, readErr = readInput(ctx, data[:max(min(extra-len(tail), len(data)), 1)]); readErr != nil {
			break
		}
		tail = append(tail, data[:n]...)
	}
	if extra == 0 {
		s.fragment = append(s.fragment, tail...)
		return nil
	}
	if err := s.add(s.split(tail)); err != nil || len(s.fragment) == 0 {
		return err
	}
	if errors.Is(readErr, io.EOF) {
		return s.endInput()
	}
	return s.cutShort()
}

// endInput queues a last line that has no delimiter, unless a signal may have cut
// it short. Ctrl-C also ends the writer of a pipe, and that news can come first.
func (s *session) endInput() error {
	if info, err := os.Stdin.Stat(); len(s.fragment) > 0 && (err != nil || !info.Mode().IsRegular()) {
		select {
		case <-s.reading.Done():
		case <-time.After(signalLag):
		}
		if errors.Is(context.Cause(s.reading), errDraining) {
			return s.cutShort()
		}
	}
	return s.add(s.finish())
}

func (s *session) cutShort() error {
	return failf(exitInput, "line %d was cut short by the signal, so it was not sent", s.number+1)
}

// add queues the lines that came before lineErr, which may be nil.
func (s *session) add(lines []string, lineErr error) error {
	err := s.queue.AddAll(s.adding, lines...)
	if err != nil {
		s.unqueued = slices.Clone(lines)
		if s.adding.Err() == nil && !errors.Is(err, sheaf.ErrHalted) {
			return failure{exitFile, err}
		}
	}
	return cmp.Or(err, lineErr)
}

// conclude saves what was not delivered, and returns the reason for it.
func (s *session) conclude(inputErr, closeErr error) error {
	left := new(sheaf.UndeliveredError[string])
	errors.As(closeErr, &left)
	var problems []error
	var batchErr failure
	switch {
	case s.sending.Err() != nil && (closeErr != nil || len(s.unqueued) > 0 || len(s.fragment) > 0):
		problems = append(problems, errStopped)
	case errors.As(errors.Join(context.Cause(s.adding), closeErr), &batchErr):
		problems = append(problems, batchErr)
	case s.adding.Err() != nil && s.sending.Err() == nil: // not by a run, so by the spool
		problems = append(problems, failure{exitFile, context.Cause(s.adding)})
	case errors.Is(closeErr, spool.ErrDamaged) && s.queue.Stats().Queued == 0: // The details have been printed.
		problems = append(problems, failf(exitFile, "%s was damaged, so lines may be lost", s.spool))
	case closeErr != nil:
		problems = append(problems, failure{exitFile, closeErr})
	}
	if errors.As(inputErr, new(failure)) {
		problems = append(problems, inputErr)
	}
	if spooled := s.queue.Stats().Queued; spooled > 0 {
		problems = append(problems, fmt.Errorf("%s left in %s for the next run", count(int(spooled)), s.spool))
	}

	lines := slices.Concat(left.Items, s.unqueued)
	if len(s.fragment) > 0 {
		lines = append(lines, string(s.fragment))
	}
	if len(lines) > 0 {
		text := join(lines, s.delimiter())
		n := bytes.Count(text[:len(text)-1], []byte{s.delimiter()}) + 1
		if path, err := saveRejects(s.rejects, text, s.delimiter()); err != nil {
			// The first problem sets the exit code, and none is worse.
			problems = slices.Insert(problems, 0, failf(exitFile, "%s lost, for want of a rejects file: %w", count(n), err))
		} else {
			problems = append(problems, fmt.Errorf("%s saved in %s", count(n), path))
		}
	}
	return errors.Join(problems...)
}

func count(lines int) string {
	if lines == 1 {
		return "1 undelivered line"
	}
	return fmt.Sprint(lines, " undelivered lines")
}
