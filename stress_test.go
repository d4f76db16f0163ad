package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// These tests use real goroutines and the real clock, to give the race detector something to find.

// A ledger counts, for each numbered item, how often it was accepted and how often it ended.
type ledger struct{ accepted, ended []atomic.Int32 }

func newLedger(items int) *ledger {
	return &ledger{make([]atomic.Int32, items), make([]atomic.Int32, items)}
}

func (l *ledger) answer(err error, items ...int) {
	if err != nil {
		return
	}
	for _, item := range items {
		l.accepted[item].Add(1)
	}
}

func (l *ledger) end(items []int) {
	for _, item := range items {
		l.ended[item].Add(1)
	}
}

func (l *ledger) check(t *testing.T, stats sheaf.Stats) {
	t.Helper()
	var total int64
	for item := range l.accepted {
		accepted, ended := l.accepted[item].Load(), l.ended[item].Load()
		if accepted != ended {
			t.Fatalf("item %d was accepted %d times and ended %d times", item, accepted, ended)
		}
		total += int64(accepted)
	}
	if !balanced(stats) || stats.Accepted != total || stats.Queued+stats.Sending != 0 {
		t.Fatalf("after %d items and Close, Stats = %+v", total, stats)
	}
}

func TestAddThatRacesCloseIsRefusedOrDelivered(t *testing.T) {
	const producers, each = 32, 4
	for round := range 1000 {
		book := newLedger(producers * each)
		buf := newBuffer(t, func(_ context.Context, batch []int) error {
			book.end(batch)
			return nil
		}, sheaf.Config[int]{MaxSize: 8, MaxWait: time.Hour, MaxQueued: 8 << (round % 5)})

		var group sync.WaitGroup
		for p := range producers {
			if p == round%producers {
				for range 2 {
					group.Go(func() {
						matches(t, "Close", buf.Close(t.Context()))
						equal(t, "Pending after Close", buf.Pending(), false)
					})
				}
			}
			group.Go(func() {
				for item := p * each; item < (p+1)*each; item++ {
					err := buf.Add(t.Context(), item)
					book.answer(err, item)
					if err != nil {
						matches(t, "Add", err, sheaf.ErrClosed)
					}
				}
			})
		}
		group.Wait()
		book.check(t, buf.Stats())
	}
}

func TestConcurrentProducersKeepTheirOrderAndTheirGroups(t *testing.T) {
	type entry struct{ producer, seq, rest int } // rest counts the group's items behind this one
	const producers, each = 16, 3000
	for _, reuse := range []bool{false, true} {
		// Plain variables, so that the race detector reports handlers that overlap.
		var next [producers]int
		var previous entry
		var published [producers]atomic.Int64
		buf := newBuffer(t, func(_ context.Context, batch []entry) error {
			for _, e := range batch {
				if e.seq != next[e.producer] || previous.rest > 0 && previous.producer != e.producer {
					return backoff.Permanent(fmt.Errorf("%+v follows %+v", e, previous))
				}
				previous = e
				next[e.producer]++
				published[e.producer].Add(1)
			}
			return nil
		}, sheaf.Config[entry]{MaxSize: 50, MaxWait: 100 * time.Microsecond, MaxQueued: 200, ReuseBatches: reuse})

		var group sync.WaitGroup
		for p := range producers {
			group.Go(func() {
				for seq := 0; seq < each && !t.Failed(); seq += 3 {
					matches(t, "Add", buf.Add(t.Context(), entry{p, seq, 0}))
					matches(t, "AddAll", buf.AddAll(t.Context(), entry{p, seq + 1, 1}, entry{p, seq + 2, 0}))
					if seq%300 == 0 {
						matches(t, "Flush", buf.Flush(t.Context()))
						equal(t, "items delivered at Flush", published[p].Load(), int64(seq+3))
					}
				}
			})
		}
		group.Wait()
		must(t, buf.Close(t.Context()))
		equal(t, "Delivered", buf.Stats().Delivered, producers*each)
	}
}

