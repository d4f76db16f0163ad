package sheaf_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func discarding() config {
	return config{MaxWait: wait, Retry: attempts(1), FailurePolicy: sheaf.Discard}
}

func keeping() config {
	return config{MaxWait: wait, Retry: attempts(1), FailurePolicy: sheaf.Keep}
}

func TestWaitingFlushHearsOfAFailureInsteadOfOnError(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a b")
		r.flush().returns(0, errDown).leaves(loss{count: 2, inDoubt: 2})
		r.wantDrops("[a b] at 0")
		r.wantReports()
		r.wantLogged(0)
	})
}

func TestOnErrorHearsOfAFailureOnceTheFlushHasGone(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.script("a", takes(50*ms, errDown))
		r.add("a")
		r.startFlush(r.within(10*ms)).returns(10, context.DeadlineExceeded)
		r.at(50)
		r.wantReports(errDown)
	})
}

func TestOnErrorHearsOfABatchThatNoFlushCovers(t *testing.T) {
	cfg := keeping()
	cfg.MaxInFlight = 2
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(500*ms, nil))
		r.script("b", fail(errDown))
		r.add("a")
		flush := r.flush()
		r.add("b")
		flush.returns(500)
		r.wantReports(errDown)
	})
}

func TestFailureIsLoggedWithoutOnError(t *testing.T) {
	timeline(t, keeping(), func(r *rig) {
		r.script("secret", fail(errDown))
		r.add("secret")
		r.at(500)
		r.wantLogged(1, errDown.Error())
		r.wantLogged(0, "secret")
	}, withoutOnError)
}

func TestNilLoggerMeansTheDefaultLogger(t *testing.T) {
	var book logBook
	setDefaultLogger(t, book.logger())
	timeline(t, keeping(), func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a")
		r.at(500)
		equal(r.t, "records in the default logger", len(book.with(errDown.Error())), 1)
	}, withoutOnError, func(cfg *config) { cfg.Logger = nil })
}

func TestEarliestWaitingFlushOwnsTheItemsWithoutOnDrop(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.add("a b")
		first, second, closing := r.flush(), r.flush(), r.close()
		first.returns(10, errDown).leaves(loss{2, 2, "a b"})
		second.returns(10, errDown).leaves(loss{count: 2, inDoubt: 2})
		closing.returns(10, errDown).leaves(loss{count: 2, inDoubt: 2})
	}, withoutOnDrop)
}

func TestFlushThatGaveUpIsNoLongerAnOwner(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.script("a", takes(50*ms, errDown))
		r.add("a")
		impatient, patient := r.startFlush(r.within(10*ms)), r.flush()
		impatient.returns(10, context.DeadlineExceeded).leaves(loss{count: 1, inDoubt: 1})
		patient.returns(50, errDown).leaves(loss{1, 1, "a"})
	}, withoutOnDrop)
}

func TestFlushThatGivesUpStillHandsOverWhatItOwns(t *testing.T) {
	cfg := discarding()
	cfg.MaxSize = 1
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.hold("b")
		r.add("a b c")
		r.startFlush(r.within(50*ms)).returns(50, errDown, context.DeadlineExceeded).leaves(loss{3, 2, "a"})
	}, withoutOnDrop)
}

func TestOwnedItemsAreInOrderWhicheverBatchFailsFirst(t *testing.T) {
	cfg := discarding()
	cfg.MaxSize, cfg.MaxInFlight = 2, 2
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(20*ms, errDown))
		r.script("c", takes(10*ms, errRejected))
		r.add("a b c d")
		r.flush().returns(20, errDown, errRejected).leaves(loss{4, 4, "a b c d"})
	}, withoutOnDrop)
}

func TestDoubtReachesFromTheFrontToTheLastItemThatMayHaveLanded(t *testing.T) {
	cfg := discarding()
	cfg.MaxSize = 1
	timeline(t, cfg, func(r *rig) {
		r.script("a", takes(10*ms, backoff.Permanent(errRejected)))
		r.script("b", fail(errDown))
		r.script("c", fail(backoff.Permanent(errRejected)))
		r.add("a b c")
		r.flush().returns(10, errRejected).leaves(loss{3, 2, "a b c"})
	}, withoutOnDrop)
}

func TestLossWithNoOwnerIsLoggedByCountAndCause(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		secrets := strings.Repeat("secret ", 17)
		r.script("secret", fail(errDown))
		r.add(secrets)
		r.at(500)
		r.wantLogged(1, "=17", errDown.Error())
		r.wantLogged(0, "secret")
		r.flush().returns(500, errDown).leaves(loss{17, 17, strings.TrimSpace(secrets)})
	}, withoutOnDrop)
}

