package integration

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/riverbatch"
)

// outlasts checks that jobs added during an outage land in order once it ends.
func (r batcherRig) outlasts(cause string, end func()) {
	r.t.Helper()
	handles := r.addNumbers(0, 1, 2, 3, 4)
	r.awaitFailure(cause)
	if left := r.undelivered(r.Flush(r.ctx)); left.Count != 5 || len(left.Items) != 0 {
		r.t.Fatalf("Flush: %v, with %d jobs handed back", left, len(left.Items))
	}
	end()
	r.landed(handles, 0, 1, 2, 3, 4)
}

var smallTimedBatches = riverbatch.Config{MaxSize: 2, MaxWait: 5 * time.Millisecond}

func TestRiverBatcherOutlastsStoppedPostgres(t *testing.T) {
	server := testbed.NewPostgres(t)
	for _, driver := range []riverDriver{viaPgx, viaDatabaseSQL} {
		t.Run(string(driver), func(t *testing.T) {
			db := newPostgresDBIn(t, server)
			db.driver = driver
			r := plainBatcherRig(t, db, smallTimedBatches)
			server.Kill()
			r.outlasts("refused", func() { r.must(server.Restart()) })
		})
	}
}

func TestRiverBatcherOutlastsMissingTable(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		db.exec(t, "ALTER TABLE river_job RENAME TO away")
		plainBatcherRig(t, db, smallTimedBatches).outlasts("river_job", func() {
			db.exec(t, "ALTER TABLE away RENAME TO river_job")
		})
	})
}

func TestRiverBatcherOutlastsLockedSQLite(t *testing.T) {
	// The lock is met at the start of the transaction, or at its first write.
	for _, mode := range []string{"immediate", "deferred"} {
		t.Run(mode, func(t *testing.T) {
			db := newSQLiteDB(t)
			impatient := db
			impatient.source = strings.NewReplacer("timeout(5000)", "timeout(0)", "=immediate", "="+mode).Replace(db.source)
			r := newBatcherRig(t, db, impatient.client(t, river.Config{}), smallTimedBatches)
			lock, err := db.open(t).BeginTx(r.ctx, nil)
			r.must(err)
			r.outlasts("locked", func() { r.must(lock.Rollback()) })
		})
	}
}

func TestRiverBatcherCloseHandsBack(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		db.exec(t, "ALTER TABLE river_job RENAME TO away")
		r := plainBatcherRig(t, db, riverbatch.Config{MaxSize: 2})
		var want []river.InsertManyParams
		var last insertHandle
		for n := range 3 {
			job := river.InsertManyParams{Args: numberedJob{N: n}, InsertOpts: &river.InsertOpts{Priority: n + 1, Metadata: []byte(`{"a":1}`)}}
			want, last = append(want, job), r.add(job.Args, job.InsertOpts)
		}
		ctx, stop := context.WithTimeout(r.ctx, 300*time.Millisecond)
		defer stop()
		if left := r.undelivered(r.Close(ctx)); !reflect.DeepEqual(left.Items, want) {
			t.Errorf("Close handed back %+v, want %+v", left.Items, want)
		}
		if _, err := last.Wait(r.ctx); !errors.Is(err, sheaf.ErrClosed) {
			t.Errorf("the last job's error is %v", err)
		}
	})
}

func isCommit(request []byte) bool { return bytes.HasSuffix(request, []byte("commit\x00")) }

// withLostCommits runs test in each way to lose the reply to the next commit.
func withLostCommits(t *testing.T, test func(r batcherRig, loseNext func())) {
	for name, lost := range map[string]error{"broken": io.ErrUnexpectedEOF, "unexplained": errors.New("no reply")} {
		t.Run("sqlite/"+name, func(t *testing.T) {
			db, spy := newSQLiteDB(t).spied()
			test(plainBatcherRig(t, db, riverbatch.Config{}), func() { spy.loseReply(lost) })
			if spy.nextCommit.Load() != nil {
				t.Error("no reply was lost")
			}
		})
	}
	withFaultyCommits(t, testbed.LoseReply, test)
}

func withFaultyCommits(t *testing.T, fault testbed.Fault, test func(r batcherRig, breakNext func())) {
	for _, driver := range []riverDriver{viaPgx, viaDatabaseSQL} {
		t.Run(string(driver), func(t *testing.T) {
			db := newPostgresDB(t)
			far, proxy := db.proxied(t)
			far.driver = driver
			var armed atomic.Bool
			proxy.Inject(func(request []byte) testbed.Fault {
				if isCommit(request) && armed.Swap(false) {
					return fault
				}
				return testbed.Pass
			})
			test(newBatcherRig(t, db, far.client(t, river.Config{}), riverbatch.Config{}), func() { armed.Store(true) })
			if proxy.Faults() == 0 {
				t.Error("no connection was broken")
			}
		})
	}
}

