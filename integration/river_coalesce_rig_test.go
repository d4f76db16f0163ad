package integration

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/riverbatch"
)

type figure struct{ N int }

func (figure) Kind() string { return "figure" }

func figures(ns ...int) (items []figure) {
	for _, n := range ns {
		items = append(items, figure{n})
	}
	return items
}

// doubled answers each item, but fails those whose value is a key of errs.
func doubled(items []figure, errs map[int]error) ([]int, error) {
	answers, partial := make([]int, len(items)), &sheaf.PartialError{Errs: map[int]error{}}
	for i, item := range items {
		answers[i], partial.Errs[i] = 2*item.N, errs[item.N]
	}
	return answers, partial
}

func doubleAll(_ context.Context, _ int, items []figure) ([]int, error) { return doubled(items, nil) }

var errNotNow = errors.New("not now")

type retryIn time.Duration

func (d retryIn) NextRetry(*rivertype.JobRow) time.Time { return time.Now().Add(time.Duration(d)) }

// A coalescing is a coalescer with a queue of its own, so tests can share a database.
type coalescing[In river.JobArgs, Out any] struct {
	*riverbatch.Coalescer[In, Out]
	t      *testing.T
	ctx    context.Context
	db     riverDB
	client riverClient
	spy    *spy
	queue  string

	mu   sync.Mutex
	runs [][]In
}

func newCoalescing[In river.JobArgs, Out any](t *testing.T, db riverDB, cfg riverbatch.CoalescerConfig) *coalescing[In, Out] {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(stop)
	c := &coalescing[In, Out]{t: t, ctx: ctx, db: db, queue: strings.ToLower(rand.Text())}
	db, c.spy = db.spied()
	c.client = db.client(t, river.Config{})
	cfg.InsertOpts.Queue, cfg.MaxWait, cfg.Logger = c.queue, time.Hour, slog.New(slog.DiscardHandler)
	cfg.PollInterval = max(cfg.PollInterval, 20*time.Millisecond)
	var err error
	c.Coalescer, err = riverbatch.NewCoalescer[In, Out](c.client, cfg)
	c.must(err)
	return c
}

func (c *coalescing[In, Out]) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func coalescedWorkers[In river.JobArgs, Out any](queue string, retry retryIn, work func(context.Context, []In) ([]Out, error)) river.Config {
	workers := river.NewWorkers()
	river.AddWorker(workers, riverbatch.NewWorker(work))
	return river.Config{Workers: workers, RetryPolicy: retry, Queues: map[string]river.QueueConfig{queue: {MaxWorkers: 10}}}
}

// work starts a worker that retries at once. The calls of f are numbered from 1.
func (c *coalescing[In, Out]) work(f func(ctx context.Context, run int, items []In) ([]Out, error)) riverClient {
	return c.db.work(c.t, coalescedWorkers(c.queue, retryIn(time.Millisecond), func(ctx context.Context, items []In) ([]Out, error) {
		c.mu.Lock()
		c.runs = append(c.runs, slices.Clone(items))
		run := len(c.runs)
		c.mu.Unlock()
		return f(ctx, run, items)
	}))
}

func (c *coalescing[In, Out]) ran(want string) {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := fmt.Sprint(c.runs); got != want {
		c.t.Errorf("the worker got %s, want %s", got, want)
	}
}

func (c *coalescing[In, Out]) add(items ...In) (handles []riverbatch.Handle[Out]) {
	c.t.Helper()
	for _, item := range items {
		h, err := c.Add(c.ctx, item)
		c.must(err)
		handles = append(handles, h)
	}
	return handles
}

func (c *coalescing[In, Out]) send(items ...In) []riverbatch.Handle[Out] {
	c.t.Helper()
	handles := c.add(items...)
	c.must(c.Flush(c.ctx))
	return handles
}

func (c *coalescing[In, Out]) answer(h riverbatch.Handle[Out]) Out {
	c.t.Helper()
	out, err := h.Wait(c.ctx)
	c.must(err)
	return out
}

func (c *coalescing[In, Out]) answers(handles []riverbatch.Handle[Out], want string) {
	c.t.Helper()
	var got []Out
	for _, h := range handles {
		got = append(got, c.answer(h))
	}
	if fmt.Sprint(got) != want {
		c.t.Errorf("the answers are %v, want %s", got, want)
	}
}

// fails checks that h ends with an error that matches target, unless that is nil.
func (c *coalescing[In, Out]) fails(h riverbatch.Handle[Out], target error, mention string) {
	c.t.Helper()
	out, err := h.Wait(c.ctx)
	if err == nil || (target != nil && !errors.Is(err, target)) || !strings.Contains(err.Error(), mention) {
		c.t.Errorf("Wait = %v, %v; want %v with %q", out, err, target, mention)
	}
}

func (c *coalescing[In, Out]) id(h riverbatch.Handle[Out]) int64 {
	c.t.Helper()
	id, _, err := h.Job(c.ctx)
	c.must(err)
	return id
}

func (c *coalescing[In, Out]) jobs() []*rivertype.JobRow {
	c.t.Helper()
	found, err := c.client.JobList(c.ctx, river.NewJobListParams().Queues(c.queue))
	c.must(err)
	return found.Jobs
}

func (c *coalescing[In, Out]) until(what string, holds func() bool) {
	c.t.Helper()
	for !holds() {
		if c.ctx.Err() != nil {
			c.t.Fatal("gave up waiting until " + what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// reaches waits for a job to be in a state.
func (c *coalescing[In, Out]) reaches(id int64, state rivertype.JobState) (job *rivertype.JobRow) {
	c.t.Helper()
	c.until("the job is "+string(state), func() bool {
		var err error
		job, err = c.client.JobGet(c.ctx, id)
		c.must(err)
		return job.State == state
	})
	return job
}

func withAttempts(n int) riverbatch.CoalescerConfig {
	return riverbatch.CoalescerConfig{InsertOpts: river.InsertOpts{MaxAttempts: n}}
}

// coalescingCases runs each case on both databases.
func coalescingCases(t *testing.T, cases map[string]func(*testing.T, riverDB)) {
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) { test(t, db) })
		}
	})
}