func TestErrorTextDoesNotRevealItems(t *testing.T) {
	var err error = &sheaf.UndeliveredError[string]{Count: 17, Items: []string{"secret"}, Err: errDown}
	matches(t, "UndeliveredError", err, errDown)
	if text := err.Error(); strings.Contains(text, "secret") || !strings.Contains(text, "17") || !strings.Contains(text, errDown.Error()) {
		t.Errorf("got %q, want the count and the cause without the items", text)
	}
}

func TestSheddingWithoutOnDropIsLoggedAtABoundedRate(t *testing.T) {
	timeline(t, config{MaxQueued: 1, Overflow: sheaf.DropNewest}, func(r *rig) {
		shed := func(n int) {
			for range n {
				r.add("secret")
				r.ownerless("secret")
			}
		}
		release := r.occupy()
		r.add("a")
		shed(30)
		r.at(9999)
		shed(7)
		r.wantLogged(1)
		r.wantLogged(1, "count=1 ")
		r.at(10_001)
		shed(24)
		r.wantLogged(2)
		r.wantLogged(1, "count=36 ")
		release()
		r.close().returns(10_001)
		r.wantLogged(3)
		r.wantLogged(1, "count=24 ")
		r.wantLogged(0, "secret")
		equal(r.t, "Dropped", r.buf.Stats().Dropped, 61)
	}, withoutOnDrop)
}

func TestBatchIsNotSettledUntilItsCallbacksReturn(t *testing.T) {
	cfg := discarding()
	cfg.MaxSize = 1
	timeline(t, cfg, func(r *rig) {
		r.onError = func(context.Context, error) { time.Sleep(20 * ms) }
		r.onDrop = func(context.Context, []string, error) { time.Sleep(30 * ms) }
		r.script("a", fail(errDown))
		r.add("a")
		r.at(10)
		equal(r.t, "Pending during the callbacks", r.buf.Pending(), true)
		flush := r.flush()
		r.add("b")
		flush.returns(50, errDown)
		r.wantCalls("[a] at 0", "[b] at 50")
	})
}

func TestNeitherTimeoutNorCloseCancelsACallback(t *testing.T) {
	cfg := discarding()
	cfg.MaxSize, cfg.Timeout = 1, 10*ms
	timeline(t, cfg, func(r *rig) {
		write := func(ctx context.Context) {
			time.Sleep(100 * ms)
			matches(r.t, "the callback's context", ctx.Err())
		}
		r.onError = func(ctx context.Context, _ error) { write(ctx) }
		r.onDrop = func(ctx context.Context, _ []string, _ error) { write(ctx) }
		r.always(hang)
		r.add("a b")
		r.at(20)
		closing := r.closeWithin(10 * ms)
		closing.await()
		matches(r.t, "Close", closing.err, sheaf.ErrClosed, context.DeadlineExceeded)
		if closing.at < 210*ms {
			r.t.Errorf("Close returned at %v, before the callbacks of [a] ended at 210ms", closing.at)
		}
		equal(r.t, "OnDrop calls", len(r.drops), 2)
	})
}

func TestKeptBatchIsRetriedAfterOnErrorPanics(t *testing.T) {
	timeline(t, keeping(), func(r *rig) {
		r.onError = func(context.Context, error) { panic("boom") }
		r.script("a", fail(errDown))
		r.add("a")
		r.at(500)
		r.wantLogged(1, "boom")
		r.wantCalls("[a] at 32", "[a] at 132")
	})
}

func TestBufferGoesOnAfterOnDropPanics(t *testing.T) {
	cfg := discarding()
	cfg.MaxQueued, cfg.Overflow = 1, sheaf.DropOldest
	timeline(t, cfg, func(r *rig) {
		r.onDrop = func(context.Context, []string, error) { panic("boom") }
		r.script("a", takes(10*ms, errDown))
		r.add("a")
		r.add("b")
		r.add("c")
		r.at(500)
		r.wantDrops("[b] at 0", "[a] at 10")
		r.wantLogged(1, "boom")
		r.at(10_000)
		r.wantLogged(2, "boom")
		r.wantCalls("[a] at 0", "[c] at 10")
	})
}

func TestBufferGoesOnAfterACallbackExitsItsGoroutine(t *testing.T) {
	timeline(t, discarding(), func(r *rig) {
		r.onError = func(context.Context, error) { runtime.Goexit() }
		r.onDrop = func(context.Context, []string, error) { runtime.Goexit() }
		r.script("a", fail(errDown))
		r.add("a")
		r.at(100)
		r.add("b")
		r.at(500)
		r.wantDrops("[a] at 32")
		r.wantCalls("[a] at 32", "[b] at 132")
	})
}
