package sheaf_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

// A stopwatch notes how long each of the steps that it times has run.
type stopwatch struct {
	r    *rig
	laps []time.Duration
}

func (w *stopwatch) time(s step) step {
	return func(ctx context.Context) error {
		start := time.Now()
		defer w.r.locked(func() { w.laps = append(w.laps, time.Since(start)) })
		return s(ctx)
	}
}

func (w *stopwatch) want(laps string) {
	w.r.t.Helper()
	synctest.Wait()
	w.r.locked(func() { equal(w.r.t, "lengths of the attempts", fmt.Sprint(w.laps), laps) })
}

func TestHungAttemptIsCutOffAfterAMinuteAndReported(t *testing.T) {
	play := func(r *rig) {
		w := stopwatch{r: r}
		r.script("a", w.time(hang))
		r.add("a")
		r.add("b")
		r.at(minute + second)
		w.want("[1m0s]")
		equal(r.t, "Delivered", r.buf.Stats().Delivered, 2)
	}
	onBufferAndKeyed(t, config{}, func(r *rig) {
		play(r)
		r.wantReports(sheaf.ErrSlow)
		r.wantLogged(0)
	})
	onEveryType(t, byDefault(), func(r *rig) {
		play(r)
		r.wantLogged(1, sheaf.ErrSlow.Error())
	}, withoutOnError)
}

func TestDefaultTimeoutDoublesUntilASlowHandlerFinishesAndThenFallsBack(t *testing.T) {
	onEveryType(t, byDefault(), func(r *rig) {
		w := stopwatch{r: r}
		r.always(w.time(needs(5 * time.Minute)))
		r.add("a")
		r.add("b")
		r.at(hour)
		w.want("[1m0s 2m0s 4m0s 5m0s 5m0s]")

		r.always(nil)
		for range 5 {
			r.add("quick")
		}
		again := stopwatch{r: r}
		r.script("c", again.time(hang))
		r.add("c")
		r.at(2 * hour)
		again.want("[1m0s]")
	})
}

func TestSlowBatchFinishesBesideQuickOnesInOtherSlots(t *testing.T) {
	timeline(t, config{MaxInFlight: 2}, func(r *rig) {
		w := stopwatch{r: r}
		slow := w.time(needs(3 * time.Minute))
		r.script("a", slow, slow, slow, slow)
		r.add("a")
		for at := 0; at < 10*minute; at += 10 * second {
			r.at(at)
			r.add("quick")
		}
		w.want("[1m0s 2m0s 3m0s]")
	})
}

func TestDefaultTimeoutGrowsForOneKeyOnly(t *testing.T) {
	timelineOf(t, perKey(0), config{}, func(r *rig, _ keyedFront) {
		a, b := stopwatch{r: r}, stopwatch{r: r}
		r.script("a1", a.time(hang), a.time(hang), a.time(hang))
		r.script("b1", b.time(hang))
		r.add("a1")
		r.at(4 * minute)
		r.add("b1")
		r.at(hour)
		a.want("[1m0s 2m0s 4m0s]")
		b.want("[1m0s]")
	})
}

func TestExplicitTimeoutDoesNotDouble(t *testing.T) {
	onEveryType(t, config{FailurePolicy: sheaf.Keep, Timeout: 90 * time.Second}, func(r *rig) {
		w := stopwatch{r: r}
		r.script("a", w.time(hang), w.time(hang))
		r.add("a")
		r.at(hour)
		w.want("[1m30s 1m30s]")
	})
}

func TestNoTimeoutLetsAnAttemptRunUnreported(t *testing.T) {
	for _, policy := range []sheaf.FailurePolicy{sheaf.Keep, sheaf.Discard, sheaf.Halt} {
		onEveryType(t, config{FailurePolicy: policy, Timeout: sheaf.NoTimeout}, func(r *rig) {
			r.script("a", func(ctx context.Context) error {
				_, bounded := ctx.Deadline()
				equal(r.t, "whether the context has a deadline", bounded, false)
				return needs(time.Hour)(ctx)
			})
			r.add("a")
			r.flush().returns(hour)
			r.wantReports()
			r.wantLogged(0)
		})
	}
}

