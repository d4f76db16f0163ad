package shell

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// work makes attempts for as long as the engine has any to make.
func (s *Shell[K, T]) work() {
	now := s.lock()
	s.starting--
	s.workLocked(now)
}

// workLocked is called with the lock, and releases it.
func (s *Shell[K, T]) workLocked(now engine.Time) {
	f := s.machine.Next(now)
	defer func() {
		if f != nil { // The handler has called runtime.Goexit.
			go s.takeOver(f)
		}
	}()
	for f != nil {
		call := s.contexts.next(&s.handling, f.Deadline)
		f.Interrupter = call
		s.unlock()
		if err := s.attempt(call, f); err != nil {
			now = s.failAndLock(f, err)
		} else {
			now = s.lock()
			if s.machine.Continue(f, now) {
				continue
			}
			s.machine.Finish(f, nil, now)
		}
		f = s.machine.Next(now)
	}
	s.unlock()
}

func (s *Shell[K, T]) takeOver(f *engine.Flight[K, T]) {
	s.workLocked(s.failAndLock(f, cause.ErrGoexit))
}

func (s *Shell[K, T]) attempt(call *callContext, f *engine.Flight[K, T]) (err error) {
	defer call.end()
	var ctx context.Context = call
	if observer := s.hooks.Observer; observer != nil {
		var ended func(error)
		s.journal.Call("the Observer", func() {
			var derived context.Context
			derived, ended = observer.Attempt(ctx, Attempt{len(f.Items), f.Retry, time.Duration(s.alarm.Now() - f.Since)})
			ctx = cmp.Or(derived, ctx)
		})
		if ended != nil {
			defer s.journal.Call("the Observer", func() { ended(err) })
		}
	}
	err = cause.ErrGoexit // unless the handler returns
	returned := false
	err = cause.Protect(func() error {
		err := s.hooks.Send(ctx, f.Key, f.Items)
		returned = true
		return err
	})
	if !returned { // Only the log gets the stack, whoever else gets the error.
		s.journal.Log(s.entry(slog.LevelError, "the handler panicked", f.Key, err))
	}
	return err
}

// failAndLock gives the engine the error of an attempt, and runs the callbacks
// that follow from it. It returns the time, with the lock held.
func (s *Shell[K, T]) failAndLock(f *engine.Flight[K, T], err error) engine.Time {
	failure := judge{
		err: err, items: len(f.Items), attempt: f.Attempt, timedOut: s.alarm.Now() >= f.Deadline,
		policy: s.policy, find: s.hooks.Partial,
	}.failure()
	now := s.lock()
	n := s.machine.Finish(f, failure, now)
	if n == nil {
		return now
	}
	s.unlock()
	s.notify(n, onOwnGoroutine)
	now = s.lock()
	s.machine.Noticed(n, now)
	return now
}
