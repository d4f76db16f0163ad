package sheaf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/engine"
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
	// the further ones count too.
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
	// that pauses between attempts holds no slot. Zero means 16.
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

const defaultKeyedInFlight = 16

func (c KeyedConfig[K, T]) resolve() (engine.Config[T], error) {
	settings, err := resolve[T](Config[T]{
		MaxSize: c.MaxSize, MaxWait: c.MaxWait, MaxBytes: c.MaxBytes, SizeOf: c.SizeOf,
		MaxQueued: c.MaxQueued, MaxQueuedBytes: c.MaxQueuedBytes, Overflow: c.Overflow,
		MaxInFlight: cmp.Or(c.MaxInFlight, defaultKeyedInFlight), Timeout: c.Timeout,
		Retry: c.Retry, FailurePolicy: c.FailurePolicy, ReuseBatches: c.ReuseBatches,
	})
	if err != nil {
		return settings, err
	}
	if c.SizeOf == nil && c.MaxQueuedBytesPerKey != 0 && c.MaxQueuedBytesPerKey != Unlimited {
		return settings, errors.New("sheaf: MaxQueuedBytesPerKey needs SizeOf")
	}
	items, itemsErr := keyShare("MaxQueued", c.MaxQueuedPerKey, settings.Backlog.Items, settings.Batch.Items)
	bytes, bytesErr := keyShare("MaxQueuedBytes", c.MaxQueuedBytesPerKey, settings.Backlog.Bytes, c.MaxBytes)
	settings.Keyed, settings.LaneSlots, settings.Lane = true, 1, engine.Limit{Items: items, Bytes: bytes}
	settings.DropHook = c.OnDrop != nil
	return settings, cmp.Or(itemsErr, bytesErr)
}

// keyShare returns how much of the shared limit in the named field one key may use.
func keyShare(field string, asked, shared, batch int) (int, error) {
	switch {
	case asked > shared && asked != Unlimited:
		return 0, fmt.Errorf("sheaf: %sPerKey (%d) is more than %s (%d)", field, asked, field, shared)
	case asked != 0:
		return asked, notNegative(field+"PerKey", asked)
	case shared == Unlimited:
		return Unlimited, nil
	case batch == Unlimited:
		batch = 0
	}
	return max(shared/10, min(batch, shared/2), 1), nil
}

func (c KeyedConfig[K, T]) hooks(handler func(context.Context, K, []T) error) hooks[K, T] {
	h := hooks[K, T]{send: handler, onError: c.OnError, timeout: c.Timeout, logger: c.Logger, observer: c.Observer}
	if c.OnDrop != nil {
		h.onDrop = func(ctx context.Context, n *engine.Notice[K, T]) {
			c.OnDrop(ctx, n.Key, n.Items, dropReason(n, n.Items))
		}
	}
	return h
}