// underEveryPolicy runs a storm for each way of overflowing and failing, with one slot and with several.
func underEveryPolicy(t *testing.T, storm func(*testing.T, sheaf.Config[int])) {
	overflows := map[string]sheaf.Overflow{"Block": sheaf.Block, "DropOldest": sheaf.DropOldest, "DropNewest": sheaf.DropNewest}
	policies := map[string]sheaf.FailurePolicy{"Keep": sheaf.Keep, "Discard": sheaf.Discard, "Halt": sheaf.Halt}
	for overflowName, overflow := range overflows {
		for policyName, policy := range policies {
			for _, slots := range []int{1, 4} {
				t.Run(fmt.Sprint(overflowName, ",", policyName, ",", slots), func(t *testing.T) {
					storm(t, sheaf.Config[int]{
						MaxSize: 16, MaxQueued: 48, MaxWait: 50 * time.Microsecond,
						Overflow: overflow, FailurePolicy: policy, MaxInFlight: slots, ReuseBatches: slots > 1,
						Retry:  backoff.Policy{Attempts: 2, Initial: time.Microsecond, Max: 20 * time.Microsecond},
						Logger: slog.New(slog.DiscardHandler),
					})
				})
			}
		}
	}
}

func TestEveryMethodAtOnceUnderEveryPolicy(t *testing.T) {
	t.Run("Buffer", func(t *testing.T) { underEveryPolicy(t, bufferStorm) })
	t.Run("Batcher", func(t *testing.T) { underEveryPolicy(t, batcherStorm) })
	t.Run("Keyed", func(t *testing.T) { underEveryPolicy(t, keyedStorm) })
}

// A flakySink goes wrong in every way now and then, and enters what it delivers in a ledger.
type flakySink struct {
	*ledger
	attempts atomic.Int64
	healed   atomic.Bool
}

const stormProducers, stormItemsEach = 8, 600

func newFlakySink() *flakySink { return &flakySink{ledger: newLedger(stormProducers * stormItemsEach)} }

func (s *flakySink) write(_ context.Context, batch []int) error {
	runtime.Gosched()
	switch n := s.attempts.Add(1) % 23; {
	case s.healed.Load():
	case n == 0:
		panic("boom")
	case n < 4:
		return errDown
	case n == 9:
		return sheaf.Split(errForGood)
	case n == 15 && len(batch) > 2:
		s.end(batch[2:])
		return &sheaf.PartialError{Errs: map[int]error{0: errDown, 1: backoff.Permanent(errRejected)}}
	}
	s.end(batch)
	return nil
}

func (s *flakySink) dropped(_ context.Context, items []int, _ error) { s.end(items) }

// produce has several goroutines call act at once. Each call may use item and item+1.
func produce(t *testing.T, act func(ctx context.Context, roll, item int)) {
	var group sync.WaitGroup
	for p := range stormProducers {
		group.Go(func() {
			rng := rand.New(rand.NewPCG(uint64(p), 0))
			for item := p * stormItemsEach; item < (p+1)*stormItemsEach; item += 2 {
				ctx, cancel := context.WithTimeout(t.Context(), pick(rng, 20*time.Microsecond, 2*ms))
				act(ctx, rng.IntN(100), item)
				cancel()
			}
		})
	}
	group.Wait()
}

// stormed is what all three types have in common.
type stormed interface {
	Flush(context.Context) error
	Close(context.Context) error
	Resume()
	Pending() bool
	Stats() sheaf.Stats
}

// meddle makes a call that adds and removes nothing.
func meddle(ctx context.Context, t *testing.T, b stormed, roll, maxQueued, maxSending int) {
	switch roll % 5 {
	case 0:
		_ = b.Flush(ctx) // any outcome is possible, and OnDrop does the accounting
	case 1, 2:
		b.Resume()
	default:
		if s := b.Stats(); !balanced(s) || s.Queued > int64(maxQueued) || s.Sending > int64(maxSending) {
			t.Errorf("impossible snapshot %+v", s)
		}
	}
}

// settle heals the sink, waits for b to drain unasked, and closes it.
func (s *flakySink) settle(t *testing.T, b stormed) {
	s.healed.Store(true)
	for deadline := time.Now().Add(20 * time.Second); b.Pending(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the buffer did not drain by itself: %+v", b.Stats())
		}
		b.Resume()
	}
	_ = b.Close(t.Context()) // it may report a batch that was discarded earlier
	s.check(t, b.Stats())
}

func bufferStorm(t *testing.T, cfg sheaf.Config[int]) {
	sink := newFlakySink()
	cfg.OnDrop = sink.dropped
	buf := newBuffer(t, sink.write, cfg)
	produce(t, func(ctx context.Context, roll, item int) {
		switch {
		case roll < 45:
			sink.answer(buf.Add(ctx, item), item)
		case roll < 70:
			sink.answer(buf.AddAll(ctx, item, item+1), item, item+1)
		case roll < 80:
			sink.answer(buf.TryAdd(item), item)
		case roll < 81:
			sink.end(buf.Cancel())
		default:
			meddle(ctx, t, buf, roll, cfg.MaxQueued, cfg.MaxSize*cfg.MaxInFlight)
		}
	})
	sink.settle(t, buf)
}

