package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var errThrottled = backoff.RetryAfter(time.Minute, errDown)

func TestNoRequestStartsWithinARetryAfter(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg  config
		err  error
		then func(*rig)
	}{
		"by default":           {err: errThrottled},
		"under Discard":        {cfg: retrying(1, sheaf.Discard), err: errThrottled},
		"with several slots":   {cfg: config{MaxInFlight: 8}, err: errThrottled},
		"given up for good":    {err: backoff.Permanent(errThrottled)},
		"asked for one item":   {cfg: retrying(1, sheaf.Discard), err: &sheaf.PartialError{Errs: byIndex{0: errThrottled}}},
		"with a Split":         {cfg: byDefault(), err: sheaf.Split(errThrottled)},
		"after Cancel":         {cfg: retrying(1, sheaf.Keep), err: errThrottled, then: func(r *rig) { r.cancel("a b") }},
		"after Resume":         {cfg: retrying(1, sheaf.Halt), err: errThrottled, then: func(r *rig) { r.buf.Resume() }},
		"with a Flush waiting": {cfg: retrying(1, sheaf.Discard), err: errThrottled, then: func(r *rig) { r.add("c"); r.flush() }},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryType(t, tc.cfg, func(r *rig) {
				r.script("a", fail(tc.err))
				r.add("a b")
				if tc.then != nil {
					tc.then(r)
				}
				for at := second; at < minute; at += second {
					r.at(at)
					r.add(strconv.Itoa(at))
				}
				r.at(minute - 1)
				r.wantCalls("[a b] at 0")
				r.at(minute + second)
				equal(r.t, "Pending after the pause", r.buf.Pending(), false)
			})
		})
	}
}

func TestRetryAfterHoldsBackTheRetryOfAnotherSlot(t *testing.T) {
	timeline(t, config{MaxInFlight: 2, Retry: attempts(5), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", takes(10*ms, errThrottled))
		r.script("b", fail(errDown))
		r.add("a")
		r.add("b")
		r.at(hour)
		r.wantCalls("[a] at 0", "[b] at 0", "[a] at 60010", "[b] at 60010")
	})
}

func TestRetryAfterPausesOneKeyEvenWhileItHoldsNothing(t *testing.T) {
	timelineOf(t, perKey(0), retrying(1, sheaf.Discard), func(r *rig, _ keyedFront) {
		r.script("a1", fail(errThrottled))
		r.add("a1")
		r.flush().returns(0, errDown)
		r.at(30 * second)
		r.add("a2")
		r.add("b1")
		r.at(hour)
		r.wantCalls("[a1] at 0", "[b1] at 30000", "[a2] at 60000")
	})
}

func TestAnyRetrySettingGivesABatcherFiveAttempts(t *testing.T) {
	always := func(error, int) bool { return true }
	for name, tc := range map[string]struct {
		retry backoff.Policy
		want  int
	}{
		"none":                {want: 1},
		"Initial and RetryIf": {backoff.Policy{Initial: ms, RetryIf: always}, 5},
		"Initial":             {backoff.Policy{Initial: ms}, 5},
		"Max":                 {backoff.Policy{Max: time.Second}, 5},
		"Jitter":              {backoff.Policy{Jitter: backoff.NoJitter}, 5},
		"RetryIf":             {backoff.Policy{RetryIf: always}, 5},
		"Attempts":            {backoff.Policy{Attempts: 2}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			batcherTimeline(t, config{Retry: tc.retry}, func(r *rig, b *batcherFront) {
				r.always(fail(errDown))
				do := b.do(r.t.Context(), "a")
				do.await()
				matches(r.t, "Do", do.err, errDown)
				equal(r.t, "attempts", len(r.callsSoFar()), tc.want)
			})
		})
	}
}

// A watchedError counts how often it is looked into.
type watchedError struct{ looks *atomic.Uint64 }

func (e watchedError) Error() string {
	e.looks.Add(1)
	return "watched"
}

func (e watchedError) Unwrap() error {
	e.looks.Add(1)
	return errDown
}

// A crowdScene starts n flushes behind handlers that then return what outcome does.
type crowdScene func(t *testing.T, n int, outcome step, flush func(stormed)) stormed

// growsLinearly plays a scene with n flushes and with a quarter as many. If the cost were
// quadratic, it would be sixteen times as great.
func growsLinearly(t *testing.T, n int, verdict func(watchedError) error, scene crowdScene) {
	cost := func(n int) (bytes, looks uint64) {
		synctest.Test(t, func(t *testing.T) {
			var flushes sync.WaitGroup
			var failed atomic.Int64
			gate, err := make(chan struct{}), watchedError{new(atomic.Uint64)}
			before := memStats().TotalAlloc
			b := scene(t, n, func(context.Context) error {
				<-gate
				return verdict(err)
			}, func(b stormed) {
				flushes.Go(func() {
					if b.Flush(t.Context()) != nil {
						failed.Add(1)
					}
				})
			})
			synctest.Wait()
			close(gate)
			flushes.Wait()
			bytes, looks = memStats().TotalAlloc-before, err.looks.Load()
			equal(t, "whether every flush heard the outcome", failed.Load() == int64(n), verdict(err) != nil)
			_ = b.Close(endedContext()) // It leaves what is kept.
		})
		return bytes, looks
	}
	fewBytes, fewLooks := cost(n / 4)
	bytes, looks := cost(n)
	atMost(t, "bytes allocated for four times the flushes", bytes, 8*fewBytes)
	atMost(t, "looks into the error for four times the flushes", looks, 8*fewLooks)
}

