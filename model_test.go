package sheaf_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var modelSeeds = flag.Uint64("seeds", 700, "how many random histories the model test plays")

// TestModel plays random histories and holds them against a model of the guarantees.
// Replay a failure with -run 'TestModel/Buffer/seed=N$'.
func TestModel(t *testing.T) {
	t.Run("Buffer", func(t *testing.T) { playHistories(t, openBuffer) })
}

// A parcel is the model's item. Parcels are numbered in the order in which they are offered.
type parcel struct{ id, size int }

// A subject is a batching type under test. A type with other signatures needs an adapter.
type subject interface {
	Add(context.Context, parcel) error
	AddAll(context.Context, ...parcel) error
	TryAdd(parcel) error
	Flush(context.Context) error
	Close(context.Context) error
	Cancel() []parcel
	Resume()
	Stats() sheaf.Stats
}

type opener func(handler func(context.Context, []parcel) error, cfg sheaf.Config[parcel]) (subject, error)

func openBuffer(handler func(context.Context, []parcel) error, cfg sheaf.Config[parcel]) (subject, error) {
	return sheaf.New(handler, cfg)
}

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
	calls   sync.WaitGroup
}

func playHistory(t *testing.T, open opener, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	cfg := randomConfig(rng)
	h := &history{model: newModel(t, cfg), rng: rng, seed: seed}
	h.faults.Store(pick[int64](rng, 0, 15, 50))

	// Unsized buffers take a different path through Add, so half of the histories have no byte limits.
	if rng.IntN(2) == 0 {
		cfg.SizeOf = func(p parcel) int { return p.size }
	} else {
		cfg.MaxBytes, cfg.MaxQueuedBytes = 0, 0
		h.cfg.MaxBytes, h.cfg.MaxQueuedBytes = sheaf.Unlimited, sheaf.Unlimited
	}
	// Without OnDrop nothing would tell the model which items were shed.
	if h.hasOnDrop = cfg.Overflow != sheaf.Block || rng.IntN(2) == 0; h.hasOnDrop {
		cfg.OnDrop = h.dropped
	}
	cfg.Logger = slog.New(slog.DiscardHandler)

	var err error
	h.subject, err = open(h.handle, cfg)
	must(t, err)
	defer h.finish()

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
	switch roll := h.rng.IntN(100); {
	case roll < 35:
		ctx := h.randomContext()
		h.add(1, func(group []parcel) error { return h.subject.Add(ctx, group[0]) })
	case roll < 48:
		ctx := h.randomContext()
		h.add(2+h.rng.IntN(7), func(group []parcel) error { return h.subject.AddAll(ctx, group...) })
	case roll < 55:
		h.add(1, func(group []parcel) error { return h.subject.TryAdd(group[0]) })
	case roll < 65:
		ctx, flush := h.randomContext(), h.flushing()
		h.calls.Go(func() { h.flushed(flush, h.subject.Flush(ctx)) })
	case roll < 68:
		h.cancel(h.subject.Cancel)
	case roll < 75:
		h.resume()
	default:
		for range 1 + h.rng.IntN(12) {
			h.tick()
		}
	}
}

func (h *history) randomContext() context.Context {
	if h.rng.IntN(3) > 0 {
		return h.t.Context()
	}
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Duration(1+h.rng.IntN(30))*ms)
	h.t.Cleanup(cancel)
	return ctx
}

func (h *history) add(n int, call func(group []parcel) error) {
	sizes := make([]int, n)
	for i := range sizes {
		sizes[i] = h.rng.IntN(11)
	}
	group := h.offering(sizes)
	h.calls.Go(func() { h.answered(group, call(group)) })
}

func (h *history) resume() {
	h.resuming()
	h.subject.Resume()
}

func (h *history) close(ctx context.Context) {
	flush := h.closing()
	h.calls.Go(func() { h.flushed(flush, h.subject.Close(ctx)) })
}

func (h *history) tick() {
	time.Sleep(ms)
	h.rest()
}

func (h *history) rest() {
	synctest.Wait()
	h.checkAtRest(h.subject.Stats())
	if h.t.Failed() {
		h.t.FailNow()
	}
}

// drain heals the sink and stops feeding. Nothing but time pushes the remaining items out.
func (h *history) drain() {
	h.faults.Store(0)
	for deadline := time.Now().Add(10 * time.Second); h.holdsAnything(); h.tick() {
		if time.Now().After(deadline) {
			h.t.Fatalf("the buffer did not drain by itself: %+v", h.subject.Stats())
		}
		if h.isHalted() { // an attempt that began before the sink healed can still halt it
			h.resume()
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
		h.t.Logf("config: %+v\n%s", h.cfg, strings.Join(h.trace, "\n"))
		return
	}
	h.calls.Wait()
	h.rest()
	h.checkOwners()
}

// handle draws its behaviour from the batch and the attempt, not from a shared source, so that
// the order in which goroutines run does not change a history.
func (h *history) handle(ctx context.Context, batch []parcel) (err error) {
	attempt := h.attempting(batch)
	rng := rand.New(rand.NewPCG(h.seed, uint64(batch[0].id)<<16+uint64(attempt)))
	faulty := rng.Int64N(100) < h.faults.Load()

	err = errDown // stands if the attempt panics or exits
	defer func() { h.attempted(batch, err) }()
	time.Sleep(pick(rng, 0, 0, ms, 4*ms, 15*ms))
	if !faulty {
		return nil
	}
	switch rng.IntN(8) {
	case 0:
		panic("boom")
	case 1:
		runtime.Goexit()
	case 2:
		return backoff.Permanent(errRejected)
	case 3:
		return backoff.RetryAfter(7*ms, errDown)
	case 4:
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * ms):
		}
	}
	return errDown
}
