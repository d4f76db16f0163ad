package shell

import (
	"context"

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
	failure := s.judge(context.Background(), f, cause.ErrGoexit)
	s.workLocked(s.finish(f, line, failure, s.lock()))
}

// attempt runs the handler, and returns nil if all the items were delivered.
//
// The functions from here to the handler keep their frames small. A worker is a
// new goroutine, and to grow its stack would double the cost of a lone call.
func (s *Shell[K, T]) attempt(call *callContext, f *engine.Flight[K, T]) *engine.Failure {
	defer call.over.Store(true)
	send := s.hooks.Send
	if send == nil {
		var failure *engine.Failure
		if send, failure = s.load(call, f); failure != nil {
			return failure
		}
	}
	var ctx context.Context = call
	if s.timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, s.timeout)
		defer stop()
	}
	var err error
	if s.hooks.Observer == nil {
		err = s.send(ctx, f, send)
	} else {
		err = s.sendObserved(ctx, f, send)
	}
	if err == nil {
		return nil
	}
	return s.judge(ctx, f, err)
}

func (s *Shell[K, T]) send(ctx context.Context, f *engine.Flight[K, T], handler Handler[K, T]) error {
	var returned error
	if panicked := cause.Protect(func() error {
		returned = handler(ctx, f.Key, f.Items)
		return nil
	}); panicked != nil {
		s.logPanic(f.Key, panicked)
		return panicked
	}
	return returned
}

func (s *Shell[K, T]) judge(ctx context.Context, f *engine.Flight[K, T], err error) *engine.Failure {
	j := judge{err: err, items: len(f.Items), attempt: f.Attempt, cutOff: ctx.Err() != nil, policy: s.policy, find: s.hooks.Partial}
	failure := j.failure()
	if failure != nil && j.cutOff && f.Deadline != engine.Never {
		forgive(failure)
	}
	return failure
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
