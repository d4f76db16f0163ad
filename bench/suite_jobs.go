package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf/riverbatch"
)

const (
	jobProducers = 64
	jobBatch     = 100 // riverbatch's default
)

func jobsSuite() suite {
	return suite{
		name: "jobs",
		about: "Items from 64 goroutines to River, on a new Postgres on loopback with fsync on. " +
			"sheaf is `Batcher.Add` in the first row, and a `Coalescer` in the second.",
		rows: []row{{"insert", []contender{
			{"sheaf", 10_000, jobInserts(batchedAdds)},
			{"sheaf-Insert", 10_000, jobInserts(batchedInserts)},
			{"Client.Insert", 2000, jobInserts(singleInserts)},
			{"InsertMany", 10_000, jobInserts(insertMany)},
		}}, {"add to worked", []contender{
			{"sheaf", 50_000, jobWork(coalescedAdds)},
			{"Client.Insert", 2000, jobWork(singleInserts)},
		}}},
	}
}

// A jobItem carries a value from the stock, for the checksum.
type jobItem struct {
	Value int64 `json:"value"`
}

func (jobItem) Kind() string { return "item" }

func jobItemAt(i int) jobItem { return jobItem{int64s.stock[i%stockSize]} }

// An enqueuer returns once the first n items are committed, and says when it began.
type enqueuer func(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error)

// jobInserts times enqueue up to its last commit, and then reads the rows back.
func jobInserts(enqueue enqueuer) runner {
	return func(n int) (float64, error) {
		return onPostgres(&river.Config{}, func(ctx context.Context, site jobSite) (float64, error) {
			start, err := enqueue(ctx, site.client, n)
			if err != nil {
				return 0, err
			}
			took := nsEach(start, n)

			rows, err := site.pool.Query(ctx, "SELECT (args ->> 'value')::bigint FROM river_job")
			if err != nil {
				return 0, err
			}
			values, err := pgx.CollectRows(rows, pgx.RowTo[int64])
			stored := tally[int64]{kind: int64s}
			stored.handle(values)
			return took, errors.Join(err, stored.check(n))
		})
	}
}

// produceJobs shares the items among the producers.
func produceJobs[Receipt any](ctx context.Context, n int, insert func(context.Context, river.JobArgs, *river.InsertOpts) (Receipt, error)) (time.Time, error) {
	return eachInParallel(jobProducers, n, func(i int) error {
		_, err := insert(ctx, jobItemAt(i), nil)
		return err
	})
}

func singleInserts(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	return produceJobs(ctx, n, client.Insert)
}

func batchedAdds(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	b, err := riverbatch.New(client, riverbatch.Config{})
	must(err)
	start, err := produceJobs(ctx, n, b.Add)
	return start, errors.Join(err, b.Close(ctx))
}

func batchedInserts(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	b, err := riverbatch.New(client, riverbatch.Config{})
	must(err)
	start, err := produceJobs(ctx, n, b.Insert)
	return start, errors.Join(err, b.Close(ctx))
}

func coalescedAdds(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	c, err := riverbatch.NewCoalescer[jobItem, int64](client, riverbatch.CoalescerConfig{})
	must(err)
	start, err := eachInParallel(jobProducers, n, func(i int) error {
		_, err := c.Add(ctx, jobItemAt(i))
		return err
	})
	return start, errors.Join(err, c.Close(ctx))
}

// insertMany is one goroutine that has all the items in hand.
func insertMany(ctx context.Context, client *river.Client[pgx.Tx], n int) (time.Time, error) {
	params := make([]river.InsertManyParams, jobBatch)
	return eachInParallel(1, n/jobBatch, func(batch int) error {
		for i := range params {
			params[i].Args = jobItemAt(batch*jobBatch + i)
		}
		_, err := client.InsertMany(ctx, params)
		return err
	})
}
