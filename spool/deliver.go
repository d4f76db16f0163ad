package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/journal"
	"github.com/sheaf/sheaf/internal/shell"
)

// A BatchID names one choice of items from one spool. It is the same for each
// attempt at those items, across crashes too, so it serves as an idempotency
// key. The rest of a batch that failed in part, or half of one, has a new ID.
type BatchID struct {
	Spool  string // random, and fixed when the file is made
	Number int64  // from 1, higher for each new batch
}

func (id BatchID) String() string { return fmt.Sprintf("%s-%d", id.Spool, id.Number) }

type batchKey struct{}

// BatchFrom returns the ID of the batch whose handler was given ctx.
func BatchFrom(ctx context.Context) (id BatchID, ok bool) {
	id, ok = ctx.Value(batchKey{}).(BatchID)
	return id, ok
}

// A record is an item on its way from the file to the handler.
type record[T any] struct {
	item   T
	number uint64
	size   int
}

func (s *Spool[T]) makeBuffers(observer sheaf.Observer) (err error) {
	cfg := s.cfg.batching()
	cfg.OnDrop, cfg.Observer = s.drop, observer
	if s.cfg.OnError != nil {
		cfg.OnError = s.report
	}
	if s.live, err = sheaf.New(s.deliver, cfg); err != nil {
		return err
	}
	cfg.MaxSize, cfg.MaxBytes, cfg.MaxWait = sheaf.Unlimited, 0, 0
	s.replay, err = sheaf.New(s.deliverAgain, cfg)
	return err
}

// deliverAgain is the handler of the replay buffer. No later item comes into
// that, so a record that is suspected of a fault could wait there for evidence
// for ever. It moves to the live buffer instead.
func (s *Spool[T]) deliverAgain(ctx context.Context, records []record[T]) error {
	err := s.deliver(ctx, records)
	if err == nil || len(records) > 1 || cmp.Or(s.cfg.FailurePolicy, sheaf.Keep) != sheaf.Keep || !shell.SuspectsItem(err) {
		return err
	}
	s.moved.Add(1)
	s.feeder.moveToLive(records[0])
	return nil
}

func split[T any](records []record[T]) (items []T, numbers set) {
	items = make([]T, len(records))
	for i, r := range records {
		items[i], numbers = r.item, numbers.extend(span{r.number, r.number + 1})
	}
	return items, numbers
}

// deliver is the buffers' handler. It puts a batch on record, and notes what
// the user's handler made of it.
func (s *Spool[T]) deliver(ctx context.Context, records []record[T]) error {
	if s.stopping.Load() {
		return sheaf.ErrClosed // Closing a buffer starts a batch, which belongs to the next Open.
	}
	items, numbers := split(records)
	ctx, returned := s.enter(ctx)
	defer returned()
	id := BatchID{s.feeder.id, s.writer.claim(numbers)}
	// With more waiting, the commit must not; otherwise it may as well share one.
	if err := s.persist(ctx, s.live.Len() > 0 || s.flushing()); err != nil {
		return err
	}
	ctx = context.WithValue(ctx, batchKey{}, id)
	if s.cfg.Timeout != 0 && s.cfg.Timeout != sheaf.NoTimeout {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, s.cfg.Timeout)
		defer stop()
	}

	err := s.handler(ctx, items)
	switch {
	case s.stopping.Load(): // Close has counted the batch as left.
	case err == nil:
		s.delivered.Add(int64(len(records)))
		s.settle(records, numbers)
	default:
		s.settlePart(records, err)
	}
	return err
}

// settlePart settles the records that were delivered in spite of err, if any.
func (s *Spool[T]) settlePart(records []record[T], err error) {
	var delivered, rest []record[T]
	for i, itemErr := range sheaf.ItemErrors(err, len(records)) {
		if itemErr == nil {
			delivered = append(delivered, records[i])
		} else {
			rest = append(rest, records[i])
		}
	}
	if len(delivered) == 0 {
		return
	}
	_, numbers := split(delivered)
	s.delivered.Add(int64(len(delivered)))
	s.settle(delivered, numbers)
	if _, numbers := split(rest); len(rest) > 0 {
		s.writer.claim(numbers) // They are still under way, and may have landed.
	}
}

// persist stores the ledger, or ends with ctx. A disk that fails must not count
// against the batch, which the failure policy might then give up.
func (s *Spool[T]) persist(ctx context.Context, hurry bool) error {
	_, err := backoff.Do(ctx, backoff.Policy{Attempts: sheaf.Unlimited, Max: maxDiskPause}, func(ctx context.Context) (struct{}, error) {
		err := s.writer.write(nil, hurry)
		if err != nil && ctx.Err() == nil {
			s.stall(err)
			s.report(context.WithoutCancel(ctx), err)
		}
		return struct{}{}, err
	})
	return err
}

func (s *Spool[T]) settle(records []record[T], numbers set) {
	s.writer.settle(numbers)
	size := 0
	for _, r := range records {
		size += r.size
	}
	s.feeder.release(len(records), size)
	s.endFlushes()
}

// drop is the buffers' OnDrop.
func (s *Spool[T]) drop(ctx context.Context, records []record[T], reason error) {
	var loss *sheaf.UndeliveredError[record[T]]
	// Under Halt nothing is given up, so these are what Close has left.
	if !errors.As(reason, &loss) || s.stopping.Load() || s.cfg.FailurePolicy == sheaf.Halt {
		return
	}
	items, numbers := split(records)
	defer func() { // OnDrop may call runtime.Goexit.
		s.noteLoss(loss.Count, loss.InDoubt, loss.Err)
		s.givenUp.Add(int64(len(records)))
		s.settle(records, numbers)
	}()
	if s.cfg.OnDrop == nil {
		s.journal.Log(journal.Entry{Level: slog.LevelError, Message: "items given up", Count: len(items), Err: loss.Err})
		return
	}
	ctx, returned := s.enter(ctx)
	defer returned()
	s.journal.Call("OnDrop", func() {
		s.cfg.OnDrop(ctx, items, &sheaf.UndeliveredError[T]{Count: loss.Count, InDoubt: loss.InDoubt, Items: items, Err: loss.Err})
	})
}

func (s *Spool[T]) report(ctx context.Context, err error) {
	ctx, returned := s.enter(ctx)
	defer returned()
	s.journal.Report(ctx, s.cfg.OnError, journal.Entry{Level: slog.LevelError, Message: "failure", Err: err})
}

// enter marks ctx as that of a call from s, until returned is called.
func (s *Spool[T]) enter(ctx context.Context) (marked context.Context, returned func()) {
	ended := new(atomic.Bool)
	return context.WithValue(ctx, s, ended), func() { ended.Store(true) }
}

func (s *Spool[T]) inside(ctx context.Context) bool {
	ended, ok := ctx.Value(s).(*atomic.Bool)
	return ok && !ended.Load()
}
