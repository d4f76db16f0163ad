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
	"github.com/sheaf/sheaf/internal/retry"
)

// Unlimited lifts MaxSize, MaxQueued or MaxQueuedBytes.
const Unlimited = engine.Unlimited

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

	// Timeout cancels the context of an attempt. Zero means never.
	Timeout time.Duration

	// Retry describes one round of attempts at a batch.
	Retry backoff.Policy

	// FailurePolicy says what follows a failed round. A Buffer's default is
	// Keep, but it must be set if Retry.Attempts is.
	FailurePolicy FailurePolicy

	// OnError is told of each failure that no Flush or Close is waiting to
	// hear of. If it is nil, such failures are logged.
	OnError func(ctx context.Context, err error)

	// OnDrop takes over the items that are given up, shed or left at Close.
	// The reason is ErrFull for shedding, and otherwise an *UndeliveredError.
	//
	// Both callbacks may run on several goroutines at once. Their context is
	// never cancelled, and with it they may add to their own buffer.
	OnDrop func(ctx context.Context, items []T, reason error)

	// Logger gets what no callback or flush does, but never the items.
	// Nil means slog.Default().
	Logger *slog.Logger

	// Observer, if set, gets metrics and traces: see package otelsheaf.
	Observer Observer

	// ReuseBatches recycles the handler's slice, which is then valid only
	// during the call.
	ReuseBatches bool
}

const (
	defaultMaxSize        = 100
	defaultMaxQueued      = 10_000
	defaultMaxQueuedBytes = 256 << 20
)

var unlimited = engine.Limit{Items: Unlimited, Bytes: Unlimited}

// resolve checks c and returns the engine's settings for it, as for a buffer
// whose items are stored as S.
func resolve[S, T any](c Config[T]) (engine.Config[S], error) {
	policy, err := retry.Policy(c.Retry).Resolve()
	if err != nil {
		return engine.Config[S]{}, fmt.Errorf("sheaf: Retry.%w", err)
	}
	if err := c.validate(); err != nil {
		return engine.Config[S]{}, err
	}

	batch := engine.Limit{Items: cmp.Or(c.MaxSize, defaultMaxSize), Bytes: cmp.Or(c.MaxBytes, Unlimited)}
	usual := engine.Limit{Items: defaultMaxQueued, Bytes: Unlimited}
	if batch.Items <= Unlimited/4 {
		usual.Items = max(usual.Items, 4*batch.Items)
	}
	if c.SizeOf != nil {
		usual.Bytes = defaultMaxQueuedBytes
	}
	backlog := engine.Limit{Items: cmp.Or(c.MaxQueued, usual.Items), Bytes: cmp.Or(c.MaxQueuedBytes, usual.Bytes)}
	slots := cmp.Or(c.MaxInFlight, 1)
	return engine.Config[S]{
		Batch:     batch,
		Backlog:   backlog,
		Lane:      unlimited,
		MaxWait:   c.MaxWait,
		Runners:   slots,
		LaneSlots: slots,
		Overflow:  engine.Overflow(c.Overflow),
		OnFailure: engine.FailurePolicy(cmp.Or(c.FailurePolicy, Keep)),
		Retry:     policy,
		Reuse:     c.ReuseBatches,
		Spares:    usual.Items/batch.Items + min(slots, 1024) + 2,
		DropHook:  c.OnDrop != nil,
	}, nil
}

func (c Config[T]) validate() error {
	if err := cmp.Or(
		notNegative("MaxSize", c.MaxSize),
		notNegative("MaxWait", c.MaxWait),
		notNegative("MaxBytes", c.MaxBytes),
		notNegative("MaxQueued", c.MaxQueued),
		notNegative("MaxQueuedBytes", c.MaxQueuedBytes),
		notNegative("MaxInFlight", c.MaxInFlight),
		notNegative("Timeout", c.Timeout),
	); err != nil {
		return err
	}
	switch {
	case c.SizeOf == nil && c.MaxBytes != 0:
		return errors.New("sheaf: MaxBytes needs SizeOf")
	case c.SizeOf == nil && c.MaxQueuedBytes != 0 && c.MaxQueuedBytes != Unlimited:
		return errors.New("sheaf: MaxQueuedBytes needs SizeOf")
	case c.Overflow < Block || c.Overflow > DropNewest:
		return fmt.Errorf("sheaf: Overflow is %d, not Block, DropOldest or DropNewest", c.Overflow)
	case c.FailurePolicy < 0 || c.FailurePolicy > Halt:
		return fmt.Errorf("sheaf: FailurePolicy is %d, not Keep, Discard or Halt", c.FailurePolicy)
	case c.FailurePolicy == 0 && c.Retry.Attempts != 0:
		return errors.New("sheaf: Retry.Attempts needs a FailurePolicy to say what follows the last attempt")
	}
	return nil
}

func notNegative[N int | time.Duration](field string, value N) error {
	if value < 0 {
		return fmt.Errorf("sheaf: %s is negative: %v", field, value)
	}
	return nil
}

var errNilHandler = errors.New("sheaf: handler is nil")
