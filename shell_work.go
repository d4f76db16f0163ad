package sheaf

import (
	"context"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/retry"
)

// work makes attempts for as long as the engine has any to make.
func (s *shell[K, T]) work() {
	s.mu.Lock()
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
	s.workers--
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
	return cause.Protect(func() error { return s.send(ctx, f.Key, f.Items) })
}

// fail gives the engine the error of an attempt, and runs the callbacks that
// follow from it. It returns with the lock held.
func (s *shell[K, T]) fail(f *engine.Flight[K, T], err error) {
	failure := s.judge(err, len(f.Items), f.Attempt)
	if n := s.machine.Finish(f, failure, s.enter()); n != nil {
		s.callbacks.Add(1)
		s.leave()
		s.notify(n, cause.Isolate)
		s.machine.Noticed(n, s.enter())
		s.callbacks.Done()
	}
}

// judge works out what err means for each of the n items of an attempt.
func (s *shell[K, T]) judge(err error, n, attempt int) (failure *engine.Failure) {
	// RetryIf and the error's own methods are user code too.
	broken := cause.Isolate(func() error {
		failure = classify(s.policy, err, n, attempt)
		return nil
	})
	if broken != nil {
		fate := engine.Fate{Err: cause.Chain(fmt.Errorf("sheaf: examining the handler's error: %w", broken), err), InDoubt: true}
		return wholeFailure(fate, n)
	}
	return failure
}

func classify(policy retry.Policy, err error, n, attempt int) *engine.Failure {
	failure := wholeFailure(fateOf(policy, err, attempt), n)
	failure.After = retry.Asked(err)
	return failure
}

func wholeFailure(fate engine.Fate, n int) *engine.Failure {
	failure := &engine.Failure{Fates: make([]engine.Fate, n), Err: fate.Err}
	for i := range failure.Fates {
		failure.Fates[i] = fate
	}
	if fate.Permanent {
		failure.Refusal = fate.Err
	}
	return failure
}

// fateOf takes only an outright refusal as proof that an item did not land:
// any other error could be a lost reply.
func fateOf(policy retry.Policy, err error, attempt int) engine.Fate {
	interrupted := errors.Is(err, ErrInDoubt) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return engine.Fate{Err: err, Permanent: policy.Hopeless(err, attempt), InDoubt: interrupted || !retry.IsPermanent(err)}
}
