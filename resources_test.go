package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"runtime/metrics"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// These tests read counters of the whole process, so no test in this package may be parallel.

func memStats() runtime.MemStats {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats
}

func liveHeap() int64 {
	runtime.GC()
	return int64(memStats().HeapAlloc)
}

// gated returns a handler that delivers nothing until the gate is closed.
func gated[T any]() (handler func(context.Context, []T) error, gate chan struct{}) {
	gate = make(chan struct{})
	return func(context.Context, []T) error {
		<-gate
		return nil
	}, gate
}

func TestAllocationsPerBatch(t *testing.T) {
	unit := func(int64) int { return 1 }
	for name, tc := range map[string]struct {
		cfg  sheaf.Config[int64]
		most float64
	}{
		"batches of 10":   {sheaf.Config[int64]{MaxSize: 10}, 2},
		"batches of 1000": {sheaf.Config[int64]{MaxSize: 1000}, 2},
		"sized":           {sheaf.Config[int64]{MaxSize: 1000, SizeOf: unit}, 2},
		"reused":          {sheaf.Config[int64]{MaxSize: 1000, ReuseBatches: true}, 0},
		"reused, sized":   {sheaf.Config[int64]{MaxSize: 1000, ReuseBatches: true, SizeOf: unit}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			tc.cfg.MaxWait = time.Hour
			buf := newBuffer(t, deliver, tc.cfg)
			ctx := t.Context()
			oneBatch := func() {
				err := errors.Join(buf.TryAdd(0), buf.AddAll(ctx, 1, 2, 3))
				for i := 4; i < tc.cfg.MaxSize && err == nil; i++ {
					err = buf.Add(ctx, int64(i))
				}
				must(t, err)
				for buf.Len() > 0 {
					runtime.Gosched()
				}
			}
			for range 50 {
				oneBatch()
			}
			if got := testing.AllocsPerRun(200, oneBatch); got > tc.most {
				t.Errorf("%v allocations for each batch, want at most %v", got, tc.most)
			}
			must(t, buf.Close(ctx))
		})
	}
}

func TestItemsThatHaveLeftAreUnreachable(t *testing.T) {
	type payload [64]byte
	for name, tc := range map[string]struct {
		cfg     sheaf.Config[*payload]
		verdict error
		cancel  bool
		flush   bool
	}{
		"delivered":          {},
		"delivered, reused":  {cfg: sheaf.Config[*payload]{ReuseBatches: true}},
		"given up":           {verdict: backoff.Permanent(errRejected), flush: true},
		"given up to OnDrop": {cfg: sheaf.Config[*payload]{OnDrop: func(context.Context, []*payload, error) {}}, verdict: backoff.Permanent(errRejected)},
		"shed, oldest":       {cfg: sheaf.Config[*payload]{MaxQueued: 15, Overflow: sheaf.DropOldest}},
		"shed, newest":       {cfg: sheaf.Config[*payload]{MaxQueued: 15, Overflow: sheaf.DropNewest}},
		"cancelled":          {cancel: true},
		"blocked first":      {cfg: sheaf.Config[*payload]{MaxQueued: 15}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tc.cfg.MaxSize, tc.cfg.MaxWait, tc.cfg.Logger = 10, wait, slog.New(slog.DiscardHandler)
				buf := newBuffer(t, func(context.Context, []*payload) error {
					time.Sleep(ms)
					return tc.verdict
				}, tc.cfg)
				var watched []weak.Pointer[payload]
				for range 95 {
					item := new(payload)
					watched = append(watched, weak.Make(item))
					must(t, buf.Add(t.Context(), item))
				}
				if tc.cancel {
					buf.Cancel()
				}
				time.Sleep(time.Second)
				if tc.flush { // One batch is kept for it.
					matches(t, "Flush", buf.Flush(t.Context()), errRejected)
				}
				runtime.GC()
				for i, item := range watched {
					if item.Value() != nil {
						t.Errorf("item %d is still reachable", i)
					}
				}
				equal(t, "Pending", buf.Pending(), false)
			})
		})
	}
}

// The bubble fails the test if a goroutine outlives it, and the buffer is never closed.
func TestIdleBufferHasNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buf := newBuffer(t, deliver, config{MaxSize: 2, MaxWait: wait, MaxInFlight: 4})
		must(t, buf.AddAll(t.Context(), "a", "b", "c", "d", "e"))
		time.Sleep(wait)
		synctest.Wait()
		equal(t, "Delivered", buf.Stats().Delivered, 5)
	})
}

