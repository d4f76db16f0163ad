package sheaf_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// In these timelines the item "a1" has the key "a".

func deliverKeyed[K comparable, T any](context.Context, K, []T) error { return nil }

// addEach adds items one by one, so that their keys may differ.
func (r *rig) addEach(list string) {
	r.t.Helper()
	for item := range strings.FieldsSeq(list) {
		r.add(item)
	}
}

// blamedKeys lists the keys of the KeyErrors within err.
func blamedKeys(err error) (keys []string) {
	switch e := err.(type) { //nolint:errorlint // errors.As would stop at the first.
	case *sheaf.KeyError[string]:
		return []string{e.Key}
	case interface{ Unwrap() error }:
		return blamedKeys(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			keys = append(keys, blamedKeys(inner)...)
		}
	}
	return keys
}

func sameKeys(t *testing.T, what string, got []string, want string) {
	t.Helper()
	equal(t, what, strings.Join(slices.Sorted(slices.Values(got)), " "), want)
}

func (o *op) blames(keys string) *op {
	o.r.t.Helper()
	sameKeys(o.r.t, "the keys in the error of "+o.name, blamedKeys(o.err), keys)
	return o
}

func TestNewKeyedNamesTheFieldThatItRefuses(t *testing.T) {
	_, err := sheaf.NewKeyed(nil, keyedConfig{})
	names(t, err, "handler")
	for _, tc := range []struct {
		field string
		cfg   keyedConfig
	}{
		{"MaxSize", keyedConfig{MaxSize: -1}},
		{"MaxWait", keyedConfig{MaxWait: -1}},
		{"MaxQueued", keyedConfig{MaxQueued: -1}},
		{"MaxInFlight", keyedConfig{MaxInFlight: -1}},
		{"Timeout", keyedConfig{Timeout: -1}},
		{"SizeOf", keyedConfig{MaxBytes: 1}},
		{"MaxQueuedPerKey", keyedConfig{MaxQueuedPerKey: -1}},
		{"MaxQueuedPerKey", keyedConfig{MaxQueuedPerKey: 11, MaxQueued: 10}},
		{"MaxQueuedBytesPerKey", keyedConfig{MaxQueuedBytesPerKey: 1}},
		{"MaxQueuedBytesPerKey", keyedConfig{MaxQueuedBytesPerKey: -1, SizeOf: declaredSize}},
		{"MaxQueuedBytesPerKey", keyedConfig{MaxQueuedBytesPerKey: 11, MaxQueuedBytes: 10, SizeOf: declaredSize}},
		{"Overflow", keyedConfig{Overflow: sheaf.DropOldest, MaxQueued: sheaf.Unlimited}},
		{"FailurePolicy", keyedConfig{Retry: backoff.Policy{Attempts: 3}}},
		{"Jitter", keyedConfig{Retry: backoff.Policy{Jitter: 2}}},
	} {
		_, err := sheaf.NewKeyed(deliverKeyed[string, string], tc.cfg)
		names(t, err, tc.field)
	}
}

func TestKeyThatAMapCannotHoldIsRefusedAndHarmsNoOther(t *testing.T) {
	k, err := sheaf.NewKeyed(deliverKeyed[any, int], sheaf.KeyedConfig[any, int]{})
	must(t, err)
	names(t, k.Add(t.Context(), math.NaN(), 1), "key")
	func() {
		defer func() { equal(t, "a slice as a key panics", recover() != nil, true) }()
		_ = k.Add(t.Context(), []int{1}, 1)
	}()
	must(t, k.Add(t.Context(), nil, 1))
	must(t, k.Close(t.Context()))
	equal(t, "Delivered", k.Stats().Delivered, 1)
}

func TestEachKeyFillsItsOwnBatchByItsOwnClock(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxSize: 3, MaxWait: wait}, func(r *rig, _ keyedFront) {
		r.add("a1")
		r.at(10)
		r.addEach("b1 c1 a2 c2 c3 c4")
		r.at(20)
		r.cancel("a1 a2 b1 c4")
		r.add("b2")
		r.at(30)
		r.addEach("a3 b3")
		r.at(100)
		r.wantCalls("[c1 c2 c3] at 10", "[b2 b3] at 52", "[a3] at 62")
	})
}

func TestKeyKeepsItsOrderThroughARetryThoughSlotsAreFree(t *testing.T) {
	cfg := retrying(2, sheaf.Keep)
	cfg.MaxSize, cfg.MaxInFlight = 2, 4
	timelineOf(t, perKey(0), cfg, func(r *rig, _ keyedFront) {
		r.always(takes(10*ms, nil))
		r.script("1", fail(errDown))
		r.add(numbers(1, 6))
		r.flush().returns(130)
		r.wantCalls("[1 2] at 0", "[1 2] at 100", "[3 4] at 110", "[5 6] at 120")
	})
}

