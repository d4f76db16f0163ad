package shell

import (
	"context"
	"log/slog"
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/journal"
)

// An Outcome is how a call that waits for items ended. The zero Outcome is success.
type Outcome[K comparable, T any] struct {
	engine.Outcome[K, T]

	// Stopped says why the call did not wait to the end, or did not begin.
	Stopped error
}

// A closure lets later calls wait for the first Close.
type closure[K comparable, T any] struct {
	done    chan struct{}
	reports []engine.Report[K]
	err     error // from closing the store
}

// Flush waits for the items of key, or for all items if key is nil.
func (s *Shell[K, T]) Flush(ctx context.Context, key *K) Outcome[K, T] {
	if caller := callOf(ctx); caller != nil {
		if !caller.beginWait(&s.node, anySlot) {
			return Outcome[K, T]{Stopped: cause.ErrReentrant}
		}
		defer caller.endWait(&s.node)
	}
	fl := &engine.Flush[K, T]{Signal: engine.NewSignal()}
	now := s.lock()
	if c := s.closure; c != nil {
		s.unlock()
		return c.wait(ctx, key)
	}
	s.machine.Flush(fl, key, now)
	s.unlock()

	var stopped error
	if !cause.Await(ctx, fl.C) {
		abandoned := s.machine.Abandon(fl, s.lock())
		s.unlock()
		if abandoned {
			stopped = cause.Ended(ctx)
		}
	}
	if stopped == nil && s.hooks.Store != nil {
		stopped = s.syncStore()
	}
	return Outcome[K, T]{fl.Outcome, stopped}
}

// Deliver adds items that are due at once, and waits for those alone.
func (s *Shell[K, T]) Deliver(ctx context.Context, key K, items []T) Outcome[K, T] {
	if ctx.Err() != nil {
		return Outcome[K, T]{Stopped: s.Refuse(len(items), cause.Ended(ctx))}
	}
	if len(items) == 0 {
		return Outcome[K, T]{Stopped: s.AddAll(ctx, key, nil)}
	}
	if caller := callOf(ctx); caller != nil {
		if !caller.beginWait(&s.node, s.node.slots) {
			return Outcome[K, T]{Stopped: s.Refuse(len(items), cause.ErrReentrant)}
		}
		defer caller.endWait(&s.node)
	}
	d := &engine.Delivery[K, T]{Signal: engine.NewSignal()}
	if err := s.addAll(ctx, key, items, engine.Manner[K, T]{Due: true, Delivery: d}); err != nil {
		return Outcome[K, T]{Stopped: err}
	}
	var reason error
	if !cause.Await(ctx, d.C) {
		reason = cause.Ended(ctx)
	}
	s.mu.LockBriefly()
	s.machine.EndDelivery(d, reason, s.clock)
	s.unlock()
	return Outcome[K, T]{Outcome: d.Outcome}
}

// Close refuses further adds, flushes, and gives up what is left.
func (s *Shell[K, T]) Close(ctx context.Context) Outcome[K, T] {
	if caller := callOf(ctx); caller != nil {
		if !caller.beginWait(&s.node, anySlot) {
			return Outcome[K, T]{Stopped: cause.ErrReentrant}
		}
		defer caller.endWait(&s.node)
	}
	_, persist := ctx.Deadline()
	var ended error
	if ctx.Err() != nil {
		ended = cause.Ended(ctx)
	}
	fl := &engine.Flush[K, T]{Signal: engine.NewSignal()}
	now := s.lock()
	if c := s.closure; c != nil {
		s.unlock()
		return c.wait(ctx, nil)
	}
	c := &closure[K, T]{done: make(chan struct{})}
	defer close(c.done)
	s.closure = c
	if s.hooks.Store != nil {
		now = s.seal(now)
	}
	s.machine.Close(fl, persist, now)

	// With no time left the lock is kept, so that no worker takes up a batch.
	if ended == nil {
		s.unlock()
		if !cause.Await(ctx, fl.C) {
			ended = cause.Ended(ctx)
		}
		now = s.lock()
	}
	noticed := engine.NewSignal()
	abandoned, notices := s.machine.Abort(cause.Chain(cause.ErrClosed, ended), now)
	s.machine.AwaitNotices(&noticed)
	cancelers := s.lifelines.cancelers()
	s.unlock()
	for _, cancel := range cancelers {
		cancel(cause.ErrClosed)
	}
	c.reports = fl.Reports

	s.notifyAll(notices)
	<-noticed.C
	if abandoned > 0 && s.hooks.OnDrop == nil { // The error of a deferred Close is seldom read.
		s.journal.Log(journal.Entry{Level: slog.LevelError, Message: "items left undelivered at Close", Count: abandoned, Err: fl.Err})
	}
	if s.hooks.Store != nil {
		c.err = s.hooks.Store.Close()
	}
	if s.unwatch != nil {
		s.journal.Call("the Observer", s.unwatch)
	}
	s.journal.Drain()
	outcome := Outcome[K, T]{fl.Outcome, c.err}
	fl.Handbacks = nil // The machine keeps fl, and must not keep the items.
	return outcome
}

// wait returns what the first Close said of key, or of all keys if key is nil.
func (c *closure[K, T]) wait(ctx context.Context, key *K) (o Outcome[K, T]) {
	if !cause.Await(ctx, c.done) {
		return Outcome[K, T]{Stopped: cause.Ended(ctx)}
	}
	o.Stopped = c.err
	o.Tally = engine.Sum(slices.DeleteFunc(slices.Clone(c.reports), func(r engine.Report[K]) bool {
		return key != nil && r.Key != *key && !r.Keyless
	}))
	return o
}