func landsOnce(r batcherRig, breakNext func()) {
	var handles []insertHandle
	for _, batch := range [][]int{{0, 1, 2}, {3}} {
		breakNext()
		handles = append(handles, r.addNumbers(batch...)...)
		r.must(r.Flush(r.ctx))
	}
	r.landed(handles, 0, 1, 2, 3)
}

func TestRiverBatcherLostCommitReply(t *testing.T) { withLostCommits(t, landsOnce) }

func TestRiverBatcherLostCommitReplyWithUniqueJobs(t *testing.T) {
	withLostCommits(t, batcherRig.mixedUniques)
}

func TestRiverBatcherCommitThatNeverArrives(t *testing.T) {
	withFaultyCommits(t, testbed.Cut, landsOnce)
}

// The connection breaks while the server is still committing, so a look at the
// table finds nothing although the jobs are about to appear.
func TestRiverBatcherCommitStillInProgress(t *testing.T) {
	// The proxy hangs up on the notice. The driver then asks for a cancel, which a
	// commit that is waiting for the disk would not heed either.
	const slowFirstCommit = `
		CREATE SEQUENCE commits;
		CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('commits') = 1 THEN
				RAISE NOTICE 'committing';
				PERFORM pg_sleep(0.5);
			END IF;
			RETURN NULL;
		EXCEPTION WHEN query_canceled THEN
			PERFORM pg_sleep(0.5);
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON river_job
			DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()`
	withFaultyCommits(t, testbed.LoseReply, func(r batcherRig, loseNext func()) {
		r.db.exec(r.t, slowFirstCommit)
		loseNext()
		handles := r.addNumbers(0, 1, 2)
		_ = r.Flush(r.ctx) // may give up before the commit ends
		r.result(handles[2])
		r.db.exec(r.t, "BEGIN; LOCK river_job; COMMIT") // waits for the slow commit
		r.landed(handles, 0, 1, 2)
	})
}

func TestRiverBatcherThroughRestartAndLostCommits(t *testing.T) {
	const total, producers, lostAtLeast = 100_000, 8, 100
	server := testbed.NewPostgres(t)
	db := newPostgresDBIn(t, server)

	runs, worked := make([]atomic.Int32, total), new(atomic.Int64)
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[numberedJob]) error {
		runs[job.Args.N].Add(1)
		worked.Add(1)
		return nil
	}))
	db.work(t, river.Config{Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}}})

	far, proxy := db.proxied(t)
	var commits atomic.Int64
	proxy.Inject(func(request []byte) testbed.Fault {
		if isCommit(request) && commits.Add(1)%8 == 0 {
			return testbed.LoseReply
		}
		return testbed.Pass
	})
	r := newBatcherRig(t, db, far.client(t, river.Config{}), riverbatch.Config{MaxQueued: 1000})
	await := func(what string, done func() bool) {
		for ; !done(); time.Sleep(10 * time.Millisecond) {
			if r.ctx.Err() != nil {
				t.Fatalf("gave up waiting for %s, with %d jobs worked", what, worked.Load())
			}
		}
	}

	handles := make([]insertHandle, total)
	var adding sync.WaitGroup
	for first := range producers {
		adding.Go(func() {
			for n := first; n < total; n += producers {
				var err error
				if handles[n], err = r.Add(r.ctx, numberedJob{N: n}, nil); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	await("a third of the commits", func() bool { return commits.Load() > total/100/3 })
	r.must(server.Restart())
	restarted, commitsBefore := time.Now(), commits.Load()
	adding.Wait()
	r.must(r.Close(r.ctx))
	if proxy.Faults() < lostAtLeast || commits.Load() == commitsBefore {
		t.Fatalf("%d replies were lost, and %d of %d commits came before the restart", proxy.Faults(), commitsBefore, commits.Load())
	}

	ids, numbers := r.stored()
	if len(ids) != total {
		t.Fatalf("the table has %d jobs, want %d", len(ids), total)
	}
	var idle []int64
	for i, n := range numbers {
		if got := r.result(handles[n]); got.Job.ID != ids[i] || got.UniqueSkippedAsDuplicate {
			t.Fatalf("job %d has ID %d, but its handle says %d, duplicate: %t", n, ids[i], got.Job.ID, got.UniqueSkippedAsDuplicate)
		}
		if runs[n].Load() == 0 {
			idle = append(idle, ids[i])
		}
	}

	// The crash can lose the reply to a fetch. River would take an hour to free those jobs.
	_, err := db.pool(t).Exec(r.ctx, "UPDATE river_job SET state = 'available' WHERE state = 'running' AND attempted_at < $1 AND id = ANY($2)", restarted, idle)
	r.must(err)
	await("the workers", func() bool { return worked.Load() >= total })
	for n := range runs {
		if got := runs[n].Load(); got != 1 {
			t.Fatalf("job %d ran %d times", n, got)
		}
	}
	t.Logf("%d replies were lost", proxy.Faults())
}