func TestTwentyThousandFlushesHearOfAFailureAtLinearCost(t *testing.T) {
	for name, policy := range map[string]sheaf.FailurePolicy{"Keep": sheaf.Keep, "Discard": sheaf.Discard} {
		t.Run(name, func(t *testing.T) {
			growsLinearly(t, 20_000, func(err watchedError) error { return err }, func(t *testing.T, n int, outcome step, flush func(stormed)) stormed {
				b := newBuffer(t, func(ctx context.Context, _ []string) error { return outcome(ctx) },
					config{Retry: attempts(1), FailurePolicy: policy, Logger: slog.New(slog.DiscardHandler)})
				must(t, b.Add(t.Context(), "a"))
				for range n {
					flush(b)
				}
				return b
			})
		})
	}
}

func TestTwoThousandFlushesOverAsManyKeysHaveLinearCost(t *testing.T) {
	for name, verdict := range map[string]func(watchedError) error{
		"delivered": func(watchedError) error { return nil },
		"kept":      func(err watchedError) error { return err },
		"given up":  func(err watchedError) error { return backoff.Permanent(err) },
	} {
		t.Run(name, func(t *testing.T) {
			growsLinearly(t, 2000, verdict, func(t *testing.T, n int, outcome step, flush func(stormed)) stormed {
				k, err := sheaf.NewKeyed(func(ctx context.Context, _ int, _ []int) error { return outcome(ctx) },
					sheaf.KeyedConfig[int, int]{Retry: attempts(1), FailurePolicy: sheaf.Keep, Logger: slog.New(slog.DiscardHandler)})
				must(t, err)
				for key := range n {
					must(t, k.Add(t.Context(), key, key))
				}
				for range n {
					flush(k)
				}
				return k
			})
		})
	}
}

func TestFlushesThatEachFollowAnAddHaveLinearCost(t *testing.T) {
	t.Run("Buffer", func(t *testing.T) {
		growsLinearly(t, 2000, func(err watchedError) error { return err }, func(t *testing.T, n int, outcome step, flush func(stormed)) stormed {
			b := newBuffer(t, func(ctx context.Context, _ []string) error { return outcome(ctx) },
				config{Retry: attempts(1), FailurePolicy: sheaf.Keep, Logger: slog.New(slog.DiscardHandler)})
			for range n {
				must(t, b.Add(t.Context(), "a"))
				flush(b)
				synctest.Wait()
			}
			return b
		})
	})
	for name, verdict := range map[string]func(watchedError) error{
		"Keyed, delivered": func(watchedError) error { return nil },
		"Keyed, given up":  func(err watchedError) error { return backoff.Permanent(err) },
	} {
		t.Run(name, func(t *testing.T) {
			growsLinearly(t, 2000, verdict, func(t *testing.T, n int, outcome step, flush func(stormed)) stormed {
				k, err := sheaf.NewKeyed(func(ctx context.Context, _ int, _ []int) error { return outcome(ctx) },
					sheaf.KeyedConfig[int, int]{Retry: attempts(1), FailurePolicy: sheaf.Keep, Logger: slog.New(slog.DiscardHandler)})
				must(t, err)
				for key := range n {
					must(t, k.Add(t.Context(), key, key))
					flush(k)
					synctest.Wait()
				}
				return k
			})
		})
	}
}

// Each of these errors names another set of keys, so together they cannot be of linear size.
func TestFlushesOfEverMoreStuckKeysShareTheErrorsOfThoseKeys(t *testing.T) {
	const n = 2000
	synctest.Test(t, func(t *testing.T) {
		var flushes sync.WaitGroup
		gate, before := make(chan struct{}), memStats().TotalAlloc
		k := newManyKeys(t, func(context.Context, int, []int) error {
			<-gate
			return errDown
		}, manyKeys{Retry: attempts(1), FailurePolicy: sheaf.Keep})
		for key := range n {
			must(t, k.Add(t.Context(), key, key))
			flushes.Go(func() {
				var left *sheaf.UndeliveredError[sheaf.KeyedItem[int, int]]
				if err := k.Flush(t.Context()); !errors.As(err, &left) || left.Count != key+1 {
					t.Errorf("the flush after key %d returned %v", key, err)
				}
			})
			synctest.Wait()
		}
		close(gate)
		flushes.Wait()
		const names = n * (n + 1) / 2
		atMost(t, "bytes allocated for each key that an error names", (memStats().TotalAlloc-before)/names, 48)
		_ = k.Close(endedContext()) // It leaves what is kept.
	})
}
