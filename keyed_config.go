package sheaf

import (
	"context"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/shell"
)

// KeyedConfig holds the settings of a [Keyed] buffer. A field without a comment
// is as in [Config], and applies to each key's batches.
type KeyedConfig[K comparable, T any] struct {
	MaxSize  int
	MaxWait  time.Duration
	MaxBytes int
	SizeOf   func(T) int

	// MaxQueued and MaxQueuedBytes bound the backlogs of all keys together.
	// When more than MaxInFlight keys are pausing or halted, the batches of
	// the further ones count too. Once the keys that are failing hold half,
	// only their adds wait or shed.
	MaxQueued      int
	MaxQueuedBytes int

	// MaxQueuedPerKey and MaxQueuedBytesPerKey bound the backlog of one key.
	// Zero means a tenth of the shared limit, or a full batch if that is more,
	// but at most half.
	MaxQueuedPerKey      int
	MaxQueuedBytesPerKey int

	// Overflow applies at both kinds of limit. At the shared one, DropOldest
	// sheds the oldest item of any key.
	Overflow Overflow

	// MaxInFlight is the most handlers running at once, across keys. A key
	// that pauses between attempts holds no slot, and keys whose last attempt
	// failed take at most half of the slots, rounded up.
	//
	// Zero means 16, but is no hard limit: an attempt that has run for a second
	// makes room for another key, up to 256 at once.
	MaxInFlight int

	Timeout time.Duration
	Retry   backoff.Policy

	// FailurePolicy applies to each key alone: Halt halts only the key that failed.
	FailurePolicy FailurePolicy

	OnError      func(ctx context.Context, key K, err error)
	OnDrop       func(ctx context.Context, key K, items []T, reason error)
	Logger       *slog.Logger
	Observer     Observer
	ReuseBatches bool
}

// hooks returns the code in c.
func (c KeyedConfig[K, T]) hooks() shell.Hooks[K, T] {
	h := shell.Hooks[K, T]{
		SizeOf: c.SizeOf, OnError: c.OnError, Observer: shell.Observing(c.Observer), Partial: findPartial,
		Blame: func(key K, err error) error { return &KeyError[K]{key, err} },
	}
	if c.OnDrop != nil {
		h.OnDrop = func(ctx context.Context, key K, items []T, lost *engine.Tally) {
			c.OnDrop(ctx, key, items, dropReason(items, lost))
		}
	}
	return h
}
