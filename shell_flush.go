package sheaf

import (
	"context"
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// An outcome is how a flush or close ended, before it is put in the item type
// that the user knows.
type outcome[K comparable, T any] struct {
	reports []engine.Report[K, T]
	err     error // why the call gave up, if it did
}

// A closure lets later calls wait for the first Close.
type closure[K comparable, T any] struct {
	done    chan struct{}
	outcome outcome[K, T]
}

func newFlush[K comparable, T any]() *engine.Flush[K, T] {
	return &engine.Flush[K, T]{Signal: *newSignal()}
}

// flush waits for the items of key, or for all items if key is nil.
func (s *shell[K, T]) flush(ctx context.Context, key *K) outcome[K, T] {
	if s.inside(ctx) {
		return outcome[K, T]{err: ErrReentrant}
	}
	fl := newFlush[K, T]()
	now := s.enter()
	if c := s.closure; c != nil {
		s.mu.Unlock()
		return c.wait(ctx, key)
	}
	s.machine.Flush(fl, key, now)
	s.leave()
	if cause.Await(ctx, fl.C) {
		return outcome[K, T]{reports: fl.Reports}
	}
	abandoned := s.machine.Abandon(fl, s.enter())
	s.leave()
	if !abandoned {
		return outcome[K, T]{reports: fl.Reports}
	}
	return outcome[K, T]{fl.Reports, cause.Ended(ctx)}
}

func (s *shell[K, T]) close(ctx context.Context) outcome[K, T] {
	if s.inside(ctx) {
		return outcome[K, T]{err: ErrReentrant}
	}
	_, persist := ctx.Deadline()
	fl := newFlush[K, T]()
	now := s.enter()
	if c := s.closure; c != nil {
		s.mu.Unlock()
		return c.wait(ctx, nil)
	}
	c := &closure[K, T]{done: make(chan struct{})}
	defer close(c.done)
	s.closure = c
	s.machine.Close(fl, persist, now)
	unlogged := s.shedLog.count(0, engine.Never)
	s.leave()
	s.logShed(unlogged)

	reason := ErrClosed
	if !cause.Await(ctx, fl.C) {
		reason = cause.Chain(ErrClosed, cause.Ended(ctx))
	}
	s.mu.Lock()
	notices := s.machine.Abort(fl, reason)
	s.callbacks.Add(len(notices))
	s.leave()
	s.interrupt(ErrClosed)

	c.outcome.reports = slices.Clone(fl.Reports)
	for i := range c.outcome.reports {
		c.outcome.reports[i].Items = nil
	}
	s.notifyAll(notices)
	s.callbacks.Wait()
	if s.unwatch != nil {
		s.observe(s.unwatch)
	}
	return outcome[K, T]{reports: fl.Reports}
}

func (c *closure[K, T]) wait(ctx context.Context, key *K) outcome[K, T] {
	if !cause.Await(ctx, c.done) {
		return outcome[K, T]{err: cause.Ended(ctx)}
	}
	return outcome[K, T]{reports: slices.DeleteFunc(slices.Clone(c.outcome.reports), func(r engine.Report[K, T]) bool {
		return key != nil && r.Key != *key && !r.Keyless
	})}
}

// undelivered turns an outcome into the error of a Flush or Close.
func undelivered[K comparable, S, T any](o outcome[K, S], export func(K, S) T) error {
	if len(o.reports) == 0 {
		return o.err
	}
	total := new(UndeliveredError[T])
	var causes []error
	var certain []T // each key's items in doubt go to the front
	for _, r := range o.reports {
		total.Count += r.Count
		total.InDoubt += r.InDoubt
		doubtful := min(r.InDoubt, len(r.Items))
		total.Items = appendExported(total.Items, r.Key, r.Items[:doubtful], export)
		certain = appendExported(certain, r.Key, r.Items[doubtful:], export)
		if r.Err != nil && !r.Keyless {
			r.Err = &KeyError[K]{r.Key, r.Err}
		}
		causes = append(causes, r.Err)
	}
	total.Items = append(total.Items, certain...)
	total.Err = cause.Chain(o.err, cause.Join(causes...))
	return total
}
