package integration

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

func plainBatcherRig(t *testing.T, db riverDB, cfg riverbatch.Config) batcherRig {
	t.Helper()
	return newBatcherRig(t, db, db.client(t, river.Config{}), cfg)
}

func TestRiverBatcherKeepsEachJobsOptions(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		db, spy := db.spied()
		r := plainBatcherRig(t, db, riverbatch.Config{MaxSize: 2})
		at := time.Now().Add(time.Hour).Truncate(time.Second)
		const metadata = `{"big":9007199254740993,"trace":{"id":"a"}}`
		opts := &river.InsertOpts{Queue: "q0", Priority: 3, MaxAttempts: 7, ScheduledAt: at, Tags: []string{"red"}, Metadata: []byte(metadata)}
		handles := []insertHandle{r.add(numberedJob{N: 0}, opts)}
		opts.Tags[0], opts.Priority = "changed", 1
		clear(opts.Metadata)
		handles = append(handles, r.add(numberedJob{N: 1}, &river.InsertOpts{Queue: "q1", Priority: 2}))
		r.landed(handles, 0, 1)

		first, second := r.result(handles[0]).Job, r.result(handles[1]).Job
		if first.Queue != "q0" || first.Priority != 3 || first.MaxAttempts != 7 || !first.ScheduledAt.Equal(at) || !slices.Equal(first.Tags, []string{"red"}) {
			t.Errorf("the first job is %+v", first)
		}
		if second.Queue != "q1" || second.Priority != 2 || second.MaxAttempts != river.MaxAttemptsDefault || second.State != rivertype.JobStateAvailable {
			t.Errorf("the second job is %+v", second)
		}
		var kept struct {
			Big   int64
			Trace struct{ ID string }
		}
		r.must(json.Unmarshal(first.Metadata, &kept))
		if kept.Big != 9007199254740993 || kept.Trace.ID != "a" {
			t.Errorf("the metadata is %s", first.Metadata)
		}
		if got := spy.transactions.Load(); got != 1 {
			t.Errorf("%d inserts, want 1", got)
		}
	})
}

// River does not promise the order of InsertMany's results, and handles rely on it.
func TestRiverBatcherAnswersInOrder(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		const size = 300
		r := plainBatcherRig(t, db, riverbatch.Config{MaxSize: size})
		for n := 0; n < size; n += 3 {
			r.add(numberedJob{N: n}, uniqueByArgs)
		}
		r.must(r.Flush(r.ctx))
		handles := map[int]insertHandle{}
		for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(size) {
			handles[n] = r.add(numberedJob{N: n}, uniqueByArgs)
		}
		for n, handle := range handles {
			if got := r.result(handle); numberOf(t, got.Job.EncodedArgs) != n || got.UniqueSkippedAsDuplicate != (n%3 == 0) {
				t.Fatalf("job %d: got %s, duplicate: %t", n, got.Job.EncodedArgs, got.UniqueSkippedAsDuplicate)
			}
		}
	})
}

func TestRiverBatcherTriggers(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		timed := plainBatcherRig(t, db, riverbatch.Config{MaxWait: 10 * time.Millisecond})
		handles := timed.addNumbers(0)
		timed.landed(handles, 0)

		r := plainBatcherRig(t, db, riverbatch.Config{})
		handles = append(handles, r.addNumbers(numbersBelow(102)[1:]...)...)
		r.landed(handles[:101], numbersBelow(101)...) // the default size leaves one over
		r.must(r.Close(r.ctx))
		r.landed(handles, numbersBelow(102)...)
		if _, err := r.Add(r.ctx, numberedJob{}, nil); !errors.Is(err, sheaf.ErrClosed) {
			t.Errorf("Add after Close: %v", err)
		}
	})
}

func TestRiverBatcherInsertDoesNotWaitForCompany(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		r := plainBatcherRig(t, db, riverbatch.Config{MaxWait: time.Hour})
		r.addNumbers(0)
		result, err := r.Insert(r.ctx, numberedJob{N: 1}, nil)
		r.must(err)
		if ids, numbers := r.stored(); !slices.Equal(numbers, []int{0, 1}) || ids[1] != result.Job.ID {
			t.Errorf("got ID %d; the table has jobs %v with IDs %v", result.Job.ID, numbers, ids)
		}
	})
}

func TestRiverBatcherMixedUniqueJobs(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		plainBatcherRig(t, db, riverbatch.Config{}).mixedUniques(func() {})
	})
}

type alwaysUniqueJob struct{ numberedJob }

func (alwaysUniqueJob) InsertOpts() river.InsertOpts { return *uniqueByArgs }

func TestRiverBatcherEqualUniqueJobs(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		db, spy := db.spied()
		r := plainBatcherRig(t, db, riverbatch.Config{})
		for n, c := range []struct {
			name    string
			inserts int64
			add     func(n, i int) insertHandle
		}{
			{"by options", 1, func(n, _ int) insertHandle { return r.add(numberedJob{N: n}, uniqueByArgs) }},
			{"by type", 1, func(n, _ int) insertHandle { return r.add(alwaysUniqueJob{numberedJob{N: n}}, nil) }},
			{"by tagged field", 100, func(n, i int) insertHandle { return r.add(numberedJob{n, strconv.Itoa(i)}, uniqueByArgs) }},
		} {
			spy.transactions.Store(0)
			var handles []insertHandle
			for i := range 100 {
				handles = append(handles, c.add(n, i))
			}
			r.must(r.Flush(r.ctx))
			ids, numbers := r.stored()
			if !slices.Equal(numbers, numbersBelow(n+1)) || spy.transactions.Load() != c.inserts {
				t.Fatalf("%s: jobs %v after %d inserts", c.name, numbers, spy.transactions.Load())
			}
			for i, handle := range handles {
				if got := r.result(handle); got.Job.ID != ids[n] || got.UniqueSkippedAsDuplicate != (i > 0) {
					t.Fatalf("%s: answer %d has ID %d, duplicate: %t", c.name, i, got.Job.ID, got.UniqueSkippedAsDuplicate)
				}
			}
		}
	})
}

