package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/riverbatch"
)

type email struct {
	To string `json:"to"`
}

func (email) Kind() string { return "email" }

// An emailWorker is an ordinary River worker: batched inserts ask nothing of it.
type emailWorker struct {
	river.WorkerDefaults[email]
	out *log.Logger
}

func (w *emailWorker) Work(_ context.Context, job *river.Job[email]) error {
	w.out.Printf("  worker: job %d sends to %s", job.ID, job.Args.To)
	return nil
}

// enqueueEmails makes a job for each recipient. A service would instead keep
// one batcher for all its requests, and close it at shutdown.
func enqueueEmails(ctx context.Context, client riverbatch.Client, recipients []string, out *log.Logger) (err error) {
	batcher, err := riverbatch.New(client, riverbatch.Config{})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		err = errors.Join(err, batcher.Close(ctx))
	}()

	handles := make([]sheaf.Result[*rivertype.JobInsertResult], len(recipients))
	for i, to := range recipients {
		if handles[i], err = batcher.Add(ctx, email{To: to}, &river.InsertOpts{MaxAttempts: 5}); err != nil {
			return err
		}
	}
	if err := batcher.Flush(ctx); err != nil { // or they would wait 500 ms for company
		return err
	}
	for i, handle := range handles {
		inserted, err := handle.Wait(ctx)
		if err != nil {
			return err
		}
		out.Printf("  caller: %s is job %d", recipients[i], inserted.Job.ID)
	}
	return nil
}
