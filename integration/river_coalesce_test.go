package integration

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

// An outcome describes what becomes of the items 10, 20 and 30, given two attempts.
type outcome struct {
	work     func(run int, items []figure) ([]int, error)
	runs     string
	failures map[int]string // by index, a part of the error; the others are doubled
	state    rivertype.JobState
	errors   int // recorded in the job
}

// failing fails the items in errs[0] on the first run, and so on.
func failing(errs ...map[int]error) func(int, []figure) ([]int, error) {
	return func(run int, items []figure) ([]int, error) {
		if run > len(errs) {
			return doubled(items, nil)
		}
		return doubled(items, errs[run-1])
	}
}

// atFirst fails the whole of the first run.
func atFirst(fault func() error) func(int, []figure) ([]int, error) {
	return func(run int, items []figure) ([]int, error) {
		if run == 1 {
			return nil, fault()
		}
		return doubled(items, nil)
	}
}

func allThree(mention string) map[int]string {
	return map[int]string{0: mention, 1: mention, 2: mention}
}

func (o outcome) check(t *testing.T, db riverDB) {
	cfg := withAttempts(2)
	cfg.MaxSize = 3
	c := newCoalescing[figure, int](t, db, cfg)
	items := figures(10, 20, 30)
	handles := c.add(items...)
	id := c.id(handles[0])
	c.work(func(_ context.Context, run int, items []figure) ([]int, error) { return o.work(run, items) })
	job := c.reaches(id, o.state)
	for i, h := range handles {
		if job, index, err := h.Job(c.ctx); job != id || index != i || err != nil {
			t.Errorf("item %d is at index %d of job %d, %v", i, index, job, err)
		}
		if mention, fails := o.failures[i]; fails {
			c.fails(h, riverbatch.ErrItemFailed, mention)
			if last := job.Errors[len(job.Errors)-1].Error; len(o.failures) == len(items) && !strings.Contains(last, mention) {
				t.Errorf("the job's error is %q", last)
			}
		} else if got := c.answer(h); got != 2*items[i].N {
			t.Errorf("item %d has the answer %d", i, got)
		}
	}
	c.ran(o.runs)
	if jobs := len(c.jobs()); jobs != 1 || len(job.Errors) != o.errors || job.Kind != "figure_batch" {
		t.Errorf("%d jobs of kind %s, with the errors %v", jobs, job.Kind, job.Errors)
	}
}

func TestCoalescedOutcomes(t *testing.T) {
	const (
		all       = "[{10} {20} {30}]"
		completed = rivertype.JobStateCompleted
		cancelled = rivertype.JobStateCancelled
		discarded = rivertype.JobStateDiscarded
	)
	type errs = map[int]error
	snooze, refusal := river.JobSnooze(time.Millisecond), errors.New("refused")
	coalescingCases(t, map[string]func(*testing.T, riverDB){
		"all succeed": outcome{work: failing(), runs: "[" + all + "]", state: completed}.check,
		"one fails once": outcome{
			work: failing(errs{10: errNotNow}), runs: "[" + all + " [{10}]]", state: completed, errors: 1,
		}.check,
		"attempts run out": outcome{
			work: failing(errs{20: errNotNow, 30: errNotNow}, errs{30: errors.New("still not")}),
			runs: "[" + all + " [{20} {30}]]", failures: map[int]string{2: "discarded: still not"}, state: discarded, errors: 2,
		}.check,
		"permanent": outcome{
			work: failing(errs{10: backoff.Permanent(refusal), 30: errNotNow}),
			runs: "[" + all + " [{30}]]", failures: map[int]string{0: "refused"}, state: cancelled, errors: 2,
		}.check,
		"split": outcome{
			work: func(_ int, items []figure) ([]int, error) {
				if items[len(items)-1].N == 30 {
					return nil, sheaf.Split(backoff.Permanent(refusal))
				}
				return doubled(items, nil)
			},
			runs: "[" + all + " [{10}] [{20} {30}] [{20}] [{30}]]", failures: map[int]string{2: "refused"}, state: cancelled, errors: 1,
		}.check,
		"split with no evidence": outcome{
			work: func(run int, items []figure) ([]int, error) {
				if run <= 5 && items[len(items)-1].N == 30 {
					return nil, sheaf.Split(refusal)
				}
				return doubled(items, nil)
			},
			runs: "[" + all + " [{10}] [{20} {30}] [{20}] [{30}] [{30}]]", state: completed, errors: 1,
		}.check,
		"panic": outcome{
			work: atFirst(func() error { panic("oops") }), runs: "[" + all + " " + all + "]", state: completed, errors: 1,
		}.check,
		"panic in the retry": outcome{
			work: func(run int, items []figure) ([]int, error) {
				if run > 1 {
					panic("oops")
				}
				return doubled(items, errs{20: errNotNow})
			},
			runs: "[" + all + " [{20}]]", failures: map[int]string{1: "panic: oops"}, state: discarded, errors: 2,
		}.check,
		"the job snoozes": outcome{
			work: atFirst(func() error { return snooze }), runs: "[" + all + " " + all + "]", state: completed,
		}.check,
		"one snoozes at no cost": outcome{
			work: failing(errs{20: snooze}, errs{20: snooze}), runs: "[" + all + " [{20}] [{20}]]", state: completed,
		}.check,
		"a snooze hides no failure": outcome{
			work: failing(errs{10: snooze, 20: errNotNow}), runs: "[" + all + " [{10} {20}]]", state: completed, errors: 1,
		}.check,
		"the job is cancelled": outcome{
			work: atFirst(func() error { return river.JobCancel(refusal) }),
			runs: "[" + all + "]", failures: allThree("refused"), state: cancelled, errors: 1,
		}.check,
		"one is cancelled": outcome{
			work: failing(errs{10: river.JobCancel(refusal), 20: errNotNow}),
			runs: "[" + all + " [{20}]]", failures: map[int]string{0: "refused"}, state: cancelled, errors: 2,
		}.check,
		"too few answers": outcome{
			work: func(int, []figure) ([]int, error) { return make([]int, 2), nil },
			runs: "[" + all + "]", failures: allThree("2 answers for 3 items"), state: cancelled, errors: 1,
		}.check,
		"too many answers": outcome{
			work: func(int, []figure) ([]int, error) { return make([]int, 4), nil },
			runs: "[" + all + "]", failures: allThree("4 answers for 3 items"), state: cancelled, errors: 1,
		}.check,
	})
}
