package integration_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/riverbatch"
)

type job struct{ N int }

func (job) Kind() string { return "bench" }

// newRiverDatabase returns a pool for a new server with River's tables.
func newRiverDatabase(b *testing.B) *pgxpool.Pool {
	pool, err := pgxpool.New(b.Context(), testbed.NewPostgres(b).URL())
	check(b, err)
	b.Cleanup(pool.Close)
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	check(b, err)
	_, err = migrator.Migrate(b.Context(), rivermigrate.DirectionUp, nil)
	check(b, err)
	return pool
}

// enqueue times b.N jobs until they are committed. The one server serves every
// run of a benchmark, since it is slow to start.
func enqueue[Receipt any](b *testing.B, pool *pgxpool.Pool, client riverbatch.Client, size, producers int,
	put func(*riverbatch.Batcher, context.Context, river.JobArgs, *river.InsertOpts) (Receipt, error),
) {
	ctx := b.Context()
	_, err := pool.Exec(ctx, "TRUNCATE river_job CASCADE")
	check(b, err)
	batcher, err := riverbatch.New(client, riverbatch.Config{MaxSize: size, Retry: promptly})
	check(b, err)
	produce(b, producers, func(i int) error {
		_, err := put(batcher, ctx, job{i}, nil)
		return err
	})
	check(b, batcher.Close(ctx))
	b.StopTimer()

	var jobs int
	check(b, pool.QueryRow(ctx, "SELECT count(*) FROM river_job").Scan(&jobs))
	checkArrived(b, jobs)
}

// newFlakyClient returns a client that fails every other insert before its statement.
func newFlakyClient(b *testing.B, pool *pgxpool.Pool) riverbatch.Client {
	var inserts flake
	fail := func(ctx context.Context, _ []*rivertype.JobInsertParams, insert func(context.Context) ([]*rivertype.JobInsertResult, error)) ([]*rivertype.JobInsertResult, error) {
		if err := inserts.next(); err != nil {
			return nil, &net.OpError{Op: "dial", Err: err}
		}
		return insert(ctx)
	}
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{Middleware: []rivertype.Middleware{river.JobInsertMiddlewareFunc(fail)}})
	check(b, err)
	return client
}

func BenchmarkRiver(b *testing.B) {
	pool := newRiverDatabase(b)
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{})
	check(b, err)
	for _, c := range []struct{ size, producers int }{{7, 3}, {333, 200}} {
		b.Run(fmt.Sprintf("call=Add/size=%d/producers=%d", c.size, c.producers), func(b *testing.B) {
			enqueue(b, pool, client, c.size, c.producers, (*riverbatch.Batcher).Add)
		})
	}
	b.Run("call=Add,flaky/size=333/producers=200", func(b *testing.B) {
		enqueue(b, pool, newFlakyClient(b, pool), 333, 200, (*riverbatch.Batcher).Add)
	})
	b.Run("call=Insert/size=100/producers=64", func(b *testing.B) {
		enqueue(b, pool, client, 100, 64, (*riverbatch.Batcher).Insert)
	})
}