// wakeUps counts the goroutines that start while the clock runs for d. Each timer that fires starts one.
func wakeUps(t *testing.T, d time.Duration) uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	runtime.GC() // the collector starts its own goroutines on first use
	synctest.Wait()
	metrics.Read(sample)
	if sample[0].Value.Kind() == metrics.KindBad {
		t.Skip("this version of Go does not count goroutines")
	}
	before := sample[0].Value.Uint64()
	time.Sleep(d)
	synctest.Wait()
	metrics.Read(sample)
	return sample[0].Value.Uint64() - before
}

func TestIdleBufferHasNoArmedTimer(t *testing.T) {
	for name, empty := range map[string]func(*rig){
		"filled":    func(r *rig) { r.add("b") },
		"flushed":   func(r *rig) { r.flush().returns(0) },
		"cancelled": func(r *rig) { r.cancel("a") },
	} {
		t.Run(name, func(t *testing.T) {
			timeline(t, config{MaxSize: 2, MaxWait: time.Minute, Timeout: time.Minute}, func(r *rig) {
				r.add("a")
				empty(r)
				equal(r.t, "wake-ups", wakeUps(r.t, time.Hour), 0)
			})
		})
	}
}

func TestBacklogBehindAHeldHandlerIsNotPolled(t *testing.T) {
	timeline(t, config{MaxSize: 1000, MaxWait: wait}, func(r *rig) {
		r.occupy()
		for i := range 100 {
			r.at(i / 10)
			r.add(strconv.Itoa(i))
		}
		if n := wakeUps(r.t, 5*time.Second); n > 1 {
			r.t.Errorf("%d wake-ups while nothing could start", n)
		}
	})
}

func TestMemoryFollowsWhatIsHeldNotWhatIsAllowed(t *testing.T) {
	before := memStats().TotalAlloc
	buf := newBuffer(t, deliver, sheaf.Config[int64]{MaxSize: 1 << 24, MaxQueued: 1 << 28, MaxInFlight: 1 << 24, MaxWait: time.Hour})
	must(t, buf.AddAll(t.Context(), 1, 2, 3))
	must(t, buf.Close(t.Context()))
	if used := memStats().TotalAlloc - before; used > 64<<10 {
		t.Errorf("three items took %d bytes", used)
	}
}

func TestDefaultsBoundTheHeapBehindAStuckHandler(t *testing.T) {
	type kibibyte [1024]byte
	synctest.Test(t, func(t *testing.T) {
		before := liveHeap()
		handler, gate := gated[kibibyte]()
		buf := newBuffer(t, handler, sheaf.Config[kibibyte]{})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var err error
		for i := 0; i < 1_000_000 && err == nil; i++ {
			err = buf.Add(ctx, kibibyte{})
		}
		matches(t, "the last Add", err, context.DeadlineExceeded)
		if grown := liveHeap() - before; grown > 15_000*1024 {
			t.Errorf("a backlog of %d KiB takes %d KiB", buf.Len(), grown/1024)
		}
		close(gate)
		must(t, buf.Close(t.Context()))
	})
}

// How long the drain takes is for the benchmarks. A drain that copied the backlog for each batch
// would show here as allocation, or would not end.
func TestLongBacklogIsCompactDrainsInOrderAndIsReleased(t *testing.T) {
	for _, n := range []int64{20_000, 200_000, 2_000_000} {
		before, own := liveHeap(), n*8
		handler, gate := gated[int64]()
		var next int64
		buf := newBuffer(t, func(ctx context.Context, batch []int64) error {
			for _, item := range batch {
				if item == next {
					next++
				}
			}
			return handler(ctx, batch)
		}, sheaf.Config[int64]{MaxSize: 10, MaxQueued: sheaf.Unlimited})
		for i := range n {
			if err := buf.Add(t.Context(), i); err != nil {
				t.Fatal(err)
			}
		}
		if held := liveHeap() - before; held > own*3/2+64<<10 {
			t.Errorf("%d bytes of items take %d", own, held)
		}

		allocated := memStats().TotalAlloc
		close(gate)
		must(t, buf.Flush(t.Context()))
		equal(t, "items delivered in order", next, n)
		if perItem := int64(memStats().TotalAlloc-allocated) / n; perItem > 32 {
			t.Errorf("draining %d items allocated %d bytes for each", n, perItem)
		}
		if kept := liveHeap() - before; kept > 128<<10 {
			t.Errorf("%d bytes are kept after a backlog of %d", kept, n)
		}
		must(t, buf.Close(t.Context()))
	}
}
