// Jobs enqueues River jobs in both of riverbatch's ways, and works them.
// Emails are jobs of their own that share an insert. Cities share one job,
// which is retried with only the city that failed.
//
//	go run -C examples/jobs .
//
// The database is a temporary SQLite file. On Postgres only open changes.
package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite"
)

func main() {
	dir, err := os.MkdirTemp("", "sheaf-jobs")
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), filepath.Join(dir, "jobs.db"), log.New(os.Stdout, "", 0))
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, out *log.Logger) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()

	workers := river.NewWorkers()
	river.AddWorker(workers, &emailWorker{out: out})
	river.AddWorker(workers, newGeocodeWorker(out))
	client, db, err := open(ctx, path, workers)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := client.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Stop(ctx)) }()

	// Only so that the program knows when the emails are out.
	completed, unsubscribe := client.Subscribe(river.EventKindJobCompleted)
	defer unsubscribe()

	out.Println("Many jobs in one insert")
	recipients := []string{"sales@example.com", "support@example.com", "billing@example.com"}
	if err := enqueueEmails(ctx, client, recipients, out); err != nil {
		return err
	}
	for range recipients {
		select {
		case <-completed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	out.Println("\nMany items in one job")
	return geocodeAll(ctx, client, []string{"Lisbon", "Nairobi", "Osaka"}, out)
}

// open returns a River client on the SQLite file at path.
func open(ctx context.Context, path string, workers *river.Workers) (*river.Client[*sql.Tx], *sql.DB, error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return nil, nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer, and would tell others that it is busy.
	driver := riversqlite.New(db)

	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	client, err := river.NewClient(driver, &river.Config{
		Workers:           workers,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10}},
		FetchPollInterval: 100 * time.Millisecond,
	})
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return client, db, nil
}
