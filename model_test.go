package sheaf_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var modelSeeds = flag.Uint64("seeds", 120, "how many random histories the model test plays on each type")

// TestModel plays random histories and holds them against a model of the guarantees.
// Replay a failure with -run 'TestModel/Buffer/seed=N$'.
func TestModel(t *testing.T) {
	t.Run("Buffer", func(t *testing.T) { playHistories(t, openBuffer) })
	t.Run("Batcher", func(t *testing.T) { playHistories(t, openBatcher) })
	t.Run("Keyed", func(t *testing.T) { playHistories(t, openKeyed) })
}

// A parcel is the model's item. Parcels are numbered in the order in which they are offered.
type parcel struct{ id, key, size int }

func playHistories(t *testing.T, open opener) {
	for seed := range *modelSeeds {
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { playHistory(t, open, seed) })
		})
		if !passed {
			return
		}
	}
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func randomConfig(rng *rand.Rand) sheaf.Config[parcel] {
	return sheaf.Config[parcel]{
		MaxSize:        pick(rng, 1, 2, 3, 5, 8, sheaf.Unlimited),
		MaxWait:        pick(rng, 0, 3*ms, 12*ms, 40*ms),
		MaxBytes:       pick(rng, sheaf.Unlimited, sheaf.Unlimited, 9, 20),
		MaxQueued:      pick(rng, 1, 3, 6, 15, 1000),
		MaxQueuedBytes: pick(rng, sheaf.Unlimited, sheaf.Unlimited, 14, 40),
		Overflow:       pick(rng, sheaf.Block, sheaf.Block, sheaf.DropOldest, sheaf.DropNewest),
		MaxInFlight:    pick(rng, 1, 1, 2, 4),
		Timeout:        pick(rng, 0, 6*ms),
		FailurePolicy:  pick(rng, sheaf.Keep, sheaf.Discard, sheaf.Halt),
		ReuseBatches:   pick(rng, false, true),
		Retry: backoff.Policy{
			Attempts: pick(rng, 1, 2, 3), Initial: 2 * ms, Max: 10 * ms,
			Jitter: pick(rng, backoff.NoJitter, 0.25),
		},
	}
}

// A history drives a subject one step at a time. After each step it lets every goroutine come to
// rest and has the model check the state.
type history struct {
	*model
	subject subject
	rng     *rand.Rand
	seed    uint64
	faults  atomic.Int64 // the percentage of attempts that go wrong
	sickKey atomic.Int64 // all attempts for this key go wrong
	outage  atomic.Bool  // the sink is down, and the handler blames the items
	mayHang bool         // some attempts wait for the default timeout
	hanging atomic.Int64
	calls   sync.WaitGroup
}

const noSickKey = -1

func playHistory(t *testing.T, open opener, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	cfg := randomConfig(rng)

	// Unsized buffers take a different path through Add, so half of the histories have no byte limits.
	if rng.IntN(2) == 0 {
		cfg.SizeOf = func(p parcel) int { return p.size }
	} else {
		cfg.MaxBytes, cfg.MaxQueuedBytes = sheaf.Unlimited, sheaf.Unlimited
	}
	h := &history{model: newModel(t, cfg), rng: rng, seed: seed}
	h.faults.Store(pick[int64](rng, 0, 15, 50))
	h.sickKey.Store(noSickKey)
	if cfg.SizeOf == nil {
		cfg.MaxBytes, cfg.MaxQueuedBytes = 0, 0
	}
	// Without OnDrop nothing would tell the model which items were shed.
	if h.hasOnDrop = cfg.Overflow != sheaf.Block || rng.IntN(2) == 0; h.hasOnDrop {
		cfg.OnDrop = h.dropped
	}
	cfg.Logger = slog.New(slog.DiscardHandler)

	var err error
	h.subject, err = open(h, cfg)
	must(t, err)
	defer h.finish()
	// A sick key would be tried thousands of times during each hang.
	h.mayHang = cfg.Timeout == 0 && h.sickKey.Load() == noSickKey && rng.IntN(2) == 0

	closeAt := rng.IntN(180)
	for step := range 60 {
		if step == closeAt {
			h.close(h.randomContext())
		} else {
			h.randomStep()
		}
		h.rest()
	}
	h.drain()
}

