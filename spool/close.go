package spool

import (
	"context"
	"errors"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
)

// Close refuses further adds, flushes, and closes the file. If ctx has a
// deadline, a kept batch is retried until then. What is left stays on disk for
// the next Open, and is counted in an *sheaf.UndeliveredError[T]. To leave a
// backlog for later, pass a context that has ended.
//
// A later Close or Flush waits for the first Close and returns its outcome.
func (s *Spool[T]) Close(ctx context.Context) error {
	if s.inside(ctx) {
		return sheaf.ErrReentrant
	}
	if s.closeCalled.Swap(true) {
		return s.awaitClose(ctx)
	}
	defer close(s.closed)
	defer s.journal.Drain()
	if s.unwatch != nil {
		defer s.journal.Call("the Observer", s.unwatch)
	}
	reported := s.lossesReported()
	s.beginClose()
	s.adds.Lock() // for good
	end := s.writer.snapshot().Next

	err := s.drainToClose(ctx, end)
	s.feeder.stop()
	if s.haltedBy(err) {
		_ = s.live.Close(ctx) // lets the other slots finish
	}
	if l := s.writer.snapshot(); l.oldest() >= end {
		err = nil
	} else {
		err = errors.Join(sheaf.ErrClosed, err)
	}

	s.stopping.Store(true)
	// The closing context has ended, so these only cancel the handlers. Drop
	// leaves their items on disk, and account counts them.
	_, _ = s.replay.Close(s.closing), s.live.Close(s.closing)
	s.outcome = s.account(end, reported, errors.Join(err, s.writer.close()))
	return s.outcome
}

// drainToClose drains once, or again and again if ctx has a deadline.
func (s *Spool[T]) drainToClose(ctx context.Context, end uint64) (err error) {
	_, persist := ctx.Deadline()
	for ctx.Err() == nil {
		err = s.drain(ctx, end)
		if err == nil || !persist || ctx.Err() != nil || s.haltedBy(err) || errors.Is(err, s.feeder.failure()) {
			return err
		}
		_ = cause.Sleep(ctx, closePause) // The loop sees an end.
	}
	return errors.Join(ctx.Err(), err)
}

const (
	closePause   = 100 * time.Millisecond
	maxDiskPause = 5 * time.Second
)

func (s *Spool[T]) awaitClose(ctx context.Context) error {
	if !cause.Await(ctx, s.closed) {
		return cause.Ended(ctx)
	}
	return s.outcome
}
