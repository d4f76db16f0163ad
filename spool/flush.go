package spool

import (
	"cmp"
	"context"
	"errors"

	"github.com/sheaf/sheaf"
)

// Flush is like [sheaf.Buffer.Flush], for all that the file holds. When it
// returns nil, a crash will not bring those items back. Its error never holds
// items: they are on disk, or have gone to OnDrop.
func (s *Spool[T]) Flush(ctx context.Context) error {
	switch {
	case s.inside(ctx):
		return sheaf.ErrReentrant
	case s.closing.Err() != nil:
		return s.awaitClose(ctx)
	}
	end, reported := s.writer.snapshot().Next, s.lossesReported()
	err := s.drain(ctx, end)
	if err == nil {
		err = s.writer.write(nil, true)
	}
	if errors.Is(err, sheaf.ErrClosed) && s.closing.Err() != nil {
		return s.awaitClose(ctx)
	}
	return s.account(end, reported, err)
}

// drain sends the records below end, a window at a time. It stops if they
// cannot move.
func (s *Spool[T]) drain(ctx context.Context, end uint64) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.watchStalls(stop, end)()
	if l := s.writer.snapshot(); l.oldest() >= end {
		return nil
	}
	for {
		s.feeder.feed()
		buffer, fed := s.feeder.progress()
		err := buffer.Flush(ctx)
		l := s.writer.snapshot()
		if l.oldest() >= end {
			return nil
		}
		// Losses alone do not stop a flush, and are reported by account.
		if left := new(sheaf.UndeliveredError[record[T]]); errors.As(err, &left) {
			if err = left.Err; l.Done.covers(fed) && !s.haltedBy(err) {
				err = nil
			}
		}
		if _, nowFed := s.feeder.progress(); err == nil && l.Done.covers(nowFed) {
			err = s.feeder.failure()
		}
		if err == nil && s.stopping.Load() {
			err = sheaf.ErrClosed
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
}

// haltedBy tells a halt of this spool from one that its handler passed on.
func (s *Spool[T]) haltedBy(err error) bool {
	return s.cfg.FailurePolicy == sheaf.Halt && errors.Is(err, sheaf.ErrHalted)
}

// watchStalls has stop called if the disk holds up a batch, or once the records
// below end are done, until the returned function is.
func (s *Spool[T]) watchStalls(stop context.CancelCauseFunc, end uint64) (unwatch func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushes[&stop] = end
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.flushes, &stop)
	}
}

func (s *Spool[T]) stall(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for stop := range s.flushes {
		(*stop)(err)
	}
}

// endFlushes wakes the flushes whose records are done. The buffer that they
// wait for may hold later ones.
func (s *Spool[T]) endFlushes() {
	l := s.writer.snapshot()
	s.mu.Lock()
	defer s.mu.Unlock()
	for stop, end := range s.flushes {
		if l.oldest() >= end {
			(*stop)(nil)
		}
	}
}

func (s *Spool[T]) flushing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.flushes) > 0
}

func (s *Spool[T]) noteLoss(count, inDoubt int, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if inDoubt > 0 {
		s.lost.InDoubt = s.lost.Count + inDoubt
	}
	s.lost.Count, s.lost.Err = s.lost.Count+count, cause
}

func (s *Spool[T]) lossesReported() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reported
}

// account returns the error of a flush of the records below end, which stopped
// for the given reason or none. It leaves out the losses that had been reported
// when the flush began.
func (s *Spool[T]) account(end uint64, reported int, reason error) error {
	var total sheaf.UndeliveredError[T]
	s.mu.Lock()
	if s.reported = s.lost.Count; s.lost.Count > reported {
		total.Count, total.InDoubt, total.Err = s.lost.Count-reported, max(s.lost.InDoubt-reported, 0), s.lost.Err
	}
	s.mu.Unlock()

	l := s.writer.snapshot()
	underWay := 0
	for _, c := range l.Claims {
		underWay += int(c.Records.countBelow(end))
	}
	if underWay > 0 {
		total.InDoubt = total.Count + underWay
	}
	if total.Count += int(end - l.Done.countBelow(end)); total.Count == 0 {
		return reason
	}
	total.Err = errors.Join(reason, total.Err)
	return &total
}
