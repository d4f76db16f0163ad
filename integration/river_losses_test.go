package integration

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/riverbatch"
)

var badPriority = &river.InsertOpts{Priority: 9}

func TestRiverBatcherReportsAJobGivenUpInTheBackground(t *testing.T) {
	t.Parallel()
	r := plainBatcherRig(t, newPostgresDB(t), riverbatch.Config{MaxSize: 1})
	for n, end := range []func(context.Context) error{r.Flush, r.Close} {
		if _, err := r.Insert(r.ctx, numberedJob{N: -1}, badPriority); err == nil {
			t.Error("Insert took a bad priority")
		}
		r.must(r.Flush(r.ctx)) // Each loss is reported once, and Insert has had that one.

		<-r.add(numberedJob{N: n}, badPriority).Done()
		left := r.undelivered(end(r.ctx))
		if left.Count != 1 || len(left.Items) != 1 || left.Items[0].Args != (numberedJob{N: n}) || !strings.Contains(left.Error(), "priority") {
			t.Errorf("got %v, with %v", left, left.Items)
		}
	}
}

func TestCoalescerReportsItemsGivenUpInTheBackground(t *testing.T) {
	t.Parallel()
	c := newCoalescing[figure, int](t, newPostgresDB(t), riverbatch.CoalescerConfig{Config: riverbatch.Config{MaxSize: 2}, InsertOpts: *badPriority})
	c.fails(c.add(figures(1, 2)...)[1], nil, "priority")
	err := c.Close(c.ctx)
	if left, ok := errors.AsType[*sheaf.UndeliveredError[figure]](err); !ok || len(left.Items) != 2 {
		t.Errorf("Close: %v", err)
	}
}

func TestRiverOnDrop(t *testing.T) {
	t.Parallel()
	db := newPostgresDB(t)
	dropped := make(chan river.InsertManyParams, 1)
	cfg := riverbatch.Config{MaxSize: 1, OnDrop: func(_ context.Context, jobs []river.InsertManyParams, reason error) {
		if left, ok := errors.AsType[*sheaf.UndeliveredError[river.InsertManyParams]](reason); !ok || left.Count != 1 {
			t.Errorf("the reason is %v", reason)
		}
		dropped <- jobs[0]
	}}
	got := func(want river.JobArgs) {
		t.Helper()
		if len(dropped) == 0 {
			t.Fatal("OnDrop got nothing")
		}
		if job := <-dropped; job.Args != want || job.InsertOpts.Priority != badPriority.Priority {
			t.Errorf("OnDrop got %v with %v, want %v", job.Args, job.InsertOpts, want)
		}
	}

	r := plainBatcherRig(t, db, cfg)
	<-r.add(numberedJob{N: 1}, badPriority).Done()
	if left := r.undelivered(r.Close(r.ctx)); left.Count != 1 || len(left.Items) != 0 {
		t.Errorf("Close: %v, with %v", left, left.Items)
	}
	got(numberedJob{N: 1})

	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{Config: cfg, InsertOpts: *badPriority})
	c.add(figure{2})
	if err := c.Close(c.ctx); err == nil {
		t.Error("the coalescer's Close reported nothing")
	}
	got(figure{2})
}
