package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/integration/testbed"
)

const (
	jobProducers   = 64
	jobBatch       = 100 // riverbatch's default
	jobConnections = 16
)

func init() {
	rivalModules = append(rivalModules, "github.com/riverqueue/river", "github.com/jackc/pgx/v5")
	register(suite{
		name:    "jobs",
		about:   "Items from 64 goroutines to River, on a new Postgres on loopback with fsync on. Times are ns an item.",
		columns: goalColumns,
		rows: []row{{
			name: "insert", items: 10_000,
			contenders: []contender{
				{"sheaf-Add", ours, jobInserts(batchedAdds)},
				{"sheaf-Insert", ours, jobInserts(batchedInserts)},
				{"Client.Insert", library, fewer(jobInserts(singleInserts))},
				{"InsertMany", baseline, jobInserts(insertManyOf(jobBatch))},
			},
			report: goalReport(
				goal{"sheaf-Add", "Client.Insert", 8}, goal{"sheaf-Add", "InsertMany", 0.8},
				goal{"sheaf-Insert", "Client.Insert", 8}, goal{"sheaf-Insert", "InsertMany", 0.8},
			),
		}, {
			name: "add to worked", items: 50_000,
			contenders: []contender{
				{"sheaf-coalesced", ours, jobWork(coalescedAdds)},
				{"job-an-item", library, fewer(jobWork(singleInserts))},
			},
			report: goalReport(goal{"sheaf-coalesced", "job-an-item", 20}),
		}},
	})
}

// A jobItem carries a value from the stock, for the checksum.
type jobItem struct {
	Value int64 `json:"value"`
}

func (jobItem) Kind() string { return "item" }

func jobItemAt(i int) jobItem { return jobItem{int64s.stock[i%stockSize]} }

// A jobSite is a server for one run, so that none inherits another's rows.
type jobSite struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

func onPostgres(cfg *river.Config, run func(context.Context, jobSite) (figures, error)) (figures, error) {
	server, err := testbed.StartPostgres()
	if err != nil {
		return nil, err
	}
	defer server.Close()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	pool, err := pgxpool.New(ctx, fmt.Sprint(server.URL(), "&pool_max_conns=", jobConnections))
	if err != nil {
		return nil, err
	}
	defer pool.Close()

	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	client, err := river.NewClient(driver, cfg)
	if err != nil {
		return nil, err
	}
	site := jobSite{pool, client}
	if err := site.warmUp(ctx); err != nil {
		return nil, err
	}
	return run(ctx, site)
}

// warmUp opens every connection and prepares an insert on it, which would
// otherwise cost most to the contender that uses the most connections.
func (s jobSite) warmUp(ctx context.Context) (err error) {
	for range jobConnections {
		tx, beginErr := s.pool.Begin(ctx)
		if beginErr != nil {
			return beginErr
		}
		defer func() { err = errors.Join(err, tx.Rollback(ctx)) }() // held, so that the next is another
		if _, err := s.client.InsertTx(ctx, tx, jobItem{}, nil); err != nil {
			return err
		}
	}
	return nil
}

// jobInserts times enqueue up to its last commit, and then reads the rows back.
func jobInserts(enqueue enqueuer, middleware ...rivertype.Middleware) runner {
	return func(n int) (figures, error) {
		return onPostgres(&river.Config{Middleware: middleware}, func(ctx context.Context, site jobSite) (figures, error) {
			start, err := enqueue(ctx, site.client, n)
			if err != nil {
				return nil, err
			}
			took := nsEach(start, n)

			rows, err := site.pool.Query(ctx, "SELECT (args ->> 'value')::bigint FROM river_job")
			if err != nil {
				return nil, err
			}
			values, err := pgx.CollectRows(rows, pgx.RowTo[int64])
			if err != nil {
				return nil, err
			}
			stored := tally[int64]{kind: int64s}
			stored.handle(values)
			return figures{nsPerItem: took}, stored.check(n)
		})
	}
}
