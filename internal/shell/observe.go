package shell

import (
	"context"
	"time"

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
