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
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/fields"
	"github.com/sheaf/sheaf/internal/journal"
)

// Client is the part of a *river.Client that this package uses.
type Client interface {
	InsertMany(ctx context.Context, params []river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
	JobList(ctx context.Context, params *river.JobListParams) (*river.JobListResult, error)
}

var errNilClient = errors.New("riverbatch: the client is nil")

// Config holds the settings of a [Batcher] or a [Coalescer]. The zero Config is
// ready to use.
type Config struct {
	// MaxSize is the most jobs in an insert, or items in a job. Zero means 100.
	MaxSize int

	// MaxWait is how long one waits for company. Zero means 500 ms.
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

	// Logger is where those go. Nil means slog.Default().
	Logger *slog.Logger

	// Observer, if set, gets metrics and traces: see package otelsheaf.
	Observer sheaf.Observer
}

const (
	defaultMaxWait = 500 * time.Millisecond
	defaultTimeout = 30 * time.Second
)

// batching returns the settings for the batcher behind c, which logs to log.
func batching[T any](c Config, log *journal.Journal) sheaf.Config[T] {
	cfg := fields.Copy[sheaf.Config[T]](c)
	cfg.MaxWait, cfg.Timeout = cmp.Or(c.MaxWait, defaultMaxWait), cmp.Or(c.Timeout, defaultTimeout)
	cfg.Retry.Attempts, cfg.FailurePolicy = cmp.Or(c.Retry.Attempts, 5), sheaf.Keep

	// A sheaf.Batcher trusts its callers to read their results. Ours need not.
	log.Name, log.Logger = "riverbatch", c.Logger
	cfg.OnError = func(ctx context.Context, err error) {
		log.Report(ctx, c.OnError, journal.Entry{Level: slog.LevelError, Message: "insert failed", Err: err})
	}
	return cfg
}

// handBack restates the error of a Flush or Close in the caller's item type.
func handBack[Stored, T any](err error, export func(Stored) T) error {
	var left *sheaf.UndeliveredError[Stored]
	if !errors.As(err, &left) {
		return err
	}
	exported := &sheaf.UndeliveredError[T]{Count: left.Count, InDoubt: left.InDoubt, Err: left.Err}
	for _, item := range left.Items {
		exported.Items = append(exported.Items, export(item))
	}
	return exported
}
