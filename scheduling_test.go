package sheaf_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestLaterArrivalDoesNotPostponeTheBatch(t *testing.T) {
	timeline(t, config{MaxWait: wait}, func(r *rig) {
		r.add("a")
		r.at(20)
		r.add("b")
		r.at(500)
		r.wantCalls("[a b] at 32")
	})
}

func TestZeroWaitSendsAtOnceAndBatchesTheBacklog(t *testing.T) {
	timeline(t, config{}, func(r *rig) {
		r.always(takes(10*ms, nil))
		r.add("a")
		r.add("b")
		r.add("c")
		r.at(500)
		r.wantCalls("[a] at 0", "[b c] at 10")
	})
}

func TestFullBatchesGoAtOnceAndTheRemainderWaits(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		r.add("1 2 3 4 5")
		r.at(500)
		r.wantCalls("[1 2] at 0", "[3 4] at 0", "[5] at 32")
	})
}

func TestOverdueRemainderGoesWhenTheSlotIsFree(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		r.script("1", takes(100*ms, nil))
		r.add("1 2 3 4 5")
		r.at(500)
		r.wantCalls("[1 2] at 0", "[3 4] at 100", "[5] at 100")
	})
}

func TestRemainderKeepsItsOwnDeadline(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		release := r.hold("0")
		r.add("0")
		r.at(32)
		r.add("1")
		r.at(72)
		r.add("2")
		r.add("3")
		release()
		r.at(500)
		r.wantCalls("[0] at 32", "[1 2] at 72", "[3] at 104")
	})
}

func TestRemainderKeepsItsDeadlineFromTheMiddleOfABatch(t *testing.T) {
	timeline(t, config{MaxBytes: 10, SizeOf: declaredSize, MaxWait: wait}, func(r *rig) {
		r.add("a:4")
		r.at(10)
		r.add("b:4")
		r.at(20)
		r.add("c:4")
		r.at(500)
		r.wantCalls("[a:4 b:4] at 20", "[c:4] at 52")
	})
}

func TestSurvivorDoesNotInheritTheDeadlineOfAShedItem(t *testing.T) {
	cfg := config{MaxWait: wait, MaxQueuedBytes: 10, SizeOf: declaredSize, Overflow: sheaf.DropOldest}
	timeline(t, cfg, func(r *rig) {
		release := r.occupy()
		r.add("a:6")
		r.at(10)
		r.add("b:2")
		r.at(20)
		r.add("c:5")
		release()
		r.at(500)
		r.wantDrops("[a:6] at 20")
		r.wantCalls("[z] at 0", "[b:2 c:5] at 42")
	})
}

func TestItemDoesNotInheritTheDeadlineOfACancelledItem(t *testing.T) {
	timeline(t, config{MaxWait: wait}, func(r *rig) {
		r.add("a")
		r.at(20)
		r.cancel("a")
		r.add("b")
		r.at(500)
		r.wantCalls("[b] at 52")
	})
}

func TestWaitCountsFromAcceptanceNotFromTheLastBatch(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: 500 * ms}, func(r *rig) {
		r.script("a", takes(20*ms, nil))
		r.add("a b")
		r.at(10)
		r.add("x")
		r.at(2000)
		r.wantCalls("[a b] at 0", "[x] at 510")
	})
}

func TestWaitOfABlockedAddCountsFromItsAdmission(t *testing.T) {
	timeline(t, config{MaxQueued: 2, MaxWait: wait}, func(r *rig) {
		release := r.occupy()
		r.add("a b")
		blocked := r.startAdd(r.t.Context(), "c")
		r.at(100)
		release()
		blocked.returns(100)
		r.at(500)
		r.wantCalls("[z] at 0", "[a b] at 100", "[c] at 132")
	})
}

func TestItemThatComesDueBehindASlowHandlerNeedsNoPush(t *testing.T) {
	timeline(t, config{MaxWait: 50 * ms}, func(r *rig) {
		r.always(takes(200*ms, nil))
		r.add("a")
		r.at(100)
		r.add("b")
		r.at(1000)
		r.wantCalls("[a] at 50", "[b] at 250")
	})
}

func TestFullBacklogStartsABatch(t *testing.T) {
	timeline(t, config{MaxSize: 10, MaxQueued: 3, MaxWait: time.Hour}, func(r *rig) {
		r.add("a b")
		r.wantCalls()
		r.add("c")
		r.wantCalls("[a b c] at 0")
	})
}

func TestAddThatDoesNotFitStartsABatchInsteadOfBlocking(t *testing.T) {
	timeline(t, config{MaxSize: 10, MaxQueued: 4, MaxWait: wait}, func(r *rig) {
		r.add("a b")
		r.add("c d e")
		r.at(500)
		r.wantCalls("[a b] at 0", "[c d e] at 32")
	})
}

