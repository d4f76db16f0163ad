package sheaf

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
)

// A PartialError is what a handler returns when only some items of a batch
// failed. The others count as delivered and are never sent again. Items whose
// error is permanent are given up, and the rest are retried together.
//
// It is used by pointer, and found through wrapping.
type PartialError struct {
	// Errs holds errors by index into this attempt's batch. An item with no
	// entry, or a nil one, was delivered, so an empty map means success.
	Errs map[int]error
}

func (e *PartialError) Error() string {
	var failed []error
	for _, i := range slices.Sorted(maps.Keys(e.Errs)) {
		if err := e.Errs[i]; err != nil {
			failed = append(failed, fmt.Errorf("item %d: %w", i, err))
		}
	}
	if len(failed) == 0 {
		return "sheaf: no item failed"
	}
	return "sheaf: part of the batch failed: " + cause.Join(failed...).Error()
}

// Is reports whether the error of any item matches target.
func (e *PartialError) Is(target error) bool {
	for _, err := range e.Errs {
		if err != nil && errors.Is(err, target) {
			return true
		}
	}
	return false
}

// ItemErrors reads a handler's error for a batch of n items as a buffer does. It
// returns an error for each item, or nil for one that counts as delivered. It
// is for code that wraps a handler.
func ItemErrors(err error, n int) []error {
	errs := make([]error, n)
	if err == nil {
		return errs
	}
	if failure := (attemptError{err: err, items: n}).judge(); failure != nil {
		for i, fate := range failure.Fates {
			errs[i] = fate.Err
		}
	}
	return errs
}

// Split marks a handler's error as the fault of an item that the handler cannot
// name. The batch is then tried as two halves, in order, without a pause and
// each with a round of its own, down to the single item at fault, which is
// given up. The mark is found through wrapping. Split(nil) is nil.
func Split(err error) error {
	if err == nil {
		return nil
	}
	return &splitError{err}
}

type splitError struct{ error }

func (e *splitError) Unwrap() error { return e.error }

// An actedOnError wraps marks that have been followed, so that a handler which
// returns it is not taken to speak of its own batch.
type actedOnError struct{ error }

func (e *actedOnError) Unwrap() error { return e.error }

// instructions finds the marks with which a handler speaks about its own batch.
func instructions(err error) (partials []*PartialError, split bool) {
	cause.Walk(err, func(err error) (descend bool) {
		switch mark := err.(type) { //nolint:errorlint // Walk does the unwrapping.
		case *PartialError:
			partials = append(partials, mark)
		case *splitError:
			split = true
		case itemHolder, *cause.Panic, *actedOnError:
			return false // What these wrap was said of some other batch.
		}
		return true
	})
	return partials, split
}
