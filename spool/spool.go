package spool

import (
	"context"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/shell"
)

// A Spool is a [sheaf.Buffer] whose backlog is a file. Delivery is at least
// once: after a crash, the batches that were under way come again, each with
// the same items and the same [BatchID]. It is safe for concurrent use.
type Spool[T any] struct {
	queue queue[shell.Unkeyed, T]
}

// Open opens the spool at path, or makes it, and begins to send what it holds
// to handler. It reads the whole backlog first, to check it, and reports any
// damage to OnError and the next flush. The handler is as for [sheaf.New]; see
// also [BatchFrom].
func Open[T any](path string, handler func(ctx context.Context, batch []T) error, cfg Config[T]) (*Spool[T], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	s := new(Spool[T])
	send := func(ctx context.Context, _ shell.Unkeyed, batch []T) error { return handler(ctx, batch) }
	if err := s.queue.open(path, send, cfg.withOneKey(), nil); err != nil {
		return nil, err
	}
	return s, nil
}

// Add returns nil once item is synced to disk. With an error it is not stored,
// unless the error matches sheaf.ErrInDoubt. The context bounds only the wait
// for room, which the handler and the callbacks are spared if they use theirs.
func (s *Spool[T]) Add(ctx context.Context, item T) error { return s.AddAll(ctx, item) }

// TryAdd is like Add, but returns sheaf.ErrFull where Add would wait for room.
func (s *Spool[T]) TryAdd(item T) error { return s.AddAll(shell.NoWait, item) }

// AddAll is like Add for a group, which is stored whole or not at all, and
// stays adjacent.
func (s *Spool[T]) AddAll(ctx context.Context, items ...T) error {
	return s.queue.add(ctx, shell.Unkeyed{}, nil, items)
}

// Flush is like [sheaf.Buffer.Flush], for all that the file holds. When it
// returns nil, a crash will not bring those items back. Its error never holds
// items: they are on disk, or have gone to OnDrop.
func (s *Spool[T]) Flush(ctx context.Context) error {
	return undelivered[T](s.queue.shell.Flush(ctx, nil))
}

// Close refuses further adds, flushes, and closes the file. If ctx has a
// deadline, a kept batch is retried until then. What is left stays on disk for
// the next Open, and is counted in an *sheaf.UndeliveredError[T]. To leave a
// backlog for later, pass a context that has ended.
//
// A later Close or Flush waits for the first Close and returns its outcome.
func (s *Spool[T]) Close(ctx context.Context) error { return undelivered[T](s.queue.shell.Close(ctx)) }

// Resume ends a halt, and gives the halted batch another round.
func (s *Spool[T]) Resume() { s.queue.shell.Resume(nil) }

// Len returns the number of items waiting.
func (s *Spool[T]) Len() int { return int(s.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (s *Spool[T]) Pending() bool { return pending(s.Stats()) }

// Stats returns the accounts since Open. What the file held then counts as
// accepted, and what it holds after Close as queued. Records that are lost to
// damage or set aside count as failed.
func (s *Spool[T]) Stats() sheaf.Stats { return sheaf.Stats(s.queue.shell.Stats()) }
