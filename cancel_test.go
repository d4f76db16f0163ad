package sheaf_test

import (
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestCancelTakesWaitingItemsAndLeavesTheRunningBatch(t *testing.T) {
	timeline(t, config{}, func(r *rig) {
		release := r.hold("a")
		r.add("a")
		r.add("b")
		flush := r.flush()
		r.cancel("b")
		r.at(10)
		release()
		flush.returns(10)
		r.add("c")
		r.wantCalls("[a] at 0", "[c] at 10")
		r.wantDrops()
	})
}

func TestCancelLeavesABatchBetweenAttempts(t *testing.T) {
	timeline(t, config{Retry: attempts(0)}, func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a")
		r.at(50)
		r.cancel("")
		r.at(500)
		r.wantCalls("[a] at 0", "[a] at 100")
	})
}

func TestCancelTakesAKeptBatchBetweenRoundsAndFreesItsSlot(t *testing.T) {
	timeline(t, config{MaxSize: 2, Retry: attempts(1), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a b c")
		r.at(50)
		r.cancel("a b c")
		r.add("d")
		r.at(500)
		r.flush().returns(500)
		r.wantCalls("[a b] at 0", "[d] at 50")
	})
}

func TestCancelSettlesAFlushThatWaitsOutRetryAfter(t *testing.T) {
	timeline(t, config{Retry: attempts(1), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(backoff.RetryAfter(time.Minute, errDown)))
		r.add("a")
		flush := r.flush()
		r.at(50)
		r.cancel("a")
		flush.returns(50)
	})
}

func TestCancelTakesAHaltedBatchButDoesNotResume(t *testing.T) {
	timeline(t, config{MaxSize: 1, Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a b")
		r.cancel("a b")
		matches(r.t, "TryAdd", r.tryAdd("c"), sheaf.ErrHalted)
		r.flush().returns(0, sheaf.ErrHalted, errDown)
		r.buf.Resume()
		r.add("d")
		r.wantCalls("[a] at 0", "[d] at 0")
	})
}

func TestCancelMakesRoomForBlockedAdds(t *testing.T) {
	timeline(t, config{MaxQueued: 1}, func(r *rig) {
		r.occupy()
		r.add("a")
		blocked := r.startAdd(r.t.Context(), "b")
		r.cancel("a")
		blocked.returns(0)
		equal(r.t, "Len", r.buf.Len(), 1)
	})
}