func TestSixteenKeysRunAtOnceByDefault(t *testing.T) {
	timelineOf(t, perKey(0), config{}, func(r *rig, k keyedFront) {
		r.always(takes(10*ms, nil))
		for key := 'a'; key < 'a'+17; key++ {
			r.add(string(key) + "1")
		}
		equal(r.t, "Sending", k.Stats().Sending, 16)
		r.flush().returns(20)
	})
}

func TestKeysTakeTurns(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxSize: 1, MaxInFlight: 1}, func(r *rig, _ keyedFront) {
		r.always(takes(10*ms, nil))
		r.addEach("a1 a2 a3 a4 b1 b2 c1")
		r.at(100)
		r.wantCalls("[a1] at 0", "[b1] at 10", "[c1] at 20", "[a2] at 30", "[b2] at 40", "[a3] at 50", "[a4] at 60")
	})
}

func TestKeyThatComesDueGetsATurnBesideABusyOne(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxSize: 2, MaxWait: wait, MaxInFlight: 1}, func(r *rig, k keyedFront) {
		r.always(takes(20*ms, nil))
		r.add("b1")
		r.add("a1 a2 a3 a4 a5 a6 a7 a8")
		r.at(200)
		r.wantCalls("[a1 a2] at 0", "[a3 a4] at 20", "[b1] at 40", "[a5 a6] at 60", "[a7 a8] at 80")
		equal(r.t, "Pending", k.Pending(), false)
	})
}

func TestSplittingKeyTakesTurnsToo(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxInFlight: 1}, func(r *rig, _ keyedFront) {
		r.always(takes(10*ms, nil))
		r.script("a1", takes(10*ms, sheaf.Split(errRejected)))
		r.add("a1 a2")
		r.add("b1")
		r.at(100)
		r.wantCalls("[a1 a2] at 0", "[b1] at 10", "[a1] at 20", "[a2] at 30")
	})
}

func TestPausingKeyHoldsNoSlot(t *testing.T) {
	for name, tc := range map[string]struct {
		attempts int
		err      error
	}{
		"between attempts": {2, errDown},
		"between rounds":   {1, errDown},
		"as asked":         {2, backoff.RetryAfter(100*ms, errDown)},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := retrying(tc.attempts, sheaf.Keep)
			cfg.MaxInFlight = 1
			timelineOf(t, perKey(0), cfg, func(r *rig, _ keyedFront) {
				r.script("a1", fail(tc.err))
				r.script("c1", takes(150*ms, nil))
				r.addEach("a1 a2 b1 c1")
				r.at(1000)
				r.wantCalls("[a1] at 0", "[b1] at 0", "[c1] at 0", "[a1] at 150", "[a2] at 150")
			})
		})
	}
}

func TestKeyAtItsLimitHoldsUpOnlyItsOwnAdds(t *testing.T) {
	timelineOf(t, perKey(2), config{MaxQueued: 10}, func(r *rig, _ keyedFront) {
		release := r.hold("a1")
		r.addEach("a1 a2 a3")
		matches(r.t, "TryAdd", r.tryAdd("a4"), sheaf.ErrFull)
		blocked := r.startAdd(r.t.Context(), "a4")
		r.add("b1")
		matches(r.t, "TryAdd to another key", r.tryAdd("c1"))
		r.wantCalls("[a1] at 0", "[b1] at 0", "[c1] at 0")
		blocked.waits()
		release()
		blocked.returns(0)
	})
}

func TestByDefaultOneKeyCannotFillTheSharedBacklog(t *testing.T) {
	for _, shared := range []int{2, 10, 1000} {
		timelineOf(t, perKey(0), config{MaxQueued: shared, MaxInFlight: 1}, func(r *rig, k keyedFront) {
			r.occupy()
			for n := 0; r.tryAdd("a"+strconv.Itoa(n)) == nil; n++ {
				if n > shared {
					r.t.Fatal("the key has no limit")
				}
			}
			if k.Len() == 0 || k.Len() > shared/2 {
				r.t.Errorf("one key holds %d of %d", k.Len(), shared)
			}
			r.add("b1")
		})
	}
}

