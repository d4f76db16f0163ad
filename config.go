package sheaf

import (
	"context"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/fields"
	"github.com/sheaf/sheaf/internal/shell"
)

// Unlimited lifts MaxSize, MaxQueued or MaxQueuedBytes.
const Unlimited = engine.Unlimited

// NoTimeout is the Timeout that lets an attempt take as long as it will, unreported.
const NoTimeout = engine.NoTimeout

// Overflow says what an add does when the backlog is full.
type Overflow int

const (
	// Block makes Add wait for room, first come first served, and TryAdd
	// return ErrFull.
	Block = Overflow(engine.Block)

	// DropOldest accepts the add and sheds from the front of the backlog.
	DropOldest = Overflow(engine.DropOldest)

	// DropNewest accepts the add and sheds what does not fit of it.
	DropNewest = Overflow(engine.DropNewest)
)

// FailurePolicy says what becomes of a batch when a round of attempts has failed.
type FailurePolicy int

const (
	// Keep gives the batch another round after a growing pause, for as long as
	// it takes. Only a permanent error gives it up.
	Keep = FailurePolicy(engine.Keep)

	// Discard gives the batch up and goes on.
	Discard = FailurePolicy(engine.Discard)

	// Halt keeps the batch, starts no other, and fails adds and flushes with
	// ErrHalted until Resume.
	Halt = FailurePolicy(engine.Halt)
)

// Config holds the settings of a [Buffer] or [Batcher]. The zero Config is ready to use: it
// sends at once, batches what arrives while the handler is busy, and gives up
// no item unless the handler says so.
type Config[T any] struct {
	// MaxSize is the most items in a batch. Zero means 100.
	MaxSize int

	// MaxWait is how long an item waits for company. Zero means not at all.
	MaxWait time.Duration

	// MaxBytes is the largest sum of SizeOf in a batch. Zero means no limit.
	MaxBytes int

	// SizeOf measures an item for MaxBytes and MaxQueuedBytes. It runs once
	// for each item, on the goroutine that adds it.
	SizeOf func(T) int

	// MaxQueued is the most items waiting, not counting batches under way.
	// Zero means 10000, or four full batches if that is more and finite.
	MaxQueued int

	// MaxQueuedBytes is the largest sum of SizeOf waiting. Zero means 256 MiB
	// where SizeOf is set.
	MaxQueuedBytes int

	// Overflow says what happens at those limits. The default is Block.
	Overflow Overflow

	// MaxInFlight is the most batches under way. Zero means 1, which keeps
	// the items in order.
	MaxInFlight int

	// Timeout cancels the context of an attempt.
	//
	// Under Keep, zero means one minute. Each time that runs out it doubles, and
	// it falls back when attempts are quick again, so a slow handler still
	// finishes. Under the other policies a timeout could give items up, so zero
	// means none. Either way an attempt that outlasts the minute, or what it has
	// grown to, is reported with ErrSlow. See also NoTimeout.
	Timeout time.Duration

	// Retry describes one round of attempts at a batch.
	Retry backoff.Policy

	// FailurePolicy says what follows a failed round. A Buffer's default is
	// Keep, but it must be set if Retry.Attempts is.
	FailurePolicy FailurePolicy

	// OnError is told of each failure that no Flush or Close is waiting to
	// hear of, and of slow attempts (ErrSlow). If it is nil, these are logged.
	OnError func(ctx context.Context, err error)

	// OnDrop takes over the items that are given up, shed or left at Close.
	// The reason is ErrFull for shedding, and otherwise an *UndeliveredError.
	//
	// Both callbacks may run on several goroutines at once. Their context is
	// never cancelled, and with it they may add to their own buffer.
	OnDrop func(ctx context.Context, items []T, reason error)

	// Logger gets what no callback or flush does, but never the items. Each kind
	// of message is written at most once in 10 s, on a goroutine of its own, so
	// the log may go through this very buffer. Nil means slog.Default().
	Logger *slog.Logger

	// Observer, if set, gets metrics and traces: see package otelsheaf.
	Observer Observer

	// ReuseBatches recycles the handler's slice, which is then valid only
	// during the call.
	ReuseBatches bool
}

// settingsOf takes from a Config or KeyedConfig all that is not code.
func settingsOf[C any](cfg C) shell.Settings { return fields.Copy[shell.Settings](cfg) }

// hooks returns the code in c.
func (c Config[T]) hooks() shell.Hooks[shell.Unkeyed, T] {
	h := shell.Hooks[shell.Unkeyed, T]{SizeOf: c.SizeOf, Observer: shell.Observing(c.Observer), Partial: findPartial}
	if c.OnError != nil {
		h.OnError = func(ctx context.Context, _ shell.Unkeyed, err error) { c.OnError(ctx, err) }
	}
	if c.OnDrop != nil {
		h.OnDrop = func(ctx context.Context, _ shell.Unkeyed, items []T, lost *engine.Tally) {
			c.OnDrop(ctx, items, dropReason(items, lost))
		}
	}
	return h
}
