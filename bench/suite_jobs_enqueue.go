package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf/riverbatch"
)

// An enqueuer returns once the first n items are committed, and says when it began.
type enqueuer func(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error)

// produceJobs shares the items among the producers, up to the first error.
func produceJobs[Receipt any](ctx context.Context, producers, n int, add func(context.Context, jobItem) (Receipt, error)) (time.Time, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	start := inParallel(producers, n, func(from, to int) {
		for i := from; i < to; i++ {
			if _, err := add(ctx, jobItemAt(i)); err != nil {
				fail(err)
				return
			}
		}
	})
	return start, context.Cause(ctx)
}

func withoutOpts[Receipt any](insert func(context.Context, river.JobArgs, *river.InsertOpts) (Receipt, error)) func(context.Context, jobItem) (Receipt, error) {
	return func(ctx context.Context, item jobItem) (Receipt, error) { return insert(ctx, item, nil) }
}

func singleInserts(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	return produceJobs(ctx, jobProducers, n, withoutOpts(client.Insert))
}

func batchedAdds(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	b, err := riverbatch.New(client, riverbatch.Config{})
	if err != nil {
		return time.Time{}, err
	}
	start, err := produceJobs(ctx, jobProducers, n, withoutOpts(b.Add))
	return start, errors.Join(err, b.Close(ctx))
}

func batchedInserts(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	b, err := riverbatch.New(client, riverbatch.Config{})
	if err != nil {
		return time.Time{}, err
	}
	start, err := produceJobs(ctx, jobProducers, n, withoutOpts(b.Insert))
	return start, errors.Join(err, b.Close(ctx))
}

func coalescedAdds(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	c, err := riverbatch.NewCoalescer[jobItem, int64](client, riverbatch.CoalescerConfig{})
	if err != nil {
		return time.Time{}, err
	}
	start, err := produceJobs(ctx, jobProducers, n, c.Add)
	return start, errors.Join(err, c.Close(ctx))
}

// insertManyOf is one goroutine that has all the items in hand.
func insertManyOf(size int) enqueuer {
	return func(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
		start := time.Now()
		params := make([]river.InsertManyParams, 0, size)
		for i := range n {
			params = append(params, river.InsertManyParams{Args: jobItemAt(i)})
			if len(params) == size || i == n-1 {
				if _, err := client.InsertMany(ctx, params); err != nil {
					return start, err
				}
				params = params[:0]
			}
		}
		return start, nil
	}
}