func TestAddsAtTheSharedLimitAreServedInOrder(t *testing.T) {
	timelineOf(t, perKey(2), config{MaxQueued: 2, MaxInFlight: 1}, func(r *rig, _ keyedFront) {
		r.always(takes(10*ms, nil))
		r.addEach("a1 b1 c1")
		matches(r.t, "TryAdd", r.tryAdd("d1"), sheaf.ErrFull)
		first := r.startAdd(r.t.Context(), "d1")
		impatient := r.startAdd(r.within(15*ms), "e1")
		last := r.startAdd(r.t.Context(), "f1")
		first.returns(10)
		impatient.returns(15, context.DeadlineExceeded)
		last.returns(20)
	})
}

func TestFullSharedBacklogStartsABatchInsteadOfBlocking(t *testing.T) {
	timelineOf(t, perKey(2), config{MaxQueued: 3, MaxWait: time.Hour}, func(r *rig, k keyedFront) {
		r.addEach("a1 b1 c1 d1 e1 f1")
		equal(r.t, "Refused", k.Stats().Refused, 0)
	})
}

func TestKeyedSheddingAtEachLimit(t *testing.T) {
	for overflow, want := range map[sheaf.Overflow][]string{
		sheaf.DropOldest: {"[b1] at 0", "[a1] at 0"},
		sheaf.DropNewest: {"[b3] at 0", "[c1] at 0"},
	} {
		timelineOf(t, perKey(2), config{MaxQueued: 3, MaxInFlight: 1, Overflow: overflow}, func(r *rig, _ keyedFront) {
			r.occupy()
			r.addEach("a1 b1 b2 b3 c1")
			r.wantDrops(want...)
			matches(r.t, "OnDrop's reason", r.drops[1].reason, sheaf.ErrFull)
		})
	}
}

func TestKeyedHandlerMayAddPastTheLimitsButNotFlush(t *testing.T) {
	timelineOf(t, perKey(1), config{MaxQueued: 1, MaxInFlight: 1}, func(r *rig, k keyedFront) {
		r.script("a1", func(ctx context.Context) error {
			matches(r.t, "FlushKey", k.FlushKey(ctx, "a"), sheaf.ErrReentrant)
			matches(r.t, "Close", k.Close(ctx), sheaf.ErrReentrant)
			return errors.Join(r.offer(ctx, "b1"), r.offer(ctx, "b2"), r.offer(ctx, "a2"))
		})
		r.add("a1")
		r.wantCalls("[a1] at 0", "[b1 b2] at 0", "[a2] at 0")
	})
}

func TestFlushKeyNeitherHurriesNorAwaitsOtherKeys(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxWait: wait}, func(r *rig, k keyedFront) {
		r.occupy()
		r.script("a1", takes(10*ms, nil))
		r.addEach("a1 b1")
		flush := k.flushKey("a")
		r.add("a2")
		k.flushKey("unknown").returns(0)
		flush.returns(10)
		r.at(11)
		r.add("b2")
		r.cancel("a2 b1 b2")
		r.wantCalls("[z] at 0", "[a1] at 0")
	})
}

func TestFlushDrainsHealthyKeysAndNamesTheStuckOnes(t *testing.T) {
	cfg := retrying(1, sheaf.Keep)
	cfg.MaxSize, cfg.MaxWait, cfg.MaxInFlight = 2, wait, 1
	timelineOf(t, perKey(0), cfg, func(r *rig, k keyedFront) {
		r.always(takes(10*ms, nil))
		r.script("a1", fail(errDown))
		r.script("c1", fail(errForGood))
		r.addEach("a1 c1")
		r.add("b1 b2 b3 b4 b5")
		flush := r.flush().returns(30, errDown, errRejected).blames("a c")
		flush.leaves(loss{2, 1, "c1"})
		equal(r.t, "Delivered", k.Stats().Delivered, 5)
		r.wantReports()
	}, withoutOnDrop)
}

func TestEarlierLossIsReportedOnceAndOnlyUnderItsKey(t *testing.T) {
	timelineOf(t, perKey(0), retrying(1, sheaf.Discard), func(r *rig, k keyedFront) {
		r.script("a1", fail(errForGood))
		r.script("c1", fail(errForGood))
		r.addEach("a1 b1 c1")
		sameKeys(r.t, "OnError's keys", *k.errorKeys, "a c")
		k.flushKey("b").returns(0)
		k.flushKey("a").returns(0, errRejected).blames("a").leaves(loss{1, 0, ""})
		k.flushKey("a").returns(0)
		r.flush().returns(0, errRejected).blames("c")
		r.flush().returns(0)
	})
}

