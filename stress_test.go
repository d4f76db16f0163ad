package sheaf_test

import (
	"context"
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

func TestEveryMethodAtOnceUnderEveryPolicy(t *testing.T) {
	overflows := map[string]sheaf.Overflow{"Block": sheaf.Block, "DropOldest": sheaf.DropOldest, "DropNewest": sheaf.DropNewest}
	policies := map[string]sheaf.FailurePolicy{"Keep": sheaf.Keep, "Discard": sheaf.Discard, "Halt": sheaf.Halt}
	for overflowName, overflow := range overflows {
		for policyName, policy := range policies {
			for _, slots := range []int{1, 4} {
				t.Run(fmt.Sprint(overflowName, ",", policyName, ",", slots), func(t *testing.T) {
					storm(t, sheaf.Config[int]{Overflow: overflow, FailurePolicy: policy, MaxInFlight: slots, ReuseBatches: slots > 1})
				})
			}
		}
	}
}

func storm(t *testing.T, cfg sheaf.Config[int]) {
	const producers, each = 8, 1500
	book := newLedger(producers * each)
	var attempt atomic.Int64
	var healed atomic.Bool
	cfg.MaxSize, cfg.MaxQueued, cfg.MaxWait = 16, 48, 50*time.Microsecond
	cfg.Retry = backoff.Policy{Attempts: 2, Initial: time.Microsecond, Max: 20 * time.Microsecond}
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.OnDrop = func(_ context.Context, items []int, _ error) { book.end(items) }
	buf := newBuffer(t, func(_ context.Context, batch []int) error {
		runtime.Gosched()
		switch n := attempt.Add(1) % 23; {
		case healed.Load():
		case n == 0:
			panic("boom")
		case n < 4:
			return errDown
		}
		book.end(batch)
		return nil
	}, cfg)

	var group sync.WaitGroup
	for p := range producers {
		group.Go(func() {
			rng := rand.New(rand.NewPCG(uint64(p), 0))
			for item := p * each; item < (p+1)*each; item += 2 {
				ctx, cancel := context.WithTimeout(t.Context(), pick(rng, 20*time.Microsecond, 5*ms))
				switch roll := rng.IntN(100); {
				case roll < 45:
					book.answer(buf.Add(ctx, item), item)
				case roll < 70:
					book.answer(buf.AddAll(ctx, item, item+1), item, item+1)
				case roll < 80:
					book.answer(buf.TryAdd(item), item)
				case roll < 83:
					_ = buf.Flush(ctx) // any outcome is possible, and OnDrop does the accounting
				case roll < 84:
					book.end(buf.Cancel())
				case roll < 92:
					buf.Resume()
				default:
					if s := buf.Stats(); !balanced(s) || s.Queued > 48 || s.Sending > int64(16*cfg.MaxInFlight) {
						t.Errorf("impossible snapshot %+v", s)
					}
				}
				cancel()
			}
		})
	}
	group.Wait()

	healed.Store(true)
	for deadline := time.Now().Add(20 * time.Second); buf.Pending(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the buffer did not drain by itself: %+v", buf.Stats())
		}
		buf.Resume()
	}
	_ = buf.Close(t.Context()) // it may report a batch that was discarded earlier
	book.check(t, buf.Stats())
}
