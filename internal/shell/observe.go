package shell

import (
	"cmp"
	"context"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// An Observer mirrors sheaf.Observer, which documents it and the types below.
type Observer interface {
	Watch(snapshot func() Snapshot) (closed func())
	Attempt(ctx context.Context, a Attempt) (_ context.Context, ended func(error))
}

// An Attempt mirrors sheaf.Attempt.
type Attempt struct {
	Items  int
	Retry  bool
	Waited time.Duration
}

// A Snapshot has what a sheaf.Snapshot is made from.
type Snapshot struct {
	Stats    engine.Stats
	Failures engine.Failures
	Oldest   time.Duration
}

func (s *Shell[K, T]) snapshot() Snapshot {
	now := s.lock()
	defer s.unlock()
	return Snapshot{s.machine.Stats(), s.machine.Failures(), time.Duration(max(now-s.machine.Oldest(), 0))}
}

// sendObserved is send between the observer's two calls.
func (s *Shell[K, T]) sendObserved(ctx context.Context, f *engine.Flight[K, T]) (err error) {
	var ended func(error)
	s.journal.Call("the Observer", func() {
		var derived context.Context
		derived, ended = s.hooks.Observer.Attempt(ctx, Attempt{len(f.Items), f.Retry, time.Duration(s.alarm.Now() - f.Since)})
		ctx = cmp.Or(derived, ctx)
	})
	if ended != nil {
		defer s.journal.Call("the Observer", func() { ended(err) })
	}
	err = cause.ErrGoexit // unless the handler returns
	return s.send(ctx, f)
}
