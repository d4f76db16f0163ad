package sheaf_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestEachFlushDeliversTheItemBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, last := time.Now(), -1
		buf := newBuffer(t, func(_ context.Context, batch []int) error {
			last = batch[0]
			return nil
		}, sheaf.Config[int]{MaxWait: time.Hour})
		for i := range 10_000 {
			must(t, buf.Add(t.Context(), i))
			must(t, buf.Flush(t.Context()))
			if last != i {
				t.Fatalf("Flush returned before item %d was delivered", i)
			}
		}
		equal(t, "time taken", time.Since(start), 0)
	})
}

func TestFlushDoesNotHurryLaterItems(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		release := r.hold("a")
		r.script("c", takes(5*ms, nil))
		r.add("a b c d")
		flush := r.flush()
		r.add("e")
		release()
		flush.returns(5)
		r.at(500)
		r.wantCalls("[a b] at 0", "[c d] at 0", "[e] at 32")
	})
}

func TestEachFlushLeavesABatchBoundary(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		release := r.hold("a")
		r.always(takes(5*ms, nil))
		r.add("a b c")
		first := r.flush()
		r.add("d")
		second := r.flush()
		r.add("e")
		release()
		first.returns(5)
		second.returns(10)
		r.at(500)
		r.wantCalls("[a b] at 0", "[c] at 0", "[d] at 5", "[e] at 32")
	})
}

func TestFlushWaitsForABatchThatStartedBySize(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		r.always(takes(70*ms, nil))
		r.add("a b")
		r.flush().returns(70)
	})
}

func TestFlushWaitsForTheSlowestCoveredBatchOnly(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxInFlight: 3}, func(r *rig) {
		r.script("a", takes(70*ms, nil))
		r.hold("c")
		r.add("a b")
		flush := r.flush()
		r.add("c")
		flush.returns(70)
	})
}

func TestFlushDoesNotCoverABlockedAdd(t *testing.T) {
	timeline(t, config{MaxQueued: 2, MaxWait: wait}, func(r *rig) {
		release := r.occupy()
		r.add("a b")
		blocked := r.startAdd(r.t.Context(), "c")
		flush := r.flush()
		release()
		blocked.returns(0)
		flush.returns(0)
		r.at(500)
		r.wantCalls("[z] at 0", "[a b] at 0", "[c] at 32")
	})
}

func TestItemThatComesDueDuringAFlushGoesRightAfterIt(t *testing.T) {
	for name, causes := range map[string][]error{"delivered": nil, "failed": {errDown}} {
		t.Run(name, func(t *testing.T) {
			timeline(t, discarding(), func(r *rig) {
				r.script("a", takes(100*ms, errors.Join(causes...)))
				r.add("a")
				flush := r.flush()
				r.add("b")
				flush.returns(100, causes...)
				r.wantCalls("[a] at 0", "[b] at 100")
			})
		})
	}
}

func TestFlushReturnsThoughTheHandlerKeepsAdding(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		r.always(func(ctx context.Context) error {
			time.Sleep(10 * ms)
			return r.offer(ctx, "x y")
		})
		r.add("a b c")
		r.flush().returns(20)
	})
}

func TestSheddingLaterItemsDoesNotSettleAFlush(t *testing.T) {
	timeline(t, config{MaxQueued: 2, MaxWait: wait, Overflow: sheaf.DropNewest}, func(r *rig) {
		release := r.occupy()
		r.script("a", takes(10*ms, nil))
		r.add("a b")
		flush := r.flush()
		r.add("c d")
		r.wantDrops("[c d] at 0")
		release()
		flush.returns(10)
	})
}

func TestSheddingCoveredItemsSettlesThem(t *testing.T) {
	timeline(t, config{MaxQueued: 2, MaxWait: wait, Overflow: sheaf.DropOldest}, func(r *rig) {
		release := r.occupy()
		r.hold("c")
		r.add("a b")
		flush := r.flush()
		r.add("c d")
		r.wantDrops("[a b] at 0")
		flush.waits()
		release()
		flush.returns(0)
	})
}

func TestFlushSkipsTheWaitButNoPauseBetweenAttempts(t *testing.T) {
	cfg := config{MaxWait: 500 * ms, Retry: backoff.Policy{Initial: 400 * ms, Jitter: backoff.NoJitter}}
	timeline(t, cfg, func(r *rig) {
		r.script("a", fail(errDown), fail(errDown))
		r.add("a")
		first := r.flush()
		r.at(600)
		second := r.flush()
		first.returns(1200)
		second.returns(1200)
		r.wantCalls("[a] at 0", "[a] at 400", "[a] at 1200")
	})
}

func TestFlushReportsAKeptBatchAndTheNextFlushSkipsThePause(t *testing.T) {
	cfg := keeping()
	cfg.MaxSize = 2
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.add("a b c")
		r.flush().returns(10, errDown).leaves(loss{count: 3, inDoubt: 2})
		r.flush().returns(10)
		r.wantCalls("[a b] at 0", "[a b] at 10", "[c] at 10")
		r.wantReports()
	}, withoutOnDrop)
}

func TestFlushNeverShortensRetryAfter(t *testing.T) {
	for name, round := range map[string]int{"between attempts": 2, "between rounds": 1} {
		t.Run(name, func(t *testing.T) {
			timeline(t, config{Retry: attempts(round), FailurePolicy: sheaf.Keep}, func(r *rig) {
				r.script("a", fail(backoff.RetryAfter(time.Minute, errDown)))
				r.add("a")
				r.at(10)
				r.flush().returns(60_000)
				r.wantCalls("[a] at 0", "[a] at 60000")
			})
		})
	}
}

func TestFlushWithSeveralSlotsWaitsForEveryBatchThatCanMove(t *testing.T) {
	cfg := keeping()
	cfg.MaxSize, cfg.MaxInFlight, cfg.Retry.Initial = 1, 2, time.Second
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.always(takes(40*ms, nil))
		r.add("a b c")
		r.flush().returns(80, errDown).leaves(loss{count: 1, inDoubt: 1})
	})
}

func TestFlushReturnsAtOnceWhenAnotherSlotHalts(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxInFlight: 2, Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.hold("a")
		r.script("b", takes(10*ms, errDown))
		r.add("a b")
		r.flush().returns(10, sheaf.ErrHalted, errDown).leaves(loss{count: 2, inDoubt: 2})
	})
}

func TestFlushReportsAnEarlierLossOnce(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a b")
		r.at(100)
		r.wantDrops("[a b] at 32")
		r.add("c")
		r.flush().returns(100, errDown).leaves(loss{count: 2, inDoubt: 2})
		r.flush().returns(100)
	})
}

func TestFlushGoesOnPastADiscardedBatch(t *testing.T) {
	cfg := discarding()
	cfg.MaxSize = 1
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.script("b", takes(10*ms, nil))
		r.add("a b")
		r.flush().returns(20, errDown).leaves(loss{count: 1, inDoubt: 1})
		r.flush().returns(20)
	})
}

func TestAbandonedFlushCancelsNothingAndStrandsNothing(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: time.Hour}, func(r *rig) {
		r.script("a", func(ctx context.Context) error {
			time.Sleep(100 * ms)
			return ctx.Err()
		})
		r.add("a b c")
		r.startFlush(r.within(10*ms)).returns(10, context.DeadlineExceeded).leaves(loss{count: 3, inDoubt: 2})
		r.at(500)
		r.wantCalls("[a b] at 0", "[c] at 100")
	})
}