func TestFlushOfOneKeyDoesNotSilenceAnother(t *testing.T) {
	timelineOf(t, perKey(0), retrying(1, sheaf.Discard), func(r *rig, k keyedFront) {
		r.script("a1", takes(20*ms, nil))
		r.script("b1", takes(10*ms, errDown))
		r.addEach("a1 b1")
		k.flushKey("a").returns(20)
		r.wantReports(errDown)
	})
}

func TestHaltResumeAndCancelConcernOneKey(t *testing.T) {
	timelineOf(t, perKey(0), retrying(1, sheaf.Halt), func(r *rig, k keyedFront) {
		r.script("a1", fail(errDown))
		r.script("b1", takes(10*ms, errRejected))
		r.addEach("a1 b1 b2")
		r.at(10)
		sameKeys(r.t, "Halted", k.Halted(), "a b")
		r.startAdd(r.t.Context(), "a2").returns(10, sheaf.ErrHalted, errDown).blames("a")
		k.flushKey("b").returns(10, sheaf.ErrHalted, errRejected).blames("b")
		r.script("c1", takes(10*ms, nil))
		r.add("c1")
		r.flush().returns(20, sheaf.ErrHalted).blames("a b")

		k.ResumeKey("a")
		k.flushKey("a").returns(20)
		equal(r.t, "CancelKey of an idle key", len(k.CancelKey("a")), 0)
		cancelled := k.CancelKey("b")
		r.tally(r.ended, cancelled)
		equal(r.t, "CancelKey", strings.Join(cancelled, " "), "b1 b2")
		sameKeys(r.t, "Halted", k.Halted(), "b")
		k.Resume()
		sameKeys(r.t, "Halted", k.Halted(), "")
		r.add("b3")
		r.wantCalls("[a1] at 0", "[b1] at 0", "[c1] at 10", "[a1] at 20", "[b3] at 20")
	})
}

func TestCloseDrainsHealthyKeysAndReturnsTheRestWithTheirKeys(t *testing.T) {
	for name, tc := range map[string]struct {
		policy   sheaf.FailurePolicy
		stuck    step
		deadline time.Duration
		returns  int
	}{
		"kept":             {sheaf.Keep, fail(errDown), 0, 30},
		"kept, a deadline": {sheaf.Keep, fail(errDown), 250 * ms, 250},
		"halted":           {sheaf.Halt, takes(ms, errDown), 250 * ms, 30},
		"hanging":          {sheaf.Keep, hang, 250 * ms, 250},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := retrying(1, tc.policy)
			cfg.MaxSize = 1
			timelineOf(t, perKey(3), cfg, func(r *rig, k keyedFront) {
				r.always(takes(10*ms, nil))
				r.script("a1", slices.Repeat([]step{tc.stuck}, 10)...)
				r.addEach("a1 a2 a3 a4 b1 b2 b3")
				blocked, ctx := r.startAdd(r.t.Context(), "a5"), r.t.Context()
				if tc.deadline > 0 {
					ctx = r.within(tc.deadline)
				}
				closing := r.startClose(ctx)
				blocked.returns(0, sheaf.ErrClosed)
				matches(r.t, "TryAdd to a new key", r.tryAdd("c1"), sheaf.ErrClosed)
				closing.returns(tc.returns, sheaf.ErrClosed).blames("a").leaves(loss{4, 1, "a1 a2 a3 a4"})
				k.flushKey("a").returns(tc.returns, sheaf.ErrClosed).leaves(loss{4, 1, ""})
				k.flushKey("b").returns(tc.returns)
			}, withoutOnDrop)
		})
	}
}

func TestItemsInDoubtComeFirstWhateverTheirKey(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxInFlight: 2}, func(r *rig, _ keyedFront) {
		r.always(hang)
		r.addEach("a1 a2 b1 b2 c1")
		lost := undeliveredIn(r.closeWithin(10*ms).returns(10, sheaf.ErrClosed).blames("a b c").err)
		sameKeys(r.t, "items in doubt", lost.Items[:lost.InDoubt], "a1 b1")
		sameKeys(r.t, "the other items", lost.Items[lost.InDoubt:], "a2 b2 c1")
	}, withoutOnDrop)
}

func TestCloseHandsEachKeysLeftoversToOnDrop(t *testing.T) {
	timelineOf(t, perKey(0), config{MaxInFlight: 2}, func(r *rig, _ keyedFront) {
		r.always(hang)
		r.addEach("a1 b1 a2 c1")
		r.closeWithin(10*ms).returns(10, sheaf.ErrClosed).leaves(loss{4, 2, ""})
		r.wantDrops("[a1 a2] at 10", "[b1] at 10", "[c1] at 10")
	})
}
