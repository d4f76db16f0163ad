package integration

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/otelsheaf"
	"github.com/sheaf/sheaf/riverbatch"
	"github.com/sheaf/sheaf/stream"
)

func takeAll(context.Context, []string) error { return nil }

func TestOtelBuffer(t *testing.T) {
	onVirtualClock(t, func(ctx context.Context, r *otelRig) {
		outcomes := []error{
			&sheaf.PartialError{Errs: map[int]error{0: errPrivate}}, nil,
			backoff.Permanent(errPrivate),
			errPrivate, errPrivate,
		}
		buf, err := sheaf.New(func(ctx context.Context, _ []string) (err error) {
			r.work(ctx)
			err, outcomes = outcomes[0], outcomes[1:]
			return err
		}, sheaf.Config[string]{
			MaxSize: 3, MaxWait: 2 * time.Second, Retry: twoAttempts, FailurePolicy: sheaf.Discard, Logger: unlogged, Observer: r.observer,
		})
		r.must(err)
		r.expect(readings{"backlog.age": 0, "retried.items": 0, "failed.items permanent": 0})

		r.must(buf.AddAll(ctx, private, private, private, private))
		time.Sleep(time.Second / 2)
		r.expect(readings{"backlog.count queued": 1, "backlog.count sending": 3, "backlog.age": 0.5})
		time.Sleep(time.Minute)
		r.must(buf.AddAll(ctx, private, private))
		time.Sleep(time.Minute)
		r.expect(readings{
			"backlog.count queued": 0, "backlog.count sending": 0, "backlog.age": 0,
			"accepted.items": 6, "delivered.items": 3, "retried.items": 3,
			"failed.items permanent": 1, "failed.items exhausted": 2, "failed.items closed": 0,
			"started.batches size": 1, "started.batches time": 2,
			"batch.size count": 3, "batch.size sum": 6, "batch.wait.duration count": 3, "batch.wait.duration sum": 0 + 3 + 2,
			"attempt.duration sum": 1, "attempt.duration partial sum": 1, "attempt.duration permanent sum": 1, "attempt.duration _OTHER sum": 2,
		})
		r.expectSpans("Error 3 false partial > work", "Unset 1 true > work", "Error 1 false permanent > work",
			"Error 2 false _OTHER > work", "Error 2 true _OTHER > work")
	})
}

func TestOtelBatcher(t *testing.T) {
	onVirtualClock(t, func(ctx context.Context, r *otelRig) {
		batcher, err := sheaf.NewBatcher(func(ctx context.Context, batch []string) ([]string, error) {
			if r.work(ctx); len(batch) == 1 {
				<-ctx.Done()
			}
			return batch, ctx.Err()
		}, sheaf.Config[string]{MaxWait: 2 * time.Second, MaxQueued: 3, MaxSize: 3, Timeout: 5 * time.Second, Observer: r.observer})
		r.must(err)
		_, err = batcher.SubmitAll(ctx, private, private)
		r.must(err)
		time.Sleep(time.Minute)
		if _, err := batcher.DoNow(ctx, private); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want a timeout", err)
		}
		r.must(batcher.Close(ctx))
		r.expect(readings{
			"delivered.items": 2, "failed.items exhausted": 1, "retried.items": 0, "batch.size sum": 3,
			"batch.wait.duration sum": 2, "attempt.duration sum": 1, "attempt.duration timeout sum": 5,
		})
		r.expectSpans("Unset 2 false > work", "Error 1 false timeout > work")
	})
}

func TestOtelKeyed(t *testing.T) {
	onVirtualClock(t, func(ctx context.Context, r *otelRig) {
		keyed, err := sheaf.NewKeyed(func(ctx context.Context, _ string, _ []string) error {
			r.work(ctx)
			<-ctx.Done()
			return ctx.Err()
		}, sheaf.KeyedConfig[string, string]{
			MaxSize: 2, MaxInFlight: 1, MaxQueuedPerKey: 3, MaxBytes: 100, SizeOf: func(item string) int { return len(item) },
			Overflow: sheaf.DropNewest, Logger: unlogged, Observer: r.observer,
		})
		r.must(err)
		r.must(keyed.AddAll(ctx, private+"1", private, private))
		time.Sleep(2 * time.Second)
		r.must(keyed.AddAll(ctx, private+"2", private, private, private, private))
		r.must(keyed.Add(ctx, private+"3", private))
		if err := keyed.Add(ctx, private+"3", string(make([]byte, 101))); !errors.Is(err, sheaf.ErrTooLarge) {
			t.Errorf("got %v, want ErrTooLarge", err)
		}
		time.Sleep(time.Second)
		r.expect(readings{"backlog.count queued": 4, "backlog.count sending": 2, "backlog.age": 3, "shed.items full": 1, "refused.items": 1})

		keyed.CancelKey(private + "2")
		_ = keyed.Close(endedContext()) // leaves three items
		time.Sleep(time.Second)
		r.expect(readings{
			"backlog.count queued": 0, "backlog.count sending": 0, "backlog.age": 0, "accepted.items": 7,
			"shed.items full": 1, "shed.items canceled": 3, "failed.items closed": 3, "attempt.duration canceled sum": 3,
		})
		r.expectSpans("Error 2 false canceled > work")
	})
}

