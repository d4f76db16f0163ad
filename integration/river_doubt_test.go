package integration

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/riverbatch"
)

// once is for Proxy.Inject: the first request that matches meets the fault.
func once(matches func(request []byte) bool, fault testbed.Fault) func([]byte) testbed.Fault {
	var spent atomic.Bool
	return func(request []byte) testbed.Fault {
		if matches(request) && !spent.Swap(true) {
			return fault
		}
		return testbed.Pass
	}
}

// The server is left with an open transaction, which has locked the unique keys.
func TestRiverBatcherGetsPastAConnectionThatDiesUnnoticed(t *testing.T) {
	t.Parallel()
	isInsert := func(request []byte) bool { return bytes.Contains(request, []byte("numbered")) }
	cases := []struct {
		when    string
		driver  riverDriver
		matches func([]byte) bool
		fault   testbed.Fault
	}{
		{"at the commit", viaPgx, isCommit, testbed.Cut},
		{"at the commit", viaDatabaseSQL, isCommit, testbed.Cut},
		{"after the insert", viaPgx, isInsert, testbed.LoseReply},
	}

	// They all wait for the server at the same time.
	var checks []func()
	for _, c := range cases {
		db := newPostgresDB(t)
		proxy := testbed.NewProxy(t, testbed.NewMuffler(t, db.server.Addr()))
		proxy.Inject(once(c.matches, c.fault))
		far := db
		far.driver, far.source = c.driver, testbed.PostgresURL(proxy.Addr(), db.name)
		r := newBatcherRig(t, db, far.client(t, river.Config{}), riverbatch.Config{MaxSize: 2}).within(20 * time.Second)
		handles := append([]insertHandle{r.add(numberedJob{N: 0}, uniqueByArgs)}, r.addNumbers(1, 2, 3)...)
		checks = append(checks, func() {
			t.Logf("%s, %s", c.when, c.driver)
			r.landed(handles, 0, 1, 2, 3)
			if proxy.Faults() != 1 {
				t.Error("no connection was broken")
			}
		})
	}
	for _, check := range checks {
		check()
	}
}

// The commit fails, and its ID goes to another job before the check, as it can after a crash.
func TestRiverBatcherTakesNoOtherJobForItsOwn(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		var cfg river.Config
		if db.driver == viaSQLite {
			cfg.Test.Time = stoppedClock{time.Now()} // as if it all took one millisecond
		}
		other := db.client(t, cfg)
		spied, spy := db.spied()
		spy.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
			rollbackErr := tx.Rollback(ctx)
			if db.driver != viaSQLite {
				db.exec(t, "ALTER SEQUENCE river_job_id_seq RESTART")
			}
			result, err := other.Insert(ctx, numberedJob{N: 7}, nil)
			if err := errors.Join(rollbackErr, err); err != nil || result.Job.ID != 1 {
				t.Errorf("the other job did not get the ID: %v", err)
			}
			return io.ErrUnexpectedEOF
		})
		r := newBatcherRig(t, db, spied.client(t, cfg), riverbatch.Config{})
		r.addNumbers(7)
		r.must(r.Flush(r.ctx))
		r.holds(7, 7)
	})
}

type stoppedClock struct{ now time.Time }

func (c stoppedClock) Now() time.Time       { return c.now }
func (c stoppedClock) NowOrNil() *time.Time { return &c.now }

func TestRiverBatcherRepeatsNoJobThatWasDeletedBesideAnother(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		db, spy := db.spied()
		spy.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
			err := tx.Commit(ctx)
			db.exec(t, "DELETE FROM river_job WHERE id < 3")
			return errors.Join(err, io.ErrUnexpectedEOF)
		})
		r := plainBatcherRig(t, db, riverbatch.Config{})
		r.addNumbers(0, 1, 2)
		r.must(r.Flush(r.ctx))
		r.holds(2)
	})
}

// The commit is still on its way when the check begins.
func TestRiverBatcherWaitsForALateCommit(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		spied, spy := db.spied()
		if db.driver == viaSQLite { // with room for the check, which gets no lock just by beginning
			spied.source = strings.Replace(db.source, "=immediate", "=deferred", 1)
			spied.spareConnections = 1
		} else { // which would hide what commits during the wait
			spied.source += "&default_transaction_isolation=serializable"
		}
		late := make(chan error, 1)
		spy.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
			spy.loseRollback.Store(true)
			time.AfterFunc(200*time.Millisecond, func() { late <- tx.Commit(ctx) })
			return io.ErrUnexpectedEOF
		})
		r := newBatcherRig(t, db, spied.client(t, river.Config{}), riverbatch.Config{MaxSize: 2})
		handles := r.addNumbers(0, 1)
		r.must(<-late)
		r.landed(handles, 0, 1)
	})
}

// A standby may be behind, so what it lacks may have been committed all the same.
func TestRiverBatcherAsksNoStandbyAboutACommit(t *testing.T) {
	t.Parallel()
	server := testbed.NewPostgres(t)
	db, spy := newPostgresDBIn(t, server).spied()
	spy.replaceCommit(func(context.Context, riverdriver.ExecutorTx) error {
		return errors.Join(server.RestartAsStandby(), io.ErrUnexpectedEOF)
	})
	r := plainBatcherRig(t, db, riverbatch.Config{})
	handles := r.addNumbers(0, 1)
	if left := r.undelivered(r.Flush(r.ctx)); left.InDoubt != 2 || !strings.Contains(left.Error(), "during recovery") {
		t.Errorf("Flush: %v, want the check refused", left)
	}
	r.must(server.Exec("SELECT pg_promote()"))
	r.landed(handles, 0, 1)
}
