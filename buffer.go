package sheaf

import (
	"context"

	"github.com/sheaf/sheaf/internal/shell"
)

// A Buffer collects items and hands them to its handler in batches. Delivery is
// at least once. Close it to send what it still holds.
type Buffer[T any] struct {
	shell shell.Shell[shell.Unkeyed, T]
}

// New returns a buffer that sends its batches to handler.
//
// The handler runs on a goroutine and under a context of the buffer's own. It
// may keep the batch, but not change it, and must not rely on the context after
// it returns. An error, a panic or runtime.Goexit fails the attempt; see package
// backoff for marks that steer the retry. With the context that it was given,
// the handler may add to its own buffer past the backlog limits.
func New[T any](handler func(ctx context.Context, batch []T) error, cfg Config[T]) (*Buffer[T], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	b, hooks := new(Buffer[T]), cfg.hooks()
	hooks.Send = func(ctx context.Context, _ shell.Unkeyed, batch []T) error { return handler(ctx, batch) }
	if err := b.shell.Init(settingsOf(cfg), hooks); err != nil {
		return nil, err
	}
	return b, nil
}

// Add accepts item, or returns an error and does not. If the backlog is full it
// follows Config.Overflow. The context bounds only the wait for room.
func (b *Buffer[T]) Add(ctx context.Context, item T) error {
	return b.shell.Add(ctx, shell.Unkeyed{}, item)
}

// TryAdd is like Add, but returns ErrFull where Add would wait.
func (b *Buffer[T]) TryAdd(item T) error { return b.Add(shell.NoWait, item) }

// AddAll is like Add for a group, which is accepted whole or not at all, and
// stays adjacent. A group larger than the backlog limits waits until the
// backlog is empty. The buffer does not keep the slice.
func (b *Buffer[T]) AddAll(ctx context.Context, items ...T) error {
	return b.shell.AddAll(ctx, shell.Unkeyed{}, items)
}

// Deliver adds items as AddAll does, and waits until each of them has ended. They
// do not wait out MaxWait, but share batches with those of other callers. Use it
// in place of Add and Flush where several goroutines share the buffer and each
// needs to know about its own items.
//
// Nil means that the handler confirmed them all. If any was given up, shed,
// cancelled or left at Close, the error is an *UndeliveredError about these items
// alone, and no later Flush repeats it. Any other error means that none was accepted.
//
// A kept batch is waited for through all its rounds. If ctx ends first or the
// buffer halts, the items stay in it, and the error also matches ErrInDoubt.
func (b *Buffer[T]) Deliver(ctx context.Context, items ...T) error {
	return undelivered(b.shell.Deliver(ctx, shell.Unkeyed{}, items), itself)
}

// Flush sends the items accepted before the call without further waiting, and
// returns once each has been delivered, given up, shed or cancelled. It returns
// sooner if none of them can move, because the buffer is halted or a kept batch
// has failed another round, or if ctx ends. The buffer goes on either way.
//
// The error is an *UndeliveredError. It counts the covered items that are left,
// and all that were given up and not yet reported by a flush. So a loss may go to
// another goroutine's flush; to hear of exactly your own items, use Deliver.
func (b *Buffer[T]) Flush(ctx context.Context) error {
	return undelivered(b.shell.Flush(ctx, nil), itself)
}

// Hurry makes the waiting items due, so that they go as soon as a slot is free.
// Unlike Flush it does not wait, and later items may still join their batch.
func (b *Buffer[T]) Hurry() { b.shell.Hurry(shell.Unkeyed{}) }

// Close refuses further adds, then flushes. If ctx has a deadline, a kept batch
// is retried until then. When ctx ends or nothing can move, Close cancels the
// handler's context and returns an *UndeliveredError for all that is left. It
// waits for callbacks, but not for a handler that ignores its context.
//
// Give it a fresh deadline. With the context of a signal that has already come,
// it sends nothing more.
//
// A later Close or Flush waits for the first Close, and returns its outcome
// without the items.
func (b *Buffer[T]) Close(ctx context.Context) error {
	return undelivered(b.shell.Close(ctx), itself)
}

// Cancel removes and returns the waiting items, and before them those of a kept
// or halted batch between rounds. It leaves a running round alone, and neither
// resumes nor closes the buffer.
func (b *Buffer[T]) Cancel() []T { return exported(b.shell.Cancel(nil), itself) }

// Resume ends a halt, and gives the halted batch another round.
func (b *Buffer[T]) Resume() { b.shell.Resume(nil) }

// Len returns the number of items waiting.
func (b *Buffer[T]) Len() int { return int(b.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (b *Buffer[T]) Pending() bool { return b.shell.Pending() }

// Stats returns the accounts.
func (b *Buffer[T]) Stats() Stats { return Stats(b.shell.Stats()) }

func itself[K comparable, T any](_ K, item T) T { return item }