func TestOtelPublisher(t *testing.T) {
	onVirtualClock(t, func(ctx context.Context, r *otelRig) {
		pub, err := stream.NewPublisher(stream.NewMemory(), private, func(ctx context.Context, values []string) ([][]byte, error) {
			if r.work(ctx); len(values) == 1 {
				return nil, errPrivate
			}
			return stream.JSON(ctx, values)
		}, stream.Config{MaxWait: 2 * time.Second, Logger: unlogged, Observer: r.observer})
		r.must(err)
		r.must(pub.Push(ctx, private, private))
		time.Sleep(time.Second)
		r.expect(readings{"backlog.count queued": 2, "backlog.age": 1})
		time.Sleep(time.Minute)
		r.must(pub.Push(ctx, private))
		if err := pub.Close(ctx); !errors.Is(err, errPrivate) {
			t.Errorf("got %v, want the codec's error", err)
		}
		r.expect(readings{
			"delivered.items": 2, "failed.items closed": 1, "batch.size sum": 3, "batch.wait.duration sum": 2, "attempt.duration sum": 1,
		})
		r.expectSpans("Unset 2 false > work", "Error 1 false permanent > work")
	})
}

func TestOtelRiverBatcher(t *testing.T) {
	r := newOtelRig(t)
	jobs := plainBatcherRig(t, newSQLiteDB(t), riverbatch.Config{Observer: r.observer})
	for n := range 3 {
		jobs.add(numberedJob{N: n, Note: private}, nil)
	}
	r.expect(readings{"backlog.count queued": 3, "delivered.items": 0})
	r.must(jobs.Close(t.Context()))
	r.expect(readings{
		"backlog.count queued": 0, "backlog.age": 0, "delivered.items": 3, "started.batches flush": 1,
		"batch.size sum": 3, "batch.wait.duration count": 1, "attempt.duration count": 1,
	})
	r.expectSpans("Unset 3 false")
}

func TestOtelAddsUpShortLivedBuffersAndForgetsThem(t *testing.T) {
	const users, each = 4, 100
	r := newOtelRig(t)
	var sinks [users * each]weak.Pointer[[]string]
	var wg sync.WaitGroup
	stop := r.watch()
	for user := range users {
		wg.Go(func() {
			for i := range each {
				sink := new([]string) // reachable for as long as the buffer is
				sinks[user*each+i] = weak.Make(sink)
				buf, err := sheaf.New(func(_ context.Context, batch []string) error {
					*sink = batch
					return nil
				}, sheaf.Config[string]{Observer: r.observer})
				if err == nil {
					err = errors.Join(buf.AddAll(t.Context(), private, private), buf.Close(t.Context()))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	stop()
	deadline := time.Now().Add(30 * time.Second)
	for i, sink := range sinks {
		for ; sink.Value() != nil; runtime.GC() {
			if time.Now().After(deadline) {
				t.Fatalf("closed buffer %d is still reachable", i)
			}
		}
	}
	r.expect(readings{"accepted.items": 2 * users * each, "delivered.items": 2 * users * each, "batch.size count": users * each})
}

func TestOtelAddAllocatesNothing(t *testing.T) {
	r, ctx := newOtelRig(t), t.Context()
	buf, err := sheaf.New(takeAll, sheaf.Config[string]{MaxSize: 10_000, MaxWait: time.Hour, Observer: r.observer})
	r.must(err)
	if allocs := testing.AllocsPerRun(5000, func() { err = buf.Add(ctx, private) }); allocs != 0 || err != nil {
		t.Errorf("%v allocations for each Add; error %v", allocs, err)
	}
	r.expect(readings{"backlog.count queued": 5001})
	r.must(buf.Close(ctx))
}

func TestOtelCloseEndsTheReporting(t *testing.T) {
	r := newOtelRig(t)
	r.expect(readings{"accepted.items": 0})
	r.must(r.observer.Close(t.Context()))
	if _, ok := r.collect()["accepted.items"]; ok {
		t.Error("a closed observer still reports")
	}
}

func TestOtelNilObserverIsHarmless(t *testing.T) {
	observer, err := otelsheaf.New("", otelsheaf.Config{})
	if observer != nil || err == nil {
		t.Fatalf("an empty name gave %v, %v", observer, err)
	}
	buf, err := sheaf.New(takeAll, sheaf.Config[string]{Observer: observer})
	if err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	if err := errors.Join(buf.Add(ctx, private), buf.Close(ctx), observer.Close(ctx)); err != nil {
		t.Error(err)
	}
}
