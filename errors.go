package sheaf

import (
	"errors"
	"fmt"

	"github.com/sheaf/sheaf/internal/engine"
)

// Errors to match with errors.Is.
var (
	// ErrClosed refuses an add after Close, and marks what Close left undelivered.
	ErrClosed = engine.ErrClosed

	// ErrFull refuses a TryAdd to a full backlog, and is the reason for shedding.
	ErrFull = engine.ErrFull

	// ErrTooLarge refuses an item over MaxBytes or MaxQueuedBytes.
	ErrTooLarge = errors.New("sheaf: item too large")

	// ErrHalted refuses adds and flushes from a failure under Halt until Resume.
	ErrHalted = engine.ErrHalted

	// ErrReentrant refuses a call by which a handler or callback would wait
	// for itself.
	ErrReentrant = errors.New("sheaf: a handler or callback cannot wait for its own buffer")

	// ErrInDoubt marks the failure of an item that may be delivered all the same.
	ErrInDoubt = engine.ErrInDoubt
)

// An UndeliveredError accounts for items that were not confirmed as delivered.
// It is used by pointer.
type UndeliveredError[T any] struct {
	// Count is the number of such items, whoever has them now.
	Count int

	// InDoubt says that up to so many of them, from the front, may have landed
	// all the same. It errs on the high side, and can exceed len(Items).
	InDoubt int

	// Items holds, in order, those that are now the receiver's to deal with.
	// The others are still in the buffer, or went to OnDrop or an earlier flush.
	Items []T

	// Err is the cause.
	Err error
}

func (e *UndeliveredError[T]) Error() string {
	text := fmt.Sprintf("sheaf: %d items undelivered", e.Count)
	if e.Count == 1 {
		text = "sheaf: 1 item undelivered"
	}
	if e.InDoubt > 0 {
		text += fmt.Sprintf(" (%d in doubt)", e.InDoubt)
	}
	return fmt.Sprintf("%s: %v", text, e.Err)
}

// Unwrap returns the cause.
func (e *UndeliveredError[T]) Unwrap() error { return e.Err }

// An itemHolder is an error that hands over items, which only one caller may get.
type itemHolder interface{ withoutItems() error }

func (e *UndeliveredError[T]) withoutItems() error {
	return &UndeliveredError[T]{Count: e.Count, InDoubt: e.InDoubt, Err: e.Err}
}
