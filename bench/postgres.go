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

	"github.com/sheaf/sheaf/integration/testbed"
)

const jobConnections = 16

// A jobSite is a server for one run, so that none inherits another's rows.
type jobSite struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
}

func onPostgres(cfg *river.Config, run func(context.Context, jobSite) (float64, error)) (float64, error) {
	server, err := testbed.StartPostgres()
	if err != nil {
		return 0, err
	}
	defer server.Close()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	pool, err := pgxpool.New(ctx, fmt.Sprint(server.URL(), "&pool_max_conns=", jobConnections))
	if err != nil {
		return 0, err
	}
	defer pool.Close()

	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return 0, err
	}
	client, err := river.NewClient(driver, cfg)
	if err != nil {
		return 0, err
	}
	site := jobSite{pool, client}
	if err := site.warmUp(ctx); err != nil {
		return 0, err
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
