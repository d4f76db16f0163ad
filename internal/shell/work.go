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
	var line *lifeline
	f := s.machine.Next(now)
	defer func() {
		if f != nil { // The handler has called runtime.Goexit.
			go s.takeOver(f, line)
		}
	}()
	for ; f != nil; f = s.machine.Next(now) {
		line = s.lifelines.take()
		f.Interrupter = line
		for again := true; again; {
			call := s.contexts.next(&line.origin, f.Deadline)
			s.unlock()
			failure := s.attempt(call, f)
			now = s.lock()
			if again = failure == nil && s.machine.Continue(f, now); !again {
				now = s.finish(f, line, failure, now)
			}
		}
	}
	s.unlock()
}

func (s *Shell[K, T]) takeOver(f *engine.Flight[K, T], line *lifeline) {
	failure := s.judge(f, cause.ErrGoexit, false)
	s.workLocked(s.finish(f, line, failure, s.lock()))
}

// attempt runs the handler, and returns nil if all the items were delivered.
func (s *Shell[K, T]) attempt(call *callContext, f *engine.Flight[K, T]) *engine.Failure {
	var ctx context.Context = call
	if s.timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, s.timeout)
		defer stop()
	}
	if err := s.send(ctx, call, f); err != nil {
		return s.judge(f, err, ctx.Err() != nil)
	}
	return nil
}

func (s *Shell[K, T]) judge(f *engine.Flight[K, T], err error, cutOff bool) *engine.Failure {
	return judge{err: err, items: len(f.Items), attempt: f.Attempt, cutOff: cutOff, policy: s.policy, find: s.hooks.Partial}.failure()
}

// send calls the handler, between the observer's two calls.
func (s *Shell[K, T]) send(ctx context.Context, call *callContext, f *engine.Flight[K, T]) (err error) {
	defer call.returned.Store(true)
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

// finish tells the engine how an attempt ended, and runs the callbacks that follow
// from it. It is called with the lock, and returns with it and the time.
func (s *Shell[K, T]) finish(f *engine.Flight[K, T], line *lifeline, failure *engine.Failure, now engine.Time) engine.Time {
	s.lifelines.giveBack(line, f.Interrupter == nil)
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
