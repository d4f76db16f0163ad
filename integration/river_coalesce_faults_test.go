package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/riverbatch"
)

// A workerProcess is this test binary, run again as a worker.
type workerProcess struct {
	Driver              riverDriver
	Source, Queue, Name string
	Fails               int // the item that it cannot work
}

const workerProcessVariable = "SHEAF_TEST_WORKER"

func (p workerProcess) start(t *testing.T) (kill func()) {
	t.Helper()
	settings, err := json.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	child := exec.Command(os.Args[0], "-test.run=^TestCoalescedAnswersSurviveACrash$")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), workerProcessVariable+"="+string(settings)), t.Output(), t.Output()
	if _, err := child.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	kill = sync.OnceFunc(func() {
		if err := child.Process.Kill(); err != nil {
			t.Error(err)
		}
		_ = child.Wait() // reports only the signal
	})
	t.Cleanup(kill)
	return kill
}

// serve works until the process is killed, or its parent has gone.
func (p workerProcess) serve(t *testing.T) {
	db := riverDB{driver: p.Driver, source: p.Source}
	db.work(t, coalescedWorkers(p.Queue, retryIn(time.Hour), func(_ context.Context, items []figure) ([]string, error) {
		numbers, err := doubled(items, map[int]error{p.Fails: errNotNow})
		answers := make([]string, len(items))
		for i, n := range numbers {
			answers[i] = fmt.Sprintf("%d:%s:%d", n, p.Name, len(items))
		}
		return answers, err
	}))
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		t.Error(err)
	}
}

func TestCoalescedAnswersSurviveACrash(t *testing.T) {
	if settings := os.Getenv(workerProcessVariable); settings != "" {
		var p workerProcess
		if err := json.Unmarshal([]byte(settings), &p); err != nil {
			t.Fatal(err)
		}
		p.serve(t)
		return
	}
	t.Parallel()
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		c := newCoalescing[figure, string](t, db, withAttempts(2))
		handles := c.send(figures(10, 20, 30)...)
		kill := workerProcess{db.driver, db.source, c.queue, "first", 20}.start(t)
		job := c.reaches(c.id(handles[0]), rivertype.JobStateRetryable)
		kill()

		_, err := c.client.JobRetry(c.ctx, job.ID)
		c.must(err)
		workerProcess{db.driver, db.source, c.queue, "second", 0}.start(t)
		// The retried item goes first, so the others are read as the second process left them.
		c.answers(handles[1:2], "[40:second:1]")
		c.answers(handles, "[20:first:3 40:second:1 60:first:3]")
	})
}

func TestCoalescedHandles(t *testing.T) {
	coalescingCases(t, map[string]func(*testing.T, riverDB){
		"after Close":             handlesWorkAfterClose,
		"before the retry":        answersComeBeforeTheRetry,
		"share queries":           handlesShareQueries,
		"the job is cancelled":    handlesEndWithACancelledJob,
		"the job is deleted":      handlesEndWithADeletedJob,
		"the database is down":    handlesOutlastAnOutage,
		"the worker shuts down":   aShutdownFailsNoItem,
		"an insert loses a reply": aLostReplyMakesOneJob,
	})
}

func handlesWorkAfterClose(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{})
	handles := c.add(figures(1, 2)...)
	c.must(c.Close(c.ctx))
	c.work(doubleAll)
	c.answers(handles, "[2 4]")
}

func answersComeBeforeTheRetry(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{})
	handles := c.send(figures(1, 2)...)
	db.work(t, coalescedWorkers(c.queue, retryIn(time.Hour), func(_ context.Context, items []figure) ([]int, error) {
		return doubled(items, map[int]error{1: errNotNow})
	}))
	c.answers(handles[1:], "[4]")
	_, err := c.client.JobCancel(c.ctx, c.id(handles[0]))
	c.must(err)
	c.fails(handles[0], riverbatch.ErrItemFailed, "cancelled: not now")
	c.answers(handles[1:], "[4]")
}

