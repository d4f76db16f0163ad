package sheaf

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/shell"
)

// A PartialError is what a handler returns when only some items of a batch
// failed. The others count as delivered and are never sent again. Items whose
// error is permanent are given up, and the rest are retried together.
//
// It is used by pointer, and found through wrapping. Another error that is joined
// to it, such as that of a commit, fails the items that it does not list, and
// leaves them in doubt.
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

var findPartial marks.PartialFinder = marks.FindPartial[PartialError]

// ItemErrors reads a handler's error for a batch of n items as a buffer does. It
// returns an error for each item, or nil for one that counts as delivered. It
// is for code that wraps a handler.
func ItemErrors(err error, n int) []error { return shell.ItemErrors(findPartial, err, n) }

// Split marks a handler's error as perhaps the fault of an item that the handler
// cannot name. The batch is then tried as two halves, in order, without a pause
// and each with a round of its own, down to single items.
//
// An outage makes every item fail too, so one is given up only on evidence: it
// fails alone, another item is then delivered, and it fails alone again. That
// other item comes from the same batch or, under Keep, from the backlog, and so
// may overtake one that succeeds later. Without evidence FailurePolicy applies.
// Under Halt nothing overtakes.
//
// Split(backoff.Permanent(err)) says that the handler is sure: an item that fails
// alone is given up at once. Otherwise a timeout, a network error or a
// backoff.RetryAfter is an ordinary failure, even with this mark. Never put it on a
// bare refusal for load: a destination that lets only some calls through gives the
// same evidence as a bad item. The mark is found through wrapping. Split(nil) is nil.
func Split(err error) error {
	if err == nil {
		return nil
	}
	return marks.Split(err)
}
