package sheaf_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestCloseSendsWithoutWaitingAndThenRefusesAdds(t *testing.T) {
	timeline(t, config{MaxWait: time.Minute}, func(r *rig) {
		r.add("a")
		r.close().returns(0)
		r.wantCalls("[a] at 0")
		r.startAdd(r.t.Context(), "b").returns(0, sheaf.ErrClosed)
		r.startAdd(r.t.Context(), "b c").returns(0, sheaf.ErrClosed)
		matches(r.t, "TryAdd", r.tryAdd("b"), sheaf.ErrClosed)
		r.close().returns(0)
		r.flush().returns(0)
	})
}

func TestCloseRefusesBlockedAddsBeforeItDrains(t *testing.T) {
	timeline(t, config{MaxQueued: 1}, func(r *rig) {
		release := r.occupy()
		r.add("a")
		blocked := r.startAdd(r.t.Context(), "b")
		closing := r.close()
		blocked.returns(0, sheaf.ErrClosed)
		r.at(10)
		release()
		closing.returns(10)
		r.wantCalls("[z] at 0", "[a] at 10")
	})
}

func TestCloseReturnsEverythingAtItsDeadlineWhenTheSinkIsDown(t *testing.T) {
	timeline(t, config{MaxWait: wait}, func(r *rig) {
		r.always(fail(errDown))
		r.add(numbers(1, 1000))
		r.closeWithin(2*time.Second).
			returns(2000, sheaf.ErrClosed, errDown, context.DeadlineExceeded).
			leaves(loss{1000, 100, numbers(1, 1000)})
		equal(r.t, "Failed", r.buf.Stats().Failed, 1000)
	}, withoutOnDrop)
}

func TestCloseWithADeadlineRetriesAKeptBatchBriskly(t *testing.T) {
	timeline(t, keeping(), func(r *rig) {
		r.script("a", slices.Repeat([]step{fail(errDown)}, 5)...)
		r.add("a")
		r.at(400)
		r.closeWithin(time.Minute).returns(600)
		r.wantCalls("[a] at 32", "[a] at 132", "[a] at 332", "[a] at 400", "[a] at 500", "[a] at 600")
	})
}

func TestCloseNeverShortensRetryAfter(t *testing.T) {
	timeline(t, keeping(), func(r *rig) {
		r.script("a", fail(backoff.RetryAfter(time.Second, errDown)))
		r.add("a")
		r.closeWithin(time.Minute).returns(1000)
	})
}

func TestCloseWithoutADeadlineGivesAKeptBatchOneRound(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxWait: wait, Retry: attempts(2), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.always(fail(errDown))
		r.add("a b c")
		r.close().returns(100, sheaf.ErrClosed, errDown).leaves(loss{3, 2, "a b c"})
		r.at(60_000)
		r.wantCalls("[a b] at 0", "[a b] at 100")
		r.wantReports()
	}, withoutOnDrop)
}

func TestCloseCancelsTheHandlerAndStartsNothingMore(t *testing.T) {
	timeline(t, config{MaxSize: 1}, func(r *rig) {
		stopped := make(chan time.Duration, 1)
		r.script("a", func(ctx context.Context) error {
			defer func() { stopped <- time.Since(r.start) }()
			return hang(ctx)
		})
		r.add("a b")
		r.closeWithin(50*ms).returns(50, sheaf.ErrClosed, context.DeadlineExceeded).leaves(loss{2, 1, "a b"})
		equal(r.t, "time at which the handler was cancelled", <-stopped, 50*ms)
		r.at(60_000)
		r.wantCalls("[a] at 0")
		r.wantReports()
	}, withoutOnDrop)
}

func TestCloseDoesNotWaitForAHandlerThatIgnoresItsContext(t *testing.T) {
	for name, verdict := range map[string]error{"late success": nil, "late failure": errDown} {
		t.Run(name, func(t *testing.T) {
			timeline(t, config{MaxSize: 1}, func(r *rig) {
				r.script("a", takes(time.Second, verdict))
				r.add("a b")
				r.closeWithin(50*ms).returns(50, context.DeadlineExceeded).leaves(loss{count: 2, inDoubt: 1})
				before := r.buf.Stats()
				r.at(60_000)
				equal(r.t, "Stats after the handler returned", r.buf.Stats(), before)
				r.wantCalls("[a] at 0")
			})
		})
	}
}

