package integration

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

// refusing returns a client whose hook answers job 1 with err.
func (db riverDB) refusing(t *testing.T, err error) riverClient {
	return db.client(t, withHook(func(_ context.Context, job *rivertype.JobInsertParams) error {
		if job.Args == (numberedJob{N: 1}) {
			return err
		}
		return nil
	}))
}

func TestRiverBatcherInsertReturnsAHooksRefusal(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		refusal := errors.New("invalid")
		r := newBatcherRig(t, db, db.refusing(t, refusal), riverbatch.Config{}).within(5 * time.Second)
		if _, err := r.Insert(r.ctx, numberedJob{N: 1}, nil); !errors.Is(err, refusal) || r.Stats().Retries != 0 {
			t.Fatalf("Insert: %v, after %d retries", err, r.Stats().Retries)
		}
		r.must(r.Close(r.ctx))
	})
}

func TestRiverBatcherInsertWaitsOutAHooksPause(t *testing.T) {
	t.Parallel()
	var paused atomic.Bool
	cfg := withHook(func(context.Context, *rivertype.JobInsertParams) error {
		if paused.Swap(true) {
			return nil
		}
		return backoff.RetryAfter(time.Millisecond, errors.New("not now"))
	})
	db := newSQLiteDB(t)
	r := newBatcherRig(t, db, db.client(t, cfg), riverbatch.Config{})
	_, err := r.Insert(r.ctx, numberedJob{}, nil)
	r.must(err)
}

func TestRiverBatcherKeepsARefusedJobWhoseInsertHasReturned(t *testing.T) {
	t.Parallel()
	ctx, leave := context.WithCancel(t.Context())
	var mended atomic.Bool
	cfg := withHook(func(context.Context, *rivertype.JobInsertParams) error {
		if leave(); !mended.Load() {
			return errors.New("no key to sign with")
		}
		return nil
	})
	db := newSQLiteDB(t)
	r := newBatcherRig(t, db, db.client(t, cfg), riverbatch.Config{})
	if _, err := r.Insert(ctx, numberedJob{N: 0}, nil); !errors.Is(err, sheaf.ErrInDoubt) {
		t.Errorf("Insert: %v", err)
	}
	r.awaitFailure("no key")
	mended.Store(true)
	r.must(r.Close(r.ctx))
	r.holds(0)
}

func TestRiverBatcherInsertReturnsATriggersRefusalInTheEnd(t *testing.T) {
	t.Parallel()
	postgres, sqlite := newPostgresDB(t), newSQLiteDB(t)
	postgres.exec(t, refuseFunction+"CREATE TRIGGER refuse BEFORE INSERT ON river_job EXECUTE FUNCTION refuse()")
	sqlite.exec(t, "CREATE TRIGGER refuse BEFORE INSERT ON river_job BEGIN SELECT raise(ROLLBACK, 'writes are frozen'); END")
	var inserts sync.WaitGroup
	for _, db := range []riverDB{postgres, sqlite} {
		r := plainBatcherRig(t, db, riverbatch.Config{}).within(20 * time.Second)
		inserts.Go(func() {
			began := time.Now()
			_, err := r.Insert(r.ctx, numberedJob{}, nil)
			if waited := time.Since(began); err == nil || !strings.Contains(err.Error(), "frozen") || waited < 10*time.Second {
				t.Errorf("%s: Insert: %v, after %v", db.driver, err, waited)
			}
		})
	}
	inserts.Wait()
}
