package integration

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

// A wrappedJob has middleware, and so a call to River apart from other kinds.
type wrappedJob struct{ numberedJob }

func (wrappedJob) Kind() string { return "wrapped" }

func (wrappedJob) Plugins() []rivertype.Plugin {
	pass := func(ctx context.Context, _ []*rivertype.JobInsertParams, insert func(context.Context) ([]*rivertype.JobInsertResult, error)) ([]*rivertype.JobInsertResult, error) {
		return insert(ctx)
	}
	return []rivertype.Plugin{river.JobInsertMiddlewareFunc(pass)}
}

func withHook(hook river.HookInsertBeginFunc) river.Config {
	return river.Config{Hooks: []rivertype.Hook{hook}}
}

// The hook of a batch's second call needs a lock that the first call took.
func TestRiverBatcherHoldsNoLockAgainstAHook(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		db.source = strings.Replace(db.source, "=immediate", "=deferred", 1)
		other := db.client(t, river.Config{})
		cfg := withHook(func(ctx context.Context, job *rivertype.JobInsertParams) error {
			if job.Kind != "wrapped" {
				return nil
			}
			_, err := other.Insert(ctx, numberedJob{N: 0}, uniqueByArgs)
			return err
		})
		r := newBatcherRig(t, db, db.client(t, cfg), riverbatch.Config{}).within(10 * time.Second)
		r.add(numberedJob{N: 0}, uniqueByArgs)
		r.add(wrappedJob{numberedJob{N: 1}}, nil)
		if err := r.Close(r.ctx); err != nil || r.Stats().Retries != 0 {
			t.Fatalf("Close: %v, after %d retries", err, r.Stats().Retries)
		}
		r.holds(0, 1)
	})
}

func TestRiverBatcherAccountsForABatchThatIsPartlyIn(t *testing.T) {
	t.Parallel()
	db := newSQLiteDB(t)
	cfg := withHook(func(_ context.Context, job *rivertype.JobInsertParams) error {
		switch job.Args {
		case wrappedJob{numberedJob{Note: "bad"}}:
			return backoff.Permanent(errors.New("the hook is sure"))
		case wrappedJob{numberedJob{Note: "down"}}:
			return context.DeadlineExceeded
		}
		return nil
	})
	r := newBatcherRig(t, db, db.client(t, cfg), riverbatch.Config{})
	r.add(wrappedJob{numberedJob{Note: "bad"}}, nil)
	r.add(wrappedJob{numberedJob{N: 1}}, nil)
	r.addNumbers(0)
	if left := r.undelivered(r.Flush(r.ctx)); left.Count != 1 {
		t.Errorf("Flush: %v, want only the bad job lost", left)
	}
	r.add(wrappedJob{numberedJob{Note: "down"}}, nil)
	r.addNumbers(2)
	if left := r.undelivered(r.Flush(r.ctx)); left.Count != 1 || left.InDoubt != 0 {
		t.Errorf("Flush: %v, want one job left, and not in doubt", left)
	}
	r.holds(0, 1, 2)
}

// The second of three commits loses its reply, and the first check fails.
func TestRiverBatcherSettlesACommitInTheMiddleOfABatch(t *testing.T) {
	t.Parallel()
	db, spy := newSQLiteDB(t).spied()
	spy.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
		spy.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
			err := tx.Commit(ctx)
			db.exec(t, "ALTER TABLE river_job RENAME TO hidden")
			return errors.Join(err, io.ErrUnexpectedEOF)
		})
		return tx.Commit(ctx)
	})
	r := plainBatcherRig(t, db, riverbatch.Config{})
	r.add(numberedJob{0, "first"}, uniqueByArgs)
	duplicate := r.add(numberedJob{0, "second"}, uniqueByArgs)
	r.add(wrappedJob{numberedJob{N: 1}}, nil)
	if left := r.undelivered(r.Flush(r.ctx)); left.Count != 2 || left.InDoubt != 2 {
		t.Errorf("Flush: %v, want two jobs in doubt", left)
	}
	db.exec(t, "ALTER TABLE hidden RENAME TO river_job")
	if !r.result(duplicate).UniqueSkippedAsDuplicate {
		t.Error("the duplicate was inserted")
	}
	r.must(r.Close(r.ctx))
	r.holds(0, 1)
}
