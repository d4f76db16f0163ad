// Package riverbatch enqueues River jobs in batches, in two ways.
//
// A [Batcher] puts many jobs into one insert, and each stays a job of its own.
// A [Coalescer] puts many items into one job, which a [Worker] handles as a list
// and answers item by item.
//
// Either way a buffered job is outside the caller's transaction, and in memory
// until it is inserted. It is inserted exactly once, even if the reply to a
// commit is lost.
package riverbatch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/fields"
)

// NoWait is the MaxWait with which nothing waits for company. Batches still form,
// from what arrives during an insert.
const NoWait time.Duration = math.MinInt64

// Config holds the settings of a [Batcher] or a [Coalescer]. The zero Config is
// ready to use.
type Config struct {
	// MaxSize is the most jobs in an insert, or items in a job. Zero means 100.
	MaxSize int

	// MaxWait is how long one waits for company. Zero means 500 ms. See also NoWait.
	MaxWait time.Duration

	// MaxQueued is the most that wait; past it, adds block. Zero means 10000,
	// or four full batches if that is more.
	MaxQueued int

	// Timeout bounds one attempt at an insert. Zero means 30 s.
	Timeout time.Duration

	// Retry describes one round of attempts while the database is down. After
	// it, a Flush returns, and the batch is kept for another round.
	Retry backoff.Policy

	// OnError is told of each failure that no Flush or Close is waiting to
	// hear of. If it is nil, such failures are logged.
	OnError func(ctx context.Context, err error)

	// OnDrop takes over the jobs that are given up or left at Close, which Flush and
	// Close then count but do not hand back. From a Coalescer it gets each item as
	// Args. The reason is a *sheaf.UndeliveredError[river.InsertManyParams].
	OnDrop func(ctx context.Context, jobs []river.InsertManyParams, reason error)

	// Logger gets what no callback or caller does. Nil means slog.Default().
	Logger *slog.Logger

	// Observer, if set, gets metrics and traces: see package otelsheaf.
	Observer sheaf.Observer
}

const (
	defaultMaxWait = 500 * time.Millisecond
	defaultTimeout = 30 * time.Second
)

// batching returns the settings for the batcher behind c.
func batching[T any](c Config, asJob func(T) river.InsertManyParams) sheaf.Config[T] {
	cfg := fields.Copy[sheaf.Config[T]](c)
	cfg.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	cfg.Retry.Attempts = cmp.Or(c.Retry.Attempts, 5)
	cfg.FailurePolicy = sheaf.Keep
	switch c.MaxWait {
	case 0:
		cfg.MaxWait = defaultMaxWait
	case NoWait:
		cfg.MaxWait = 0
	}
	if c.OnDrop != nil {
		cfg.OnDrop = func(ctx context.Context, items []T, reason error) {
			c.OnDrop(ctx, exportAll(items, asJob), handBack(reason, asJob))
		}
	}
	return cfg
}

// handBack restates an error that accounts for items in the caller's item type.
func handBack[Stored, T any](err error, export func(Stored) T) error {
	left, ok := errors.AsType[*sheaf.UndeliveredError[Stored]](err)
	if !ok {
		return err
	}
	return &sheaf.UndeliveredError[T]{Count: left.Count, InDoubt: left.InDoubt, Items: exportAll(left.Items, export), Err: left.Err}
}

func exportAll[Stored, T any](items []Stored, export func(Stored) T) (all []T) {
	for _, item := range items {
		all = append(all, export(item))
	}
	return all
}