func (h *history) randomStep() {
	switch roll := h.rng.IntN(115); {
	case roll < 35:
		ctx := h.randomContext()
		h.add(1, func(group []parcel) error { return h.subject.add(ctx, group[0]) })
	case roll < 48:
		ctx := h.randomContext()
		h.add(2+h.rng.IntN(7), func(group []parcel) error { return h.subject.addAll(ctx, group...) })
	case roll < 55:
		h.add(1, func(group []parcel) error { return h.subject.tryAdd(group[0]) })
	case roll < 65:
		ctx, key := h.randomContext(), h.randomAim()
		flush := h.flushing(ctx, key)
		h.calls.Go(func() { h.flushed(flush, h.subject.flush(ctx, key)) })
	case roll < 68:
		h.cancel(h.randomAim(), h.subject.cancel)
	case roll < 75:
		h.resume(h.randomAim())
	case roll < 84:
		h.call()
	case roll < 88:
		h.oneLeaves()
	case roll < 90:
		h.outage.Store(!h.outage.Load())
	default:
		for range 1 + h.rng.IntN(12) {
			h.tick()
		}
	}
}

// randomAim returns one key, or everyKey.
func (h *history) randomAim() int { return pick(h.rng, everyKey, h.rng.IntN(len(h.lanes))) }

func (h *history) randomContext() context.Context {
	if h.rng.IntN(3) > 0 {
		return h.t.Context()
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Duration(1+h.rng.IntN(30))*ms)
	h.t.Cleanup(cancel)
	return ctx
}

func (h *history) offer(n int) []parcel {
	sizes := make([]int, n)
	for i := range sizes {
		sizes[i] = h.rng.IntN(11)
	}
	return h.offering(h.rng.IntN(len(h.lanes)), sizes)
}

func (h *history) add(n int, call func(group []parcel) error) {
	group := h.offer(n)
	h.calls.Go(func() { h.answered(group, call(group)) })
}

func (h *history) resume(key int) {
	h.resuming(key)
	h.subject.resume(key)
}

func (h *history) close(ctx context.Context) {
	flush := h.closing(ctx)
	h.calls.Go(func() { h.flushed(flush, h.subject.close(ctx)) })
}

func (h *history) tick() {
	time.Sleep(ms)
	h.rest()
}

func (h *history) rest() {
	synctest.Wait()
	h.checkAtRest(h.subject.stats())
	if list := h.subject.halted; list != nil && !h.closed() {
		if got, want := slices.Sorted(slices.Values(list())), h.haltedKeys(); !slices.Equal(got, want) {
			h.t.Errorf("Halted = %v, want %v", got, want)
		}
	}
	if h.t.Failed() {
		h.t.FailNow()
	}
}

// drain heals the sink and stops feeding. Nothing but time pushes the remaining items out.
// A sick key is healed last, so the others must get past it.
func (h *history) drain() {
	h.faults.Store(0)
	h.outage.Store(false)
	sick := int(h.sickKey.Load())
	h.outlast(func(r *record) bool { return r.held() && r.key != sick })
	h.sickKey.Store(noSickKey)
	h.outlast(func(r *record) bool { return r.held() || r.fate == offered })
}

func (h *history) outlast(unfinished func(*record) bool) {
	for deadline := time.Now().Add(10 * time.Second); h.anyRecord(unfinished); h.tick() {
		if h.hanging.Load() > 0 {
			time.Sleep(time.Second)
			deadline = deadline.Add(time.Second)
			h.rest()
		}
		if time.Now().After(deadline) {
			h.t.Fatalf("the buffer did not drain by itself: %+v", h.subject.stats())
		}
		for _, key := range h.haltedKeys() { // an attempt that began before the sink healed can still halt it
			if int64(key) != h.sickKey.Load() {
				h.resume(key)
				h.rest()
			}
		}
	}
}

func (h *history) finish() {
	failed := h.t.Failed()
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Second)
	defer cancel()
	h.close(ctx)
	time.Sleep(2 * time.Second)
	if failed {
		defer h.observe("the history ends")()
		h.broken = true // calls that were stuck must not report to a finished test
		h.t.Logf("config: %+v\n%d keys, each within %+v\n%s", h.cfg, len(h.lanes), h.laneLimit, strings.Join(h.trace, "\n"))
		return
	}
	h.calls.Wait()
	h.rest()
	h.checkOwners()
}