func mirror(item int) int { return -1 - item }

func mirrorAll(batch []int) []int {
	answers := make([]int, len(batch))
	for i, item := range batch {
		answers[i] = mirror(item)
	}
	return answers
}

func batcherStorm(t *testing.T, cfg sheaf.Config[int]) {
	sink := newFlakySink()
	cfg.OnDrop = sink.dropped
	b, err := sheaf.NewBatcher(func(ctx context.Context, batch []int) ([]int, error) {
		return mirrorAll(batch), sink.write(ctx, batch)
	}, cfg)
	must(t, err)

	patience, giveUp := context.WithTimeout(t.Context(), 30*time.Second)
	defer giveUp()
	var waiters sync.WaitGroup
	var answered atomic.Int64
	follow := func(ctx context.Context, item int, result sheaf.Result[int]) {
		sink.answer(nil, item)
		waiters.Go(func() {
			if item%4 == 0 {
				select {
				case <-result.Done():
				case <-patience.Done():
				}
			}
			early, earlyErr := result.Wait(ctx) // this context ends at any moment
			got, err := result.Wait(patience)
			if err == nil {
				answered.Add(1)
				equal(t, "the answer", got, mirror(item))
			}
			if !errors.Is(earlyErr, sheaf.ErrInDoubt) && (early != got || !errors.Is(err, earlyErr)) {
				t.Errorf("result %d changed from %d, %v to %d, %v", item, early, earlyErr, got, err)
			}
		})
	}
	produce(t, func(ctx context.Context, roll, item int) {
		switch {
		case roll < 45:
			if result, err := b.Submit(ctx, item); err == nil {
				follow(ctx, item, result)
			}
		case roll < 70:
			results, _ := b.SubmitAll(ctx, item, item+1) // a refusal leaves no results
			for i, result := range results {
				follow(ctx, item+i, result)
			}
		case roll < 80:
			if result, err := b.TrySubmit(item); err == nil {
				follow(ctx, item, result)
			}
		case roll < 81:
			sink.end(b.Cancel())
		default:
			meddle(ctx, t, b, roll, cfg.MaxQueued, cfg.MaxSize*cfg.MaxInFlight)
		}
	})
	sink.settle(t, b)
	waiters.Wait()
	matches(t, "waiting for every result", patience.Err())
	equal(t, "results with an answer", answered.Load(), b.Stats().Delivered)
}

func TestDoThatRacesCancellationAndCloseGetsItsOwnAnswer(t *testing.T) {
	const callers, each = 32, 6
	for round := range 200 {
		book := newLedger(callers * each)
		b, err := sheaf.NewBatcher(func(_ context.Context, batch []int) ([]int, error) {
			runtime.Gosched()
			book.end(batch)
			return mirrorAll(batch), nil
		}, sheaf.Config[int]{MaxSize: 8, MaxQueued: 4 << (round % 4), MaxInFlight: 1 + round%3, ReuseBatches: round%2 == 0})
		must(t, err)

		var group sync.WaitGroup
		var left atomic.Int64
		for c := range callers {
			group.Go(func() {
				for item := c * each; item < (c+1)*each; item++ {
					ctx, cancel := context.WithCancel(t.Context())
					if item%3 == 0 {
						group.Go(cancel)
					}
					if item == round%(callers*each) {
						group.Go(func() { matches(t, "Close", b.Close(t.Context())) })
					}
					got, err := b.Do(ctx, item)
					if err == nil || errors.Is(err, sheaf.ErrInDoubt) {
						book.answer(nil, item)
					}
					if err == nil {
						equal(t, "the answer", got, mirror(item))
					} else if !errors.Is(err, sheaf.ErrClosed) {
						matches(t, "Do", err, context.Canceled, ctx.Err())
						if !errors.Is(err, sheaf.ErrInDoubt) {
							left.Add(1)
						}
					}
					cancel()
				}
			})
		}
		group.Wait()
		stats := b.Stats()
		if stats.Canceled > left.Load() {
			t.Fatalf("%d items were withdrawn, but only %d callers left with no doubt", stats.Canceled, left.Load())
		}
		stats.Accepted, stats.Canceled = stats.Accepted-stats.Canceled, 0 // The ledger has no withdrawn item.
		book.check(t, stats)
	}
}