func TestTryAddIsNotRefusedWhileASlotIsFree(t *testing.T) {
	timeline(t, config{MaxQueuedBytes: 10, SizeOf: declaredSize, MaxWait: wait}, func(r *rig) {
		r.add("a:6")
		matches(r.t, "TryAdd", r.tryAdd("b:6"))
		r.at(500)
		r.wantCalls("[a:6] at 0", "[b:6] at 32")
	})
}

func TestSteadyTrickleUnderDropOldestIsAllDelivered(t *testing.T) {
	timeline(t, config{MaxQueued: 2, MaxWait: wait, Overflow: sheaf.DropOldest}, func(r *rig) {
		for i := range 6 {
			r.at(i)
			r.add(strconv.Itoa(i))
		}
		r.wantCalls("[0 1] at 1", "[2 3] at 3", "[4 5] at 5")
		r.wantDrops()
	})
}

func TestBatchLeavesTheBacklogBeforeTheAddReturns(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		r.hold("a")
		must(r.t, r.offer(r.t.Context(), "a"))
		must(r.t, r.offer(r.t.Context(), "b"))
		equal(r.t, "Len", r.buf.Len(), 0)
		r.cancel("")
	})
}

func TestPausingBatchHoldsItsSlot(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxInFlight: 2, Retry: backoff.Policy{Initial: time.Second, Jitter: backoff.NoJitter}}, func(r *rig) {
		r.script("a", fail(errDown))
		r.script("b", takes(50*ms, nil))
		r.add("a b c")
		r.at(2000)
		r.wantCalls("[a] at 0", "[b] at 0", "[c] at 50", "[a] at 1000")
	})
}

func TestSeveralSlotsStartBatchesInOrder(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxInFlight: 2, MaxWait: wait}, func(r *rig) {
		r.script("1", takes(100*ms, nil))
		r.always(takes(40*ms, nil))
		r.add(numbers(1, 9))
		r.at(500)
		r.wantCalls("[1 2] at 0", "[3 4] at 0", "[5 6] at 40", "[7 8] at 80", "[9] at 100")
	})
}

func TestItemAddedByTheHandlerStartsAfterItEnds(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxWait: wait}, func(r *rig) {
		r.script("a", func(ctx context.Context) error {
			defer time.Sleep(10 * ms)
			return r.offer(ctx, "b")
		})
		r.add("a")
		r.at(500)
		r.wantCalls("[a] at 0", "[b] at 10")
	})
}

func TestEmptyBufferNeverCallsTheHandler(t *testing.T) {
	timeline(t, config{MaxWait: wait}, func(r *rig) {
		r.flush().returns(0)
		r.add("")
		r.at(500)
		r.close().returns(500)
		r.wantCalls()
	})
}

func TestHandlerIsIndependentOfTheCallersContext(t *testing.T) {
	type callerKey struct{}
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		r.always(func(ctx context.Context) error {
			time.Sleep(10 * ms)
			matches(r.t, "the handler's context", ctx.Err())
			equal(r.t, "the caller's value in the handler's context", ctx.Value(callerKey{}), nil)
			return nil
		})
		ctx := context.WithValue(r.within(ms), callerKey{}, true)
		r.startAdd(ctx, "a b c").returns(0)
		r.startFlush(ctx).returns(1, context.DeadlineExceeded)
		r.at(500)
		r.wantCalls("[a b] at 0", "[c] at 10")
	})
}

func TestHandlerMayKeepItsSlices(t *testing.T) {
	var kept [][]int
	buf := newBuffer(t, func(_ context.Context, batch []int) error {
		kept = append(kept, batch)
		_ = append(batch, -1) // must not reach the items behind the batch
		return nil
	}, sheaf.Config[int]{MaxSize: 7})
	var want []int
	for i := range 5000 {
		must(t, buf.Add(t.Context(), i))
		want = append(want, i)
	}
	must(t, buf.Close(t.Context()))
	if !slices.Equal(slices.Concat(kept...), want) {
		t.Error("the batches changed after the handler returned")
	}
}

func TestAddAllDoesNotKeepTheCallersSlice(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig) {
		release := r.occupy()
		items := []string{"a", "b"}
		must(r.t, r.buf.AddAll(r.t.Context(), items...))
		r.tally(r.accepted, items)
		clear(items)
		release()
		r.wantCalls("[z] at 0", "[a b] at 0")
	})
}

func TestReusedBatchIsStableThroughRetries(t *testing.T) {
	cfg := config{MaxSize: 2, ReuseBatches: true, Retry: attempts(2), FailurePolicy: sheaf.Keep}
	timeline(t, cfg, func(r *rig) {
		r.script("c", fail(errDown))
		r.add("a b")
		r.add("c d")
		r.add("e f g")
		r.at(500)
		r.wantCalls("[a b] at 0", "[c d] at 0", "[c d] at 100", "[e f] at 100", "[g] at 100")
	})
}
