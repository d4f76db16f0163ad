package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/retry"
)

// A judge works out what a handler's error means for each item. What to do about
// it is the engine's decision.
type judge struct {
	err     error
	items   int
	attempt int
	cutOff  bool // its context had ended
	policy  retry.Policy
	find    marks.PartialFinder
}

// ItemErrors returns what err means for each of n items: nil for one that was delivered.
func ItemErrors(find marks.PartialFinder, err error, n int) []error {
	errs := make([]error, n)
	if err == nil {
		return errs
	}
	if failure := (judge{err: err, items: n, find: find}).failure(); failure != nil {
		for i := range errs {
			errs[i] = failure.Fates[i%len(failure.Fates)].Err
		}
	}
	return errs
}

// failure returns nil if all the items were delivered after all.
func (j judge) failure() (failure *engine.Failure) {
	// RetryIf and the error's own methods are user code too.
	broken := cause.Isolate(func() error {
		reading := marks.ReadWith(j.find, j.err)
		if len(reading.Partials) > 0 {
			failure = j.partial(reading)
		} else {
			failure = j.whole(j.err)
		}
		if failure != nil {
			failure.After = max(failure.After, reading.Pause)
		}
		return nil
	})
	if broken != nil {
		err := cause.Chain(fmt.Errorf("sheaf: examining the handler's error: %w", broken), j.err)
		return &engine.Failure{Fates: []engine.Fate{{Err: err, InDoubt: true}}, Err: err}
	}
	return failure
}

// whole is for an error that concerns all the items alike.
func (j judge) whole(err error) *engine.Failure {
	reading := marks.ReadWith(j.find, err)
	// An outage or a throttle is no item's fault, whatever a handler that is not sure may say.
	nobodysFault := func() bool { return j.cutOff || reading.Throttled || isOutage(err) }
	split := reading.Split && (reading.Permanent || !nobodysFault())
	fate := j.fate(err, reading, split)

	// The handler was passing items on one by one, and those before this one may have landed.
	fate.InDoubt = fate.InDoubt || reading.OfItem && j.items > 1

	failure := &engine.Failure{Fates: []engine.Fate{fate}, Err: fate.Err, Split: split}
	if fate.Permanent {
		failure.Refusal = fate.Err
	}
	return failure
}

func (j judge) partial(reading marks.Reading) *engine.Failure {
	errs := make([]error, j.items)
	for _, p := range reading.Partials {
		for i, err := range p.Errs {
			if i < 0 || i >= j.items {
				return j.whole(handlerFault("a PartialError with index %d, out of range for %d items", i, j.items))
			}
			if err != nil && p.Permanent {
				err = marks.Permanent(err)
			}
			errs[i] = cause.Join(errs[i], err)
		}
	}

	// An error beside the list, such as that of a commit, fails the items that are not on it.
	var unlisted engine.Fate
	if beside := cause.Join(reading.Beside...); beside != nil {
		failure := j.whole(beside)
		failure.Fates[0].InDoubt = true
		if cause.Join(errs...) == nil {
			return failure
		}
		unlisted = failure.Fates[0]
	}

	failure := &engine.Failure{Fates: slices.Repeat([]engine.Fate{unlisted}, j.items)}
	var causes, refusals []error
	note := func(fate engine.Fate, err error) {
		causes = append(causes, err)
		if fate.Permanent {
			refusals = append(refusals, err)
		}
	}
	if unlisted.Err != nil && slices.Contains(errs, nil) {
		note(unlisted, unlisted.Err)
	}
	for i, err := range errs {
		if err != nil {
			reading := marks.ReadWith(j.find, err)
			failure.Fates[i] = j.fate(err, reading, false)
			failure.After = max(failure.After, reading.Pause)
			note(failure.Fates[i], err)
		}
	}
	failure.Err, failure.Refusal = cause.Join(causes...), cause.Join(refusals...)
	if failure.Err == nil {
		return nil
	}
	return failure
}

// fate takes only an outright refusal as proof that an item did not land: any
// other error could be a lost reply.
func (j judge) fate(err error, reading marks.Reading, split bool) engine.Fate {
	is := func(target error) bool { return errors.Is(err, target) }
	unknown := reading.Relayed || is(cause.ErrInDoubt) || is(context.DeadlineExceeded) || is(context.Canceled)

	// An early end of input is how a connection breaks, but also how a bad item
	// fails to parse. So it can be split, but it is no refusal.
	refused := reading.Permanent || split && !is(io.EOF) && !is(io.ErrUnexpectedEOF)

	fate := engine.Fate{Err: err, Permanent: reading.Permanent || j.policy.Declines(err, j.attempt), InDoubt: unknown || !refused}
	if reading.Undone {
		fate.InDoubt = false
	}
	if reading.Split || len(reading.Partials) > 0 {
		fate.Err = marks.OfItem(err, false)
	}
	return fate
}

// forgive makes an ordinary failure of an attempt that the default timeout has
// cut off. RetryIf or the handler may call a timeout permanent, but they did not
// ask for this one, and it must not cost an item.
func forgive(failure *engine.Failure) {
	failure.Split, failure.Refusal = false, nil
	for i := range failure.Fates {
		failure.Fates[i].Permanent = false
		failure.Fates[i].InDoubt = failure.Fates[i].Err != nil
	}
}

// handlerFault is the error for a reply that makes no sense. Another attempt
// could repeat what did land.
func handlerFault(format string, x, y int) error {
	return marks.Permanent(cause.Chain(cause.ErrInDoubt, fmt.Errorf("the handler returned "+format, x, y)))
}