func TestRiverBatcherKeepsEqualJobsIfUniquenessIsOff(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		client := db.client(t, river.Config{Test: river.TestConfig{DisableUniqueEnforcement: true}})
		r := newBatcherRig(t, db, client, riverbatch.Config{MaxSize: 2})
		r.landed([]insertHandle{r.add(numberedJob{N: 1}, uniqueByArgs), r.add(numberedJob{N: 1}, uniqueByArgs)}, 1, 1)
	})
}

type strangerJob struct{}

func (strangerJob) Kind() string { return "stranger" }

type unencodableJob struct {
	numberedJob
	Channel chan int
}

// The error of a truncatedJob's encoder looks like that of a broken connection.
type truncatedJob struct{ numberedJob }

func (truncatedJob) MarshalJSON() ([]byte, error) { return nil, io.ErrUnexpectedEOF }

func TestRiverBatcherBadJobFailsAlone(t *testing.T) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[numberedJob]) error { return nil }))
	hook := river.HookInsertBeginFunc(func(_ context.Context, params *rivertype.JobInsertParams) error {
		switch params.Args {
		case numberedJob{Note: "refuse"}:
			return errors.New("the hook refuses")
		case numberedJob{Note: "sure"}:
			return backoff.Permanent(errors.New("the hook is sure"))
		case numberedJob{Note: "panic"}:
			panic("the hook panics")
		}
		return nil
	})
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		type badJob struct {
			args river.JobArgs
			opts *river.InsertOpts
		}
		causes := map[string]badJob{
			"not registered":   {strangerJob{}, nil},
			"priority must be": {numberedJob{}, &river.InsertOpts{Priority: 9}},
			"constraint":       {numberedJob{}, &river.InsertOpts{MaxAttempts: -1}},
			"tags should":      {numberedJob{}, &river.InsertOpts{Tags: []string{"a b"}}},
			"the hook is sure": {numberedJob{Note: "sure"}, nil},
			"the hook refuses": {numberedJob{Note: "refuse"}, nil},
			"the hook panics":  {numberedJob{Note: "panic"}, nil},
			"unsupported type": {unencodableJob{}, uniqueByArgs},
			"unexpected EOF":   {truncatedJob{}, nil},
			"nil":              {(*numberedJob)(nil), nil},
		}
		if db.driver == viaSQLite {
			delete(causes, "constraint") // River's SQLite tables have no such check
		} else {
			causes["22P05"] = badJob{numberedJob{Note: "a\x00b"}, nil}
		}
		client := db.client(t, river.Config{Workers: workers, Hooks: []rivertype.Hook{hook}})
		for cause, bad := range causes {
			t.Run(cause, func(t *testing.T) {
				db.exec(t, "DELETE FROM river_job")
				r, numbers := newBatcherRig(t, db, client, riverbatch.Config{MaxSize: 101}), numbersBelow(99)
				handles := r.addNumbers(numbers[:37]...)
				failing := r.add(bad.args, bad.opts)
				handles = append(handles, r.addNumbers(numbers[37:]...)...)
				if left := r.undelivered(r.Flush(r.ctx)); left.Count != 1 || left.InDoubt != 0 {
					t.Fatalf("Flush: %v", left)
				}
				if _, err := failing.Wait(r.ctx); err == nil || !strings.Contains(err.Error(), cause) {
					t.Errorf("the bad job's error is %v", err)
				}
				r.landed(handles, numbers...)

				// With no other job to compare it to, only a certain fault is given up.
				want := int64(2)
				if cause == "the hook refuses" || cause == "the hook panics" {
					want = 1
				}
				r.add(bad.args, bad.opts)
				left := r.undelivered(r.Flush(r.ctx))
				if got := r.Stats().Failed; got != want {
					t.Errorf("%d jobs were given up, want %d: %v", got, want, left)
				}
			})
		}
	})
}

func TestRiverBatcherRefusesMalformedAdds(t *testing.T) {
	r := plainBatcherRig(t, newSQLiteDB(t), riverbatch.Config{})
	if _, err := r.Add(r.ctx, nil, nil); err == nil {
		t.Error("Add accepted nil args")
	}
	for _, metadata := range []string{"[1]", "{"} {
		if _, err := r.Add(r.ctx, numberedJob{}, &river.InsertOpts{Metadata: []byte(metadata)}); err == nil {
			t.Errorf("Add accepted the metadata %s", metadata)
		}
	}
}

func TestRiverBatcherHookAddsAJob(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		var r batcherRig
		added := make(chan insertHandle, 1)
		hook := river.HookInsertBeginFunc(func(ctx context.Context, params *rivertype.JobInsertParams) error {
			if params.Args != (numberedJob{N: 0}) {
				return nil
			}
			if _, err := r.Insert(ctx, numberedJob{N: 3}, nil); !errors.Is(err, sheaf.ErrReentrant) {
				t.Errorf("Insert in a hook: %v", err)
			}
			handle, err := r.Add(ctx, numberedJob{N: 2}, nil)
			added <- handle
			return err
		})
		r = newBatcherRig(t, db, db.client(t, river.Config{Hooks: []rivertype.Hook{hook}}), riverbatch.Config{})
		handles := r.addNumbers(0, 1)
		r.must(r.Flush(r.ctx))
		r.must(r.Close(r.ctx))
		r.landed(append(handles, <-added), 0, 1, 2)
	})
}
