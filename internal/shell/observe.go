package shell

import (
	"cmp"
	"context"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/fields"
)

// An Observer is a sheaf.Observer, which documents it and the types below.
type Observer = observerOf[Snapshot, Attempt]

type observerOf[S, A any] interface {
	Watch(snapshot func() S) (closed func())
	Attempt(ctx context.Context, a A) (_ context.Context, ended func(error))
}

// An Attempt mirrors sheaf.Attempt.
type Attempt = struct {
	Items  int
	Retry  bool
	Waited time.Duration
}

// A Snapshot mirrors sheaf.Snapshot.
type Snapshot struct {
	Stats                           engine.Stats
	Oldest                          time.Duration
	Permanent, Exhausted, Abandoned int64
}

// Observing adapts a sheaf.Observer, which may be nil. This package cannot name
// that type, since package sheaf imports it.
func Observing[S any, A ~Attempt](public observerOf[S, A]) Observer {
	if public == nil {
		return nil
	}
	return adapted[S, A]{public}
}

type adapted[S any, A ~Attempt] struct{ public observerOf[S, A] }

func (o adapted[S, A]) Watch(snapshot func() Snapshot) (closed func()) {
	return o.public.Watch(func() S { return fields.Copy[S](snapshot()) })
}

func (o adapted[S, A]) Attempt(ctx context.Context, a Attempt) (_ context.Context, ended func(error)) {
	return o.public.Attempt(ctx, A(a))
}

func (s *Shell[K, T]) snapshot() Snapshot {
	now := s.lock()
	defer s.unlock()
	stats, failures := s.machine.Stats(), s.machine.Failures()
	return Snapshot{
		Stats: stats, Oldest: time.Duration(now - min(s.machine.Oldest(), now)),
		Permanent: failures.Permanent, Exhausted: stats.Failed - failures.Permanent - failures.Abandoned, Abandoned: failures.Abandoned,
	}
}

// sendObserved is send between the observer's two calls.
func (s *Shell[K, T]) sendObserved(ctx context.Context, f *engine.Flight[K, T], handler Handler[K, T]) (err error) {
	var ended func(error)
	s.journal.Call("the Observer", func() {
		var derived context.Context
		derived, ended = s.hooks.Observer.Attempt(ctx, Attempt{len(f.Items), f.Retry, f.Waited()})
		ctx = cmp.Or(derived, ctx)
	})
	if ended != nil {
		defer s.journal.Call("the Observer", func() { ended(err) })
	}
	err = cause.ErrGoexit // unless the handler returns
	return s.send(ctx, f, handler)
}