func TestOverdueAttemptIsOnlyReportedWhereATimeoutWouldGiveItemsUp(t *testing.T) {
	for _, policy := range []sheaf.FailurePolicy{sheaf.Discard, sheaf.Halt} {
		onEveryType(t, config{FailurePolicy: policy}, func(r *rig) {
			r.script("a", needs(time.Hour))
			r.add("a")
			flush := r.flush()
			r.at(minute - 1)
			r.wantReports()
			r.at(minute)
			r.wantReports(sheaf.ErrSlow)
			flush.returns(hour)
			r.wantCalls("[a] at 0")
		})
	}
}

func TestOverdueAttemptOfABatcherIsCancelledOnceAllItsCallersHaveLeft(t *testing.T) {
	for lastLeaves, lasts := range map[time.Duration]string{20 * time.Second: "[1m0s]", 150 * time.Second: "[2m30s]"} {
		batcherTimeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig, b *batcherFront) {
			w := stopwatch{r: r}
			r.script("a", w.time(hang))
			first, last := b.do(r.within(10*time.Second), "a"), b.do(r.within(lastLeaves), "b")
			first.returns(10*second, sheaf.ErrInDoubt)
			last.returns(int(lastLeaves/ms), sheaf.ErrInDoubt)
			r.at(5 * minute)
			w.want(lasts)
			b.do(r.t.Context(), "c").returns(5*minute + 32)
		})
	}
}

func TestOverdueAttemptOfABatcherGoesOnForASubmittedItem(t *testing.T) {
	batcherTimeline(t, config{MaxSize: 2, MaxWait: wait}, func(r *rig, b *batcherFront) {
		r.script("a", needs(time.Hour))
		r.add("a")
		b.do(r.within(time.Second), "b").returns(second, sheaf.ErrInDoubt)
		r.at(30 * minute)
		b.wait("a").returns(hour)
	})
}

func TestContextsDerivedFromTheHandlersEndWithDeadlineExceeded(t *testing.T) {
	type key struct{}
	onEveryType(t, byDefault(), func(r *rig) {
		r.script("a", func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			equal(r.t, "the deadline", deadline.Sub(r.start), time.Minute)
			valued := context.WithValue(ctx, key{}, 1)
			child, stopChild := context.WithCancel(ctx)
			defer stopChild()
			grandchild, stopGrandchild := context.WithTimeout(valued, time.Hour)
			defer stopGrandchild()
			for _, derived := range []context.Context{child, grandchild, valued, ctx} {
				matches(r.t, "Err", hang(derived), context.DeadlineExceeded)
				matches(r.t, "Cause", context.Cause(derived), context.DeadlineExceeded)
			}
			return ctx.Err()
		}, func(ctx context.Context) error { return ctx.Err() })
		r.add("a")
		r.at(minute + second)
		equal(r.t, "calls", len(r.callsSoFar()), 2)
		equal(r.t, "Delivered", r.buf.Stats().Delivered, 1)
	})
}

func TestTimeoutOfOneAttemptSparesAnotherSlot(t *testing.T) {
	timeline(t, config{MaxInFlight: 2}, func(r *rig) {
		w := stopwatch{r: r}
		r.script("a", hang)
		r.script("b", w.time(needs(50*time.Second)))
		r.add("a")
		r.at(30 * second)
		r.add("b")
		r.at(2 * minute)
		w.want("[50s]")
	})
}

func TestResultThatMayHaveLandedIsInDoubt(t *testing.T) {
	for name, tc := range map[string]struct {
		steps   []step
		inDoubt bool
	}{
		"timed out":                   {[]step{hang, hang}, true},
		"timed out, in its own words": {[]step{takes(2*time.Second, errDown), takes(2*time.Second, errDown)}, true},
		"timed out, then refused":     {[]step{hang, fail(errForGood)}, true},
		"failed":                      {[]step{fail(errDown), fail(errDown)}, true},
		"refused":                     {[]step{fail(errForGood)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			batcherTimeline(t, config{Timeout: time.Second, Retry: attempts(2)}, func(r *rig, b *batcherFront) {
				r.script("a", tc.steps...)
				do := b.do(r.t.Context(), "a")
				do.await()
				equal(r.t, "whether Do failed", do.err != nil, true)
				do.inDoubt(tc.inDoubt)
			})
		})
	}
	batcherTimeline(t, config{Timeout: time.Second}, func(r *rig, b *batcherFront) {
		r.always(hang)
		r.add("a b")
		b.wait("b").returns(second, context.DeadlineExceeded, sheaf.ErrInDoubt)
	})
}
