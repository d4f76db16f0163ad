package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

func (f *batcherFront) doNow(ctx context.Context, item string) *op {
	f.r.tally(f.r.accepted, []string{item})
	return f.r.begin("DoNow "+item, func() error {
		answer, err := f.DoNow(ctx, item)
		f.check(item, answer, err)
		return err
	})
}

func TestCallWhoseContextEndsBeforeItsBatchStartsIsWithdrawn(t *testing.T) {
	for name, call := range map[string]func(*batcherFront, context.Context, string) *op{"Do": (*batcherFront).do, "DoNow": (*batcherFront).doNow} {
		t.Run(name, func(t *testing.T) {
			batcherTimeline(t, config{MaxSize: 2}, func(r *rig, b *batcherFront) {
				release := r.occupy()
				calls := map[string]*op{}
				for _, item := range []string{"front", "a", "middle", "b", "c", "back"} {
					if len(item) == 1 {
						calls[item] = call(b, r.t.Context(), item)
					} else {
						calls[item] = call(b, r.within(10*ms), item)
					}
				}
				for _, item := range []string{"front", "middle", "back"} {
					calls[item].withdrawnAt(10, item)
				}
				equal(r.t, "Canceled", b.Stats().Canceled, 3)
				equal(r.t, "Len", b.Len(), 3)
				release()
				for _, item := range []string{"a", "b", "c"} {
					calls[item].returns(10)
				}
				r.wantCalls("[z] at 0", "[a b] at 10", "[c] at 10")
				r.wantDrops()
			})
		})
	}
}

func TestWithdrawalFreesRoom(t *testing.T) {
	for name, cfg := range map[string]config{"items": {MaxQueued: 2}, "bytes": {MaxQueuedBytes: 10, SizeOf: declaredSize}} {
		t.Run(name, func(t *testing.T) {
			batcherTimeline(t, cfg, func(r *rig, b *batcherFront) {
				release := r.occupy()
				r.add("a:2")
				leaving := b.do(r.within(10*ms), "b:8")
				blocked := r.startAdd(r.t.Context(), "c:8")
				leaving.withdrawnAt(10, "b:8")
				blocked.returns(10)
				matches(r.t, "TrySubmit", r.tryAdd("d:1"), sheaf.ErrFull)
				release()
				r.wantCalls("[z] at 0", "[a:2 c:8] at 10")
			})
		})
	}
}

func TestWithdrawnItemTakesNoBytesOfABatch(t *testing.T) {
	batcherTimeline(t, config{MaxBytes: 10, SizeOf: declaredSize}, func(r *rig, b *batcherFront) {
		release := r.occupy()
		r.add("a:4")
		leaving := b.do(r.within(10*ms), "b:5")
		r.add("c:6 d:1")
		leaving.withdrawnAt(10, "b:5")
		release()
		r.wantCalls("[z] at 0", "[a:4 c:6] at 10", "[d:1] at 10")
	})
}

func TestFlushKeepsItsBoundaryAcrossWithdrawals(t *testing.T) {
	batcherTimeline(t, config{MaxWait: time.Minute}, func(r *rig, b *batcherFront) {
		release := r.occupy()
		first := b.do(r.within(10*ms), "a")
		ofWithdrawnOnly := r.flush()
		r.add("b")
		last := b.do(r.within(10*ms), "c")
		ofBoth := r.flush()
		r.add("d")
		first.withdrawnAt(10, "a")
		last.withdrawnAt(10, "c")
		r.script("b", takes(5*ms, nil))
		release()
		ofWithdrawnOnly.returns(10)
		ofBoth.returns(15)
		r.wantCalls("[z] at 0", "[b] at 10")
	})
}

func TestBatcherIsIdleOnceItsOnlyCallerHasWithdrawn(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait}, func(r *rig, b *batcherFront) {
		b.do(r.within(10*ms), "a").withdrawnAt(10, "a")
		equal(r.t, "Pending", b.Pending(), false)
		b.do(r.t.Context(), "b").returns(42)
		r.wantCalls("[b] at 42")
	})
}

func TestSubmittedItemGoesThoughItsContextsHaveEnded(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait}, func(r *rig, b *batcherFront) {
		ctx := r.within(10 * ms)
		r.startAdd(ctx, "a").returns(0)
		_, err := b.result("a").Wait(ctx)
		matches(r.t, "Wait", err, context.DeadlineExceeded, sheaf.ErrInDoubt)
		b.wait("a").returns(32)
	})
}

func TestAnswersResumeWithinTwoSecondsOfAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		stallEnds := start.Add(11 * time.Second)
		b, err := sheaf.NewBatcher(func(_ context.Context, batch []int) ([]int, error) {
			if time.Since(start) >= time.Second {
				time.Sleep(time.Until(stallEnds))
			}
			time.Sleep(90 * ms) // Ten calls arrive in 100 ms.
			return batch, nil
		}, sheaf.Config[int]{MaxSize: 10})
		must(t, err)
		var callers sync.WaitGroup
		var lastFailure highWater
		for n := range 2000 {
			callers.Go(func() {
				ctx, stop := context.WithTimeout(t.Context(), time.Second)
				defer stop()
				if answer, err := b.Do(ctx, n); err != nil {
					lastFailure.note(int64(time.Since(stallEnds)))
				} else {
					equal(t, "the answer", answer, n)
				}
			})
			time.Sleep(10 * ms)
		}
		callers.Wait()
		atMost(t, "time from the stall's end to the last failure", time.Duration(lastFailure.take()), 2*time.Second)
		must(t, b.Close(t.Context()))
	})
}

func TestMemoryStaysBoundedWhileCallersComeAndGoBehindOneWhoStays(t *testing.T) {
	type payload [256]byte
	for name, tc := range map[string]struct {
		sizeOf  func(payload) int
		flushes bool
	}{
		"plain":   {},
		"sized":   {sizeOf: func(payload) int { return 256 }},
		"flushed": {flushes: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := make(chan struct{})
				b, err := sheaf.NewBatcher(func(_ context.Context, batch []payload) ([]payload, error) {
					<-gate
					return batch, nil
				}, sheaf.Config[payload]{SizeOf: tc.sizeOf, Logger: slog.New(slog.DiscardHandler)})
				must(t, err)
				var stayers sync.WaitGroup
				for n := range byte(2) { // one under way, and one at the front
					stayers.Go(func() {
						answer, err := b.Do(t.Context(), payload{n})
						matches(t, "Do", err)
						equal(t, "the answer", answer[0], n)
					})
					synctest.Wait()
				}
				comeAndGo := func(callers int) {
					for range callers {
						ctx, stop := context.WithTimeout(t.Context(), 2*ms)
						if tc.flushes {
							time.AfterFunc(ms, func() { _ = b.Flush(ctx) }) // It can only time out.
						}
						if _, err := b.Do(ctx, payload{}); !errors.Is(err, context.DeadlineExceeded) {
							t.Errorf("Do: got %v, want it to time out", err)
						}
						stop()
					}
					synctest.Wait()
				}
				comeAndGo(1000)
				before := liveHeap()
				comeAndGo(10_000)
				atMost(t, "growth of the heap over 10,000 callers", liveHeap()-before, 64<<10)
				equal(t, "Len", b.Len(), 1)
				close(gate)
				stayers.Wait()
				must(t, b.Close(t.Context()))
			})
		})
	}
}
