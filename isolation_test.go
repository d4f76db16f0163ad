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

// In these cases one slow or failed thing must not cost the others anything.

func TestDefaultTimeoutNeverGivesAnItemUp(t *testing.T) {
	for name, tc := range map[string]struct {
		retryIf func(error, int) bool
		mark    func(error) error
	}{
		"RetryIf":    {func(err error, _ int) bool { return errors.Is(err, errDown) }, func(err error) error { return err }},
		"Permanent":  {nil, backoff.Permanent},
		"sure Split": {nil, func(err error) error { return sheaf.Split(backoff.Permanent(err)) }},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := config{FailurePolicy: sheaf.Keep, Retry: attempts(5)}
			cfg.Retry.RetryIf = tc.retryIf
			onEveryType(t, cfg, func(r *rig) {
				r.script("a", func(ctx context.Context) error { return tc.mark(hang(ctx)) })
				r.add("a b")
				r.at(70_000)
				r.wantCalls("[a b] at 0", "[a b] at 60100")
				r.wantDrops()
			})
		})
	}
}

func TestCallerThatIsBusyInOnDropHoldsUpNoBatch(t *testing.T) {
	cfg := config{MaxQueued: 1, Overflow: sheaf.DropOldest}
	play := func(r *rig, call func() error) {
		r.onDrop = func(context.Context, []string, error) { time.Sleep(time.Minute) }
		release := r.occupy()
		r.add("a")
		r.tally(r.accepted, []string{"b"})
		waiting := r.begin("the caller of b", call)
		release()
		r.add("c")
		r.wantCalls("[z] at 0", "[b] at 0", "[c] at 0")
		waiting.returns(60_000)
	}
	timelineOf(t, func(r *rig) *sheaf.Buffer[string] { return newBuffer(r.t, r.handle, r.cfg) }, cfg, func(r *rig, b *sheaf.Buffer[string]) {
		play(r, func() error { return b.Deliver(r.t.Context(), "b") })
	})
	batcherTimeline(t, cfg, func(r *rig, b *batcherFront) {
		play(r, func() error {
			_, err := b.DoNow(r.t.Context(), "b")
			return err
		})
	})
}

func TestKeysThatFailedLongAgoSendEarlyInsteadOfShedding(t *testing.T) {
	for _, overflow := range []sheaf.Overflow{sheaf.DropOldest, sheaf.DropNewest} {
		synctest.Test(t, func(t *testing.T) {
			k := newManyKeys(t, func(_ context.Context, _ int, batch []int) error {
				if batch[0] == 0 {
					return errForGood
				}
				return nil
			}, manyKeys{MaxWait: time.Second, MaxQueued: 1000, Overflow: overflow})
			for item := range 41 {
				for key := range 20 {
					must(t, k.Add(t.Context(), key, item))
					synctest.Wait()
				}
				if item == 0 {
					matches(t, "Flush", k.Flush(t.Context()), errRejected)
				}
			}
			must(t, k.Close(t.Context()))
			equal(t, "Delivered", k.Stats().Delivered, 800)
		})
	}
}

func TestLargeItemDoesNotWaitForFailingKeysToDrain(t *testing.T) {
	cfg := config{MaxSize: 1, MaxQueuedBytes: 1000, SizeOf: declaredSize}
	timelineOf(t, perKey(0), cfg, func(r *rig, _ keyedFront) {
		for _, key := range []string{"a", "b", "c", "d", "e"} {
			r.script(key+"1:100", fail(backoff.RetryAfter(time.Minute, errDown)))
			r.addEach(key + "1:100 " + key + "2:100")
		}
		r.addEach("f1:600 g1:1")
		equal(r.t, "Delivered", r.buf.Stats().Delivered, 2)
	})
}

func TestSlowCallbacksOfSomeKeysLeaveSlotsForTheOthers(t *testing.T) {
	timelineOf(t, perKey(0), config{}, func(r *rig, k keyedFront) {
		r.onDrop = func(context.Context, []string, error) { time.Sleep(time.Minute) }
		for key := 'a'; key < 'a'+20; key++ {
			r.script(string(key)+"1", fail(errForGood))
			r.add(string(key) + "1")
		}
		r.add("z1")
		k.flushKey("z").returns(0)
	})
}

func TestFlushBlamesOnlyTheBatchesThatAreLeft(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxInFlight: 2, Retry: attempts(0)}, func(r *rig) {
		r.script("a", fail(errDown), takes(500*ms, nil))
		r.script("b", fail(errRejected), takes(5000*ms, nil))
		r.add("a")
		first := r.startFlush(r.within(200 * ms))
		r.add("b")
		first.returns(200, errDown)
		r.at(1000)
		if err := r.startFlush(r.within(ms)).returns(1001, errRejected).err; errors.Is(err, errDown) {
			t.Errorf("Flush blames a batch that was delivered: %v", err)
		}
	})
}

func TestKeysAreForgottenWhenTheirPausesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := liveHeap()
		k := newManyKeys(t, func(context.Context, int, []int) error { return backoff.RetryAfter(time.Minute, errDown) },
			manyKeys{FailurePolicy: sheaf.Discard, Retry: attempts(1)})
		for key := range 10_000 {
			must(t, k.Add(t.Context(), key, key))
		}
		matches(t, "Flush", k.Flush(t.Context()), errDown)
		pausing := liveHeap() - before
		time.Sleep(time.Hour)
		if kept := liveHeap() - before; kept > pausing/4 {
			t.Errorf("%d of %d bytes are kept", kept, pausing)
		}
		must(t, k.Close(t.Context()))
	})
}
