package integration_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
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

// BenchmarkRiverUnique has three processes add the same 100 unique jobs, each in
// an order of its own. An operation is all 300 adds.
func BenchmarkRiverUnique(b *testing.B) {
	const processes, shared = 3, 100
	pool := newRiverDatabase(b)
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{})
	check(b, err)
	opts := &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}

	single := func(ctx context.Context, jobs []job) error {
		for _, args := range jobs {
			if _, err := client.Insert(ctx, args, opts); err != nil {
				return err
			}
		}
		return nil
	}
	batched := func(ctx context.Context, jobs []job) error {
		batcher, err := riverbatch.New(client, riverbatch.Config{})
		if err != nil {
			return err
		}
		for _, args := range jobs {
			if _, err := batcher.Add(ctx, args, opts); err != nil {
				return err
			}
		}
		return batcher.Close(ctx)
	}
	run := func(b *testing.B, insert func(context.Context, []job) error) {
		_, err := pool.Exec(b.Context(), "TRUNCATE river_job CASCADE")
		check(b, err)
		for first := 0; b.Loop(); first += shared {
			var adding sync.WaitGroup
			for range processes {
				var jobs []job
				for _, n := range rand.Perm(shared) {
					jobs = append(jobs, job{first + n})
				}
				adding.Go(func() {
					if err := insert(b.Context(), jobs); err != nil {
						b.Error(err)
					}
				})
			}
			adding.Wait()
		}
	}
	b.Run("call=Add", func(b *testing.B) { run(b, batched) })
	b.Run("call=Client.Insert", func(b *testing.B) { run(b, single) })
}
