package sheaf

import (
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/shell"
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
	// The others are still in the buffer, or went to OnDrop or another flush,
	// or were more than the one batch that a buffer keeps for its next flush.
	Items []T

	// Err is the cause.
	Err error

	account //nolint:unused // Package marks looks for its method.
}

// account keeps a handler that returns such an error from being taken to speak of its own batch.
type account = marks.Account //nolint:unused // It is embedded.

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

// undelivered turns an outcome into an error, with the items as export presents them.
func undelivered[K comparable, S, T any](o shell.Outcome[K, S], export func(K, S) T) error {
	if o.Count == 0 && o.Err == nil {
		return o.Stopped
	}
	// Each key's items in doubt go to the front.
	var doubtful, certain []engine.Handback[K, S]
	for _, r := range o.Handbacks {
		doubtful = append(doubtful, engine.Handback[K, S]{Key: r.Key, Items: r.Items[:r.InDoubt]})
		certain = append(certain, engine.Handback[K, S]{Key: r.Key, Items: r.Items[r.InDoubt:]})
	}
	items := exported(append(doubtful, certain...), export)
	return &UndeliveredError[T]{Count: o.Count, InDoubt: o.InDoubt, Items: items, Err: cause.Chain(o.Stopped, o.Err)}
}

func exported[K comparable, S, T any](handbacks []engine.Handback[K, S], export func(K, S) T) (all []T) {
	for _, r := range handbacks {
		for _, item := range r.Items {
			all = append(all, export(r.Key, item))
		}
	}
	return all
}

// dropReason returns what OnDrop is told about items. They were shed if lost is nil.
func dropReason[T any](items []T, lost *engine.Tally) error {
	if lost == nil {
		return ErrFull
	}
	return &UndeliveredError[T]{Count: lost.Count, InDoubt: lost.InDoubt, Items: items, Err: lost.Err}
}
