package sheaf

import (
	"context"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// work makes attempts for as long as the engine has any to make.
func (s *shell[K, T]) work() {
	s.mu.Lock()
	s.starting--
	s.workLocked()
}

func (s *shell[K, T]) workLocked() {
	f := s.machine.Next()
	defer func() {
		if f != nil {
			go s.takeOver(f)
		}
	}()
	for f != nil {
		ctx := s.contexts.next(&s.handling)
		s.leave()
		err := s.attempt(ctx, f)
		if err == nil {
			s.mu.Lock()
			if s.machine.Continue(f) {
				continue
			}
			s.machine.Finish(f, nil, s.alarm.Now())
		} else {
			s.fail(f, err)
		}
		f = s.machine.Next()
	}
	s.leave()
}

// takeOver replaces a worker whose handler called runtime.Goexit.
func (s *shell[K, T]) takeOver(f *engine.Flight[K, T]) {
	s.fail(f, cause.ErrGoexit)
	s.workLocked()
}

func (s *shell[K, T]) attempt(call *callContext, f *engine.Flight[K, T]) error {
	defer call.returned.Store(true)
	var ctx context.Context = call
	if s.timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, s.timeout)
		defer stop()
	}
	if s.observer != nil {
		return s.sendObserved(ctx, f)
	}
	return cause.Protect(func() error { return s.send(ctx, f.Key, f.Items) })
}

// fail gives the engine the error of an attempt, and runs the callbacks that
// follow from it. It returns with the lock held.
func (s *shell[K, T]) fail(f *engine.Flight[K, T], err error) {
	failure := attemptError{err, len(f.Items), f.Attempt, s.policy}.judge()
	if n := s.machine.Finish(f, failure, s.enter()); n != nil {
		s.callbacks.Add(1)
		s.leave()
		s.notify(n, cause.Isolate)
		s.machine.Noticed(n, s.enter())
		s.callbacks.Done()
	}
}
