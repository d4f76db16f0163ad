package sheaf

import (
	"context"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/retry"
)

// An attemptError is a handler's error, with what is needed to understand it.
type attemptError struct {
	err     error
	items   int
	attempt int
	policy  retry.Policy
}

// judge works out what the error means for each item. It returns nil if all
// were delivered after all.
func (a attemptError) judge() (failure *engine.Failure) {
	// RetryIf and the error's own methods are user code too.
	broken := cause.Isolate(func() error {
		failure = a.classify()
		return nil
	})
	if broken != nil {
		err := cause.Chain(fmt.Errorf("sheaf: examining the handler's error: %w", broken), a.err)
		return a.whole(engine.Fate{Err: err, InDoubt: true})
	}
	return failure
}

func (a attemptError) classify() (failure *engine.Failure) {
	switch partials, split := instructions(a.err); {
	case len(partials) > 0:
		failure = a.partial(partials)
	case split:
		failure = a.whole(a.fate(retry.Permanent(a.err)))
		failure.Split = true
	default:
		failure = a.whole(a.fate(a.err))
	}
	if failure != nil {
		failure.After = max(failure.After, retry.Asked(a.err))
	}
	return failure
}

func (a attemptError) whole(fate engine.Fate) *engine.Failure {
	failure := &engine.Failure{Fates: make([]engine.Fate, a.items), Err: fate.Err}
	for i := range failure.Fates {
		failure.Fates[i] = fate
	}
	if fate.Permanent {
		failure.Refusal = fate.Err
	}
	return failure
}

func (a attemptError) partial(partials []*PartialError) *engine.Failure {
	errs := make([]error, a.items)
	for _, p := range partials {
		if p == nil {
			continue
		}
		for i, err := range p.Errs {
			if i < 0 || i >= a.items {
				return a.whole(a.fate(handlerFault("a PartialError with index %d, out of range for %d items", i, a.items)))
			}
			errs[i] = cause.Join(errs[i], err)
		}
	}

	failure := &engine.Failure{Fates: make([]engine.Fate, a.items)}
	allPermanent := retry.IsPermanent(a.err)
	var refusals []error
	for i, err := range errs {
		if err == nil {
			continue
		}
		if allPermanent {
			err = retry.Permanent(err)
		}
		if failure.Fates[i] = a.fate(err); failure.Fates[i].Permanent {
			refusals = append(refusals, err)
		}
		failure.After = max(failure.After, retry.Asked(err))
	}
	failure.Err, failure.Refusal = cause.Join(errs...), cause.Join(refusals...)
	if failure.Err == nil {
		return nil
	}
	return failure
}

// fate takes only an outright refusal as proof that an item did not land: any
// other error could be a lost reply.
func (a attemptError) fate(err error) engine.Fate {
	if partials, split := instructions(err); split || len(partials) > 0 {
		err = &actedOnError{err}
	}
	unknown := errors.Is(err, ErrInDoubt) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	return engine.Fate{Err: err, Permanent: a.policy.Hopeless(err, a.attempt), InDoubt: unknown || !retry.IsPermanent(err)}
}

// handlerFault is the error for a reply that makes no sense. Another attempt
// could repeat what did land.
func handlerFault(format string, x, y int) error {
	return retry.Permanent(cause.Chain(ErrInDoubt, fmt.Errorf("the handler returned "+format, x, y)))
}