func TestCloseHandsItsLeftoversToOnDropBeforeItReturns(t *testing.T) {
	timeline(t, config{MaxSize: 2}, func(r *rig) {
		r.onDrop = func(ctx context.Context, _ []string, reason error) {
			time.Sleep(30 * ms)
			matches(r.t, "OnDrop's context", ctx.Err())
			matches(r.t, "OnDrop's reason", reason, sheaf.ErrClosed)
		}
		r.always(hang)
		r.add("a b c")
		r.closeWithin(50*ms).returns(80, sheaf.ErrClosed).leaves(loss{count: 3, inDoubt: 2})
		r.wantDrops("[a b c] at 50")
		equal(r.t, "doubt in OnDrop's reason", lossOf(r.t, r.drops[0].reason).inDoubt, 2)
	})
}

func TestCloseWaitsForARunningOnDropOfShedItems(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxQueued: 1, Overflow: sheaf.DropNewest}, func(r *rig) {
		r.onDrop = func(context.Context, []string, error) { time.Sleep(100 * ms) }
		add := r.startAdd(r.t.Context(), "a b c")
		r.close().returns(100)
		add.returns(100)
	})
}

func TestCloseOfAHaltedBufferReturnsWhatItHolds(t *testing.T) {
	timeline(t, config{MaxSize: 1, FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", fail(backoff.Permanent(errRejected)))
		r.add("a b")
		r.closeWithin(time.Minute).returns(0, sheaf.ErrClosed, errRejected).leaves(loss{2, 0, "a b"})
		r.buf.Resume()
		r.wantCalls("[a] at 0")
	}, withoutOnDrop)
}

func TestCloseOfAHaltedBufferLetsRunningRoundsFinish(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxInFlight: 2, Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", takes(40*ms, nil))
		r.script("b", fail(errDown))
		r.add("a b c")
		r.close().returns(40, sheaf.ErrClosed, errDown).leaves(loss{2, 1, "b c"})
	}, withoutOnDrop)
}

func TestCloseOfAHaltedBufferThatHoldsNothingSucceeds(t *testing.T) {
	timeline(t, config{Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a")
		r.cancel("a")
		r.close().returns(0)
	})
}

func TestCloseReportsAnEarlierLoss(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a")
		r.at(100)
		r.close().returns(100, errDown).leaves(loss{count: 1, inDoubt: 1})
	})
}

func TestLaterCallsShareTheOutcomeOfTheFirstCloseWithoutItsItems(t *testing.T) {
	timeline(t, config{MaxSize: 1}, func(r *rig) {
		r.always(hang)
		r.add("a b")
		first, second, flush := r.closeWithin(50*ms), r.close(), r.flush()
		first.returns(50, sheaf.ErrClosed).leaves(loss{2, 1, "a b"})
		for _, later := range []*op{second, flush, r.close(), r.flush()} {
			later.returns(50, sheaf.ErrClosed, context.DeadlineExceeded).leaves(loss{count: 2, inDoubt: 1})
		}
	}, withoutOnDrop)
}

func TestImpatientSecondCloseDoesNotDisturbTheFirst(t *testing.T) {
	timeline(t, config{}, func(r *rig) {
		r.script("a", func(ctx context.Context) error {
			time.Sleep(100 * ms)
			return ctx.Err()
		})
		r.add("a")
		first := r.close()
		r.closeWithin(10*ms).returns(10, context.DeadlineExceeded)
		r.startFlush(r.within(10*ms)).returns(20, context.DeadlineExceeded)
		first.returns(100)
	})
}

func TestFlushThatWaitedBeforeCloseOwnsTheItemsItCovers(t *testing.T) {
	timeline(t, config{MaxSize: 1}, func(r *rig) {
		r.always(hang)
		r.add("a b")
		flush := r.flush()
		r.add("c")
		closing := r.closeWithin(50 * ms)
		flush.returns(50, sheaf.ErrClosed).leaves(loss{2, 1, "a b"})
		closing.returns(50, sheaf.ErrClosed).leaves(loss{3, 1, "c"})
	}, withoutOnDrop)
}

func TestCloseOfAnEmptyBufferSucceedsWithAnEndedContext(t *testing.T) {
	timeline(t, config{}, func(r *rig) { r.closeWithin(0).returns(0) })
}