func handlesShareQueries(t *testing.T, db riverDB) {
	const interval = 100 * time.Millisecond
	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{Config: riverbatch.Config{MaxSize: 20}, PollInterval: interval})
	began := time.Now()
	var waiters sync.WaitGroup
	for n := range 1000 {
		h := c.add(figure{n})[0]
		waiters.Go(func() {
			if got, err := h.Wait(c.ctx); got != 2*n || err != nil {
				t.Errorf("item %d: %d, %v", n, got, err)
			}
		})
	}
	c.until("the handles have polled", func() bool { return c.spy.queries.Load() >= 2 })
	c.work(doubleAll)
	waiters.Wait()
	// On a busy machine, a few of the 50 jobs may be old enough to be looked at at once.
	queries, intervals := c.spy.queries.Load(), int64(time.Since(began)/interval)
	t.Logf("1000 handles made %d queries in %d intervals", queries, intervals)
	if queries > intervals+10 {
		t.Error("the queries are not shared")
	}
}

func handlesEndWithACancelledJob(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{})
	h := c.send(figure{1})[0]
	c.whileWaiting(func() { c.fails(h, riverbatch.ErrItemFailed, "cancelled") }, func() {
		_, err := c.client.JobCancel(c.ctx, c.id(h))
		c.must(err)
	})
}

func handlesEndWithADeletedJob(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{})
	kept, deleted := c.send(figure{1}), c.send(figure{2})[0]
	c.whileWaiting(func() { c.fails(deleted, riverbatch.ErrJobGone, fmt.Sprint(c.id(deleted))) }, func() {
		_, err := c.client.JobDelete(c.ctx, c.id(deleted))
		c.must(err)
		c.send(figure{3}) // must not be taken for the deleted job
		c.work(doubleAll)
	})
	c.answers(kept, "[2]")
}

// whileWaiting runs act once wait has made a query.
func (c *coalescing[In, Out]) whileWaiting(wait, act func()) {
	var waiter sync.WaitGroup
	defer waiter.Wait()
	waiter.Go(wait)
	c.until("the handle has polled", func() bool { return c.spy.queries.Load() > 0 })
	act()
}

func handlesOutlastAnOutage(t *testing.T, db riverDB) {
	down := func() { db.exec(t, "ALTER TABLE river_job RENAME TO away") }
	up := func() { db.exec(t, "ALTER TABLE away RENAME TO river_job") }
	seen := db
	if db.driver != viaSQLite {
		var proxy *testbed.Proxy
		seen, proxy = db.proxied(t)
		down = func() { proxy.Inject(func([]byte) testbed.Fault { return testbed.Cut }) }
		up = func() { proxy.Inject(nil) }
	}
	c := newCoalescing[figure, int](t, seen, riverbatch.CoalescerConfig{})
	handles := c.send(figure{1})
	c.whileWaiting(func() {
		if got, err := handles[0].Wait(c.ctx); got != 2 || err != nil {
			t.Errorf("Wait = %d, %v", got, err)
		}
	}, func() {
		down()
		c.until("queries fail", func() bool { return c.spy.failedQueries.Load() >= 3 })
		up()
		c.work(doubleAll)
	})
}

func aShutdownFailsNoItem(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, withAttempts(1))
	handles := c.send(figures(1, 2)...)
	var started atomic.Bool
	worker := c.work(func(ctx context.Context, _ int, _ []figure) ([]int, error) {
		started.Store(true)
		<-ctx.Done()
		return nil, sheaf.Split(ctx.Err())
	})
	c.until("the work starts", started.Load)
	c.must(worker.StopAndCancel(c.ctx))
	c.work(doubleAll)
	c.answers(handles, "[2 4]")
}

func aLostReplyMakesOneJob(t *testing.T, db riverDB) {
	c := newCoalescing[figure, int](t, db, riverbatch.CoalescerConfig{})
	c.spy.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
		err := tx.Commit(ctx)
		db.exec(t, "ALTER TABLE river_job RENAME TO away") // so that the doubt outlasts its attempt
		return errors.Join(err, io.ErrUnexpectedEOF)
	})
	handles := c.add(figures(1, 2)...)
	var flushing sync.WaitGroup
	flushing.Go(func() { _ = c.Flush(c.ctx) }) // may give up before the table is back
	c.until("the insert is retried", func() bool { return c.Stats().Retries > 0 })
	db.exec(t, "ALTER TABLE away RENAME TO river_job")
	flushing.Wait()
	id := c.id(handles[1])
	if jobs := c.jobs(); len(jobs) != 1 || jobs[0].ID != id {
		t.Errorf("there are %d jobs, want only job %d", len(jobs), id)
	}
	c.work(doubleAll)
	c.answers(handles, "[2 4]")
}
