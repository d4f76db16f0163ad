package sheaf

import "context"

// A Buffer collects items and hands them to its handler in batches. Delivery is
// at least once. Close it to send what it still holds.
type Buffer[T any] struct {
	sizeOf func(T) int
	plain  bool // an item needs neither a size nor a time
	shell  shell[unkeyed, T]
}

// New returns a buffer that sends its batches to handler.
//
// The handler runs on a goroutine and under a context of the buffer's own. It
// may keep the batch, but not change it. An error, a panic or runtime.Goexit
// fails the attempt; see package backoff for marks that steer the retry. With
// the context that it was given, the handler may add to its own buffer past the
// backlog limits.
func New[T any](handler func(ctx context.Context, batch []T) error, cfg Config[T]) (*Buffer[T], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	settings, err := resolve[T](cfg)
	if err != nil {
		return nil, err
	}
	b := &Buffer[T]{sizeOf: cfg.SizeOf, plain: cfg.SizeOf == nil && cfg.Overflow != DropOldest}
	send := func(ctx context.Context, _ unkeyed, batch []T) error { return handler(ctx, batch) }
	if err := b.shell.init(settings, unkeyedHooks(cfg, send, func(items []T) []T { return items })); err != nil {
		return nil, err
	}
	return b, nil
}

// Add accepts item, or returns an error and does not. If the backlog is full it
// follows Config.Overflow. The context bounds only the wait for room.
func (b *Buffer[T]) Add(ctx context.Context, item T) error {
	// This is the common case of measureAndAdd, kept free of calls and of values that
	// outlive one: either would add a third to its cost.
	s := &b.shell
	if !b.plain || !s.mu.TryLock() {
		return b.measureAndAdd(ctx, item)
	}
	if !s.machine.Only.AppendUnsized(item) {
		return s.addOne(ctx, unkeyed{}, item, 0)
	}
	s.mu.Unlock()
	return nil
}

func (b *Buffer[T]) measureAndAdd(ctx context.Context, item T) error {
	s, size := &b.shell, 0
	if b.sizeOf != nil {
		if size = b.sizeOf(item); !s.allows(size) {
			return s.refuseSize(size, 1)
		}
	}
	if now := s.lockToAdd(); !s.machine.Append(unkeyed{}, item, size, now) {
		return s.addOne(ctx, unkeyed{}, item, size)
	}
	s.mu.Unlock()
	return nil
}

// TryAdd is like Add, but returns ErrFull where Add would wait.
func (b *Buffer[T]) TryAdd(item T) error { return b.Add(noWait, item) }

// AddAll is like Add for a group, which is accepted whole or not at all, and
// stays adjacent. A group larger than the backlog limits waits until the
// backlog is empty. The buffer does not keep the slice.
func (b *Buffer[T]) AddAll(ctx context.Context, items ...T) error {
	return b.shell.addAll(ctx, unkeyed{}, items, b.sizeOf)
}

// Flush sends the items accepted before the call without further waiting, and
// returns once each has been delivered, given up, shed or cancelled. It returns
// sooner if none of them can move, because the buffer is halted or a kept batch
// has failed another round, or if ctx ends. The buffer goes on either way.
//
// The error is an *UndeliveredError. It counts the covered items that are left,
// and all that were given up and not yet reported by a flush.
func (b *Buffer[T]) Flush(ctx context.Context) error {
	return undelivered(b.shell.flush(ctx, nil), itself)
}

// Hurry makes the waiting items due, so that they go as soon as a slot is free.
// Unlike Flush it does not wait, and later items may still join their batch.
func (b *Buffer[T]) Hurry() { b.shell.hurry() }

// Close refuses further adds, then flushes. If ctx has a deadline, a kept batch
// is retried until then. When ctx ends or nothing can move, Close cancels the
// handler's context and returns an *UndeliveredError for all that is left. It
// waits for callbacks, but not for a handler that ignores its context.
//
// A later Close or Flush waits for the first Close, and returns its outcome
// without the items.
func (b *Buffer[T]) Close(ctx context.Context) error {
	return undelivered(b.shell.close(ctx), itself)
}

// Cancel removes and returns the waiting items, and before them those of a kept
// or halted batch between rounds. It leaves a running round alone, and neither
// resumes nor closes the buffer.
func (b *Buffer[T]) Cancel() []T { return cancel(&b.shell, nil, itself) }

// Resume ends a halt, and gives the halted batch another round.
func (b *Buffer[T]) Resume() { b.shell.resume(nil) }

// Len returns the number of items waiting.
func (b *Buffer[T]) Len() int { return int(b.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (b *Buffer[T]) Pending() bool { return b.shell.pending() }

// Stats returns the accounts.
func (b *Buffer[T]) Stats() Stats { return b.shell.stats() }

func itself[K comparable, T any](_ K, item T) T { return item }