func keyedStorm(t *testing.T, cfg sheaf.Config[int]) {
	const keys = 7
	keyOf := func(item int) int { return item / 2 % keys }
	sink := newFlakySink()
	var running atomic.Int64
	var busy [keys]atomic.Bool
	k, err := sheaf.NewKeyed(func(ctx context.Context, key int, batch []int) error {
		defer running.Add(-1)
		defer busy[key].Store(false)
		if n, overlaps := running.Add(1), busy[key].Swap(true); n > int64(cfg.MaxInFlight) || overlaps {
			t.Errorf("%d handlers are running; two for key %d: %v", n, key, overlaps)
		}
		for _, item := range batch {
			equal(t, "the key", key, keyOf(item))
		}
		return sink.write(ctx, batch)
	}, sheaf.KeyedConfig[int, int]{
		MaxSize: cfg.MaxSize, MaxWait: cfg.MaxWait, MaxQueued: cfg.MaxQueued, MaxQueuedPerKey: 12,
		Overflow: cfg.Overflow, MaxInFlight: cfg.MaxInFlight, Retry: cfg.Retry, FailurePolicy: cfg.FailurePolicy,
		Logger: cfg.Logger, ReuseBatches: cfg.ReuseBatches,
		OnDrop: func(_ context.Context, _ int, items []int, _ error) { sink.end(items) },
	})
	must(t, err)
	produce(t, func(ctx context.Context, roll, item int) {
		switch key := keyOf(item); {
		case roll < 40:
			sink.answer(k.Add(ctx, key, item), item)
		case roll < 62:
			sink.answer(k.AddAll(ctx, key, item, item+1), item, item+1)
		case roll < 72:
			sink.answer(k.TryAdd(key, item), item)
		case roll < 75:
			_ = k.FlushKey(ctx, key) // as for Flush
		case roll < 77:
			sink.end(k.CancelKey(key))
		case roll < 78:
			for _, removed := range k.Cancel() {
				sink.end([]int{removed.Item})
			}
		case roll < 85:
			for _, halted := range k.Halted() {
				k.ResumeKey(halted)
			}
		default:
			meddle(ctx, t, k, roll, cfg.MaxQueued*3/2, cfg.MaxSize*keys) // keys may fill the backlog and then fail
		}
	})
	sink.settle(t, k)
}

func TestHealthyKeysKeepTheirOrderBesideAStuckOne(t *testing.T) {
	const keys, each, stuckKey = 24, 600, -1
	var next [keys]int // plain, so that the race detector reports handlers that overlap within a key
	k, err := sheaf.NewKeyed(func(_ context.Context, key int, batch []int) error {
		if key == stuckKey {
			return errDown
		}
		for _, seq := range batch {
			equal(t, "the next item", seq, next[key])
			next[key] = seq + 1
		}
		return nil
	}, sheaf.KeyedConfig[int, int]{
		MaxSize: 8, MaxWait: 100 * time.Microsecond, MaxQueued: 100, MaxQueuedPerKey: 10, MaxInFlight: 3,
		Retry:  backoff.Policy{Initial: 10 * time.Microsecond, Max: 100 * time.Microsecond},
		Logger: slog.New(slog.DiscardHandler), ReuseBatches: true,
	})
	must(t, err)
	stuck := 0
	for k.TryAdd(stuckKey, stuck) == nil {
		stuck++
	}

	var group sync.WaitGroup
	for key := range keys {
		group.Go(func() {
			for seq := 0; seq < each && !t.Failed(); seq++ {
				matches(t, "Add", k.Add(t.Context(), key, seq))
				if seq%170 == 0 {
					matches(t, "FlushKey", k.FlushKey(t.Context(), key))
					equal(t, "items delivered at FlushKey", next[key], seq+1)
				}
			}
		})
	}
	group.Wait()

	var lost *sheaf.UndeliveredError[sheaf.KeyedItem[int, int]]
	if !errors.As(k.Close(t.Context()), &lost) {
		t.Fatal("Close did not report the stuck key")
	}
	equal(t, "Delivered", k.Stats().Delivered, keys*each)
	equal(t, "items handed back", len(lost.Items), stuck)
	for seq, got := range lost.Items {
		equal(t, "the item handed back", got, sheaf.KeyedItem[int, int]{Key: stuckKey, Item: seq})
	}
}
