package sheaf

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// An Observer sees inside buffers, for metrics and traces. Package otelsheaf has
// one. It is called for each attempt, never for an add, and sees no item or key.
// It must be safe for concurrent use.
type Observer interface {
	// Watch is called when a buffer is made. It may call snapshot at any time.
	// Close calls closed, unless it is nil, once the items' accounts are final.
	Watch(snapshot func() Snapshot) (closed func())

	// Attempt is called before the handler, which gets the context that it
	// returns. That must be derived from ctx. Ended, unless it is nil, gets the
	// handler's error. A panic in either is logged and affects no item.
	Attempt(ctx context.Context, a Attempt) (_ context.Context, ended func(error))
}

// A Snapshot is a buffer's state for an [Observer].
type Snapshot struct {
	Stats

	// Oldest is the age of the oldest item that is waiting or under way.
	Oldest time.Duration

	// The parts of Stats.Failed.
	Permanent int64 // given up for a permanent error
	Exhausted int64 // given up when their attempts ran out
	Abandoned int64 // left at Close
}

// An Attempt describes one call of a handler to an [Observer].
type Attempt struct {
	Items  int
	Retry  bool          // the handler has seen these items before
	Waited time.Duration // since the batch's first item was accepted
}

func (s *shell[K, T]) snapshot() Snapshot {
	now := s.enter()
	defer s.mu.Unlock()
	stats, failures := s.machine.Stats(), s.machine.Failures()
	return Snapshot{
		Stats: Stats(stats), Oldest: time.Duration(max(now-s.machine.Oldest(), 0)),
		Permanent: failures.Permanent, Exhausted: stats.Failed - failures.Permanent - failures.Abandoned, Abandoned: failures.Abandoned,
	}
}

// sendObserved is send between the observer's two calls.
func (s *shell[K, T]) sendObserved(ctx context.Context, f *engine.Flight[K, T]) (err error) {
	var ended func(error)
	s.observe(func() {
		var derived context.Context
		derived, ended = s.observer.Attempt(ctx, Attempt{len(f.Items), f.Retry, time.Duration(s.alarm.Now() - f.Since)})
		ctx = cmp.Or(derived, ctx)
	})
	if ended != nil {
		defer s.observe(func() { ended(err) })
	}
	err = cause.ErrGoexit // unless the handler returns
	return cause.Protect(func() error { return s.send(ctx, f.Key, f.Items) })
}

// observe keeps an observer's panic from affecting any item.
func (s *shell[K, T]) observe(call func()) {
	if err := cause.Protect(func() error { call(); return nil }); err != nil {
		s.log(slog.LevelError, "sheaf: the Observer did not return", nil, slog.Any("error", err))
	}
}
