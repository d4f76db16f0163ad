package integration

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

// A numberedJob is known by N. If it is unique by its arguments, N alone counts.
type numberedJob struct {
	N    int `river:"unique"`
	Note string
}

func (numberedJob) Kind() string { return "numbered" }

func numberOf(t *testing.T, encodedArgs []byte) int {
	var args numberedJob
	if err := json.Unmarshal(encodedArgs, &args); err != nil {
		t.Error(err)
	}
	return args.N
}

var uniqueByArgs = &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}

type insertHandle = sheaf.Result[*rivertype.JobInsertResult]

// A batcherRig is a batcher that, unless told otherwise, waits an hour for
// company and retries quickly.
type batcherRig struct {
	*riverbatch.Batcher
	t        *testing.T
	ctx      context.Context
	db       riverDB
	reported chan error // the first failure that OnError hears of
}

func newBatcherRig(t *testing.T, db riverDB, client riverbatch.Client, cfg riverbatch.Config) batcherRig {
	t.Helper()
	ctx, stop := context.WithTimeout(context.Background(), 4*time.Minute)
	r := batcherRig{t: t, ctx: ctx, db: db, reported: make(chan error, 1)}
	if cfg.MaxWait == 0 {
		cfg.MaxWait = time.Hour
	}
	cfg.Retry = backoff.Policy{Initial: time.Millisecond, Max: 20 * time.Millisecond}
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.OnError = func(_ context.Context, err error) {
		select {
		case r.reported <- err:
		default:
		}
	}
	var err error
	if r.Batcher, err = riverbatch.New(client, cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		_ = r.Close(ctx) // the tests that care have closed it themselves
	})
	return r
}

func (r batcherRig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r batcherRig) add(args river.JobArgs, opts *river.InsertOpts) insertHandle {
	r.t.Helper()
	handle, err := r.Add(r.ctx, args, opts)
	r.must(err)
	return handle
}

func (r batcherRig) addNumbers(numbers ...int) (handles []insertHandle) {
	r.t.Helper()
	for _, n := range numbers {
		handles = append(handles, r.add(numberedJob{N: n}, nil))
	}
	return handles
}

func (r batcherRig) result(handle insertHandle) *rivertype.JobInsertResult {
	r.t.Helper()
	result, err := handle.Wait(r.ctx)
	r.must(err)
	return result
}

// awaitFailure returns once OnError has heard of a failure with the given cause.
func (r batcherRig) awaitFailure(cause string) {
	r.t.Helper()
	select {
	case err := <-r.reported:
		if !strings.Contains(err.Error(), cause) {
			r.t.Errorf("OnError heard %v, want a mention of %q", err, cause)
		}
	case <-r.ctx.Done():
		r.t.Fatal("OnError heard nothing")
	}
}

// within returns the rig with a nearer deadline, for tests that would otherwise hang.
func (r batcherRig) within(limit time.Duration) batcherRig {
	ctx, stop := context.WithTimeout(r.ctx, limit)
	r.t.Cleanup(stop)
	r.ctx = ctx
	return r
}

// holds checks that the table has each of the numbers once, in any order.
func (r batcherRig) holds(want ...int) {
	r.t.Helper()
	_, numbers := r.stored()
	slices.Sort(numbers)
	if !slices.Equal(numbers, want) {
		r.t.Fatalf("the table has %d jobs, want %d: %v", len(numbers), len(want), numbers)
	}
}

// undelivered returns the details of an error of Flush or Close.
func (r batcherRig) undelivered(err error) *sheaf.UndeliveredError[river.InsertManyParams] {
	r.t.Helper()
	left, ok := errors.AsType[*sheaf.UndeliveredError[river.InsertManyParams]](err)
	if !ok {
		r.t.Fatalf("got %v, want an UndeliveredError", err)
	}
	return left
}

// stored returns the ID and number of every job, in order of ID.
func (r batcherRig) stored() (ids []int64, numbers []int) {
	r.t.Helper()
	pool := r.db.open(r.t)
	defer pool.Close()
	rows, err := pool.QueryContext(r.ctx, "SELECT id, CAST(args ->> 'N' AS integer) FROM river_job ORDER BY id")
	r.must(err)
	defer rows.Close()
	for i := 0; rows.Next(); i++ {
		ids, numbers = append(ids, 0), append(numbers, 0)
		r.must(rows.Scan(&ids[i], &numbers[i]))
	}
	r.must(rows.Err())
	return ids, numbers
}

// landed checks that the handles lead to new jobs with these numbers, and that
// the table holds just those, in this order.
func (r batcherRig) landed(handles []insertHandle, want ...int) {
	r.t.Helper()
	var got []int64
	for i, handle := range handles {
		result := r.result(handle)
		if got = append(got, result.Job.ID); result.UniqueSkippedAsDuplicate || numberOf(r.t, result.Job.EncodedArgs) != want[i] {
			r.t.Fatalf("job %d: got %s, duplicate: %t", want[i], result.Job.EncodedArgs, result.UniqueSkippedAsDuplicate)
		}
	}
	if ids, numbers := r.stored(); !slices.Equal(numbers, want) || !slices.Equal(got, ids) {
		r.t.Fatalf("the table has jobs %v with IDs %v; want %v with IDs %v", numbers, ids, want, got)
	}
}

// mixedUniques sends a batch with a duplicate of an old job and a pair of equal
// ones. It calls before once the old job is in.
func (r batcherRig) mixedUniques(before func()) {
	r.t.Helper()
	old, err := r.Insert(r.ctx, numberedJob{N: 1}, uniqueByArgs)
	r.must(err)
	before()
	handles := []insertHandle{
		r.add(numberedJob{N: 1}, uniqueByArgs), r.add(numberedJob{N: 2}, nil),
		r.add(numberedJob{N: 3}, uniqueByArgs), r.add(numberedJob{N: 3}, uniqueByArgs), r.add(numberedJob{N: 4}, nil),
	}
	r.must(r.Flush(r.ctx))
	ids, numbers := r.stored()
	if !slices.Equal(numbers, []int{1, 2, 3, 4}) {
		r.t.Fatalf("the table has jobs %v", numbers)
	}
	for i, want := range []struct {
		id        int64
		duplicate bool
	}{{old.Job.ID, true}, {ids[1], false}, {ids[2], false}, {ids[2], true}, {ids[3], false}} {
		if got := r.result(handles[i]); got.Job.ID != want.id || got.UniqueSkippedAsDuplicate != want.duplicate {
			r.t.Errorf("answer %d: got ID %d, duplicate: %t; want %+v", i, got.Job.ID, got.UniqueSkippedAsDuplicate, want)
		}
	}
}

func numbersBelow(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
