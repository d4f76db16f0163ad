package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func batcherTimeline(t *testing.T, cfg config, play func(*rig, *batcherFront), options ...func(*config)) {
	t.Helper()
	timelineOf(t, openBatcherFront, cfg, play, options...)
}

func echo[T any](_ context.Context, batch []T) ([]T, error) { return batch, nil }

func names(t *testing.T, err error, field string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), field) {
		t.Errorf("got %v, want an error that names %s", err, field)
	}
}

func TestNewBatcherNamesTheFieldThatItRefuses(t *testing.T) {
	_, err := sheaf.NewBatcher[string, string](nil, config{})
	names(t, err, "handler")
	for field, cfg := range map[string]config{
		"MaxSize":       {MaxSize: -1},
		"MaxWait":       {MaxWait: -1},
		"MaxQueued":     {MaxQueued: -1},
		"MaxInFlight":   {MaxInFlight: -1},
		"Timeout":       {Timeout: -1},
		"SizeOf":        {MaxBytes: 1},
		"Overflow":      {Overflow: sheaf.DropNewest, MaxQueued: sheaf.Unlimited},
		"FailurePolicy": {FailurePolicy: 99},
		"Attempts":      {Retry: backoff.Policy{Attempts: -1}},
	} {
		_, err := sheaf.NewBatcher(echo[string], cfg)
		names(t, err, field)
	}
}

func TestCallersShareABatchAndEachGetsItsOwnAnswer(t *testing.T) {
	batcherTimeline(t, config{MaxSize: 3, MaxWait: wait}, func(r *rig, b *batcherFront) {
		r.script("a", takes(5*ms, nil))
		first := b.do(r.t.Context(), "a")
		r.at(10)
		r.add("b c d")
		second, last := b.wait("b"), b.wait("d")
		first.returns(15)
		second.returns(15)
		last.returns(42)
		r.wantCalls("[a b c] at 10", "[d] at 42")
	})
}

func TestLoneCallerDoesNotLinger(t *testing.T) {
	batcherTimeline(t, config{}, func(r *rig, b *batcherFront) { b.do(r.t.Context(), "a").returns(0) })
}

func TestBatcherMakesOneAttemptAndAFlushDoesNotRepeatTheFailure(t *testing.T) {
	batcherTimeline(t, config{}, func(r *rig, b *batcherFront) {
		r.script("a", fail(errDown))
		b.do(r.t.Context(), "a").returns(0, errDown)
		b.do(r.t.Context(), "b").returns(0)
		r.flush().returns(0)
		r.close().returns(0)
		r.wantCalls("[a] at 0", "[b] at 0")
		r.wantDrops("[a] at 0")
		r.wantReports(errDown)
	})
}

func TestFlushThatWaitsForABatcherHearsOfTheFailureToo(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait}, func(r *rig, b *batcherFront) {
		r.script("a", fail(errForGood))
		r.add("a b")
		r.flush().returns(0, errRejected).leaves(loss{2, 0, "a b"})
		b.wait("b").returns(0, errRejected)
	}, withoutOnDrop)
}

func TestBatcherNeedsNoFailurePolicyToCountAttempts(t *testing.T) {
	batcherTimeline(t, config{Retry: attempts(3)}, func(r *rig, b *batcherFront) {
		r.always(fail(errDown))
		b.do(r.t.Context(), "a").returns(300, errDown)
	})
}

func TestResultWaitsWhileItsBatchIsKeptOrHalted(t *testing.T) {
	for _, policy := range []sheaf.FailurePolicy{sheaf.Keep, sheaf.Halt} {
		batcherTimeline(t, retrying(1, policy), func(r *rig, b *batcherFront) {
			r.script("a", fail(errDown))
			call := b.do(r.t.Context(), "a")
			r.at(99)
			call.waits()
			r.at(100)
			b.Resume()
			call.returns(100)
		})
	}
}

func TestEveryCallerHearsOfABrokenHandlerAndTheNextBatchRuns(t *testing.T) {
	for name, broken := range map[string]step{"panic": explode, "Goexit": exitGoroutine, "four answers": fail(miscount{answers: 4})} {
		t.Run(name, func(t *testing.T) {
			batcherTimeline(t, config{MaxWait: wait}, func(r *rig, b *batcherFront) {
				r.script("1", broken)
				var calls []*op
				for item := range strings.FieldsSeq(numbers(1, 5)) {
					calls = append(calls, b.do(r.t.Context(), item))
				}
				for _, call := range calls {
					if call.await(); call.err == nil || call.at != wait {
						r.t.Errorf("%s returned %v at %v", call.name, call.err, call.at)
					}
				}
				b.do(r.t.Context(), "6").returns(64)
			})
		})
	}
}

func TestWrongNumberOfAnswersFailsTheBatchForGood(t *testing.T) {
	partial := &sheaf.PartialError{Errs: byIndex{0: errDown}}
	for _, wrong := range []miscount{{0, nil}, {1, nil}, {3, nil}, {1, partial}, {0, &sheaf.PartialError{}}} {
		batcherTimeline(t, retrying(3, sheaf.Keep), func(r *rig, b *batcherFront) {
			r.script("a", fail(wrong))
			r.add("a b")
			r.at(1000)
			r.wantCalls("[a b] at 0")
			r.wantDrops("[a b] at 0")
			names(r.t, b.wait("b").err, "answers")
		})
	}
}

func TestPlainErrorNeedsNoAnswers(t *testing.T) {
	batcherTimeline(t, config{Retry: attempts(2)}, func(r *rig, b *batcherFront) {
		r.script("a", fail(miscount{0, errDown}), fail(miscount{0, sheaf.Split(errRejected)}))
		r.add("a b")
		b.wait("b").returns(100)
	})
}

func TestEachResultOfAPartialFailureResolvesInItsOwnTimeWithItsOwnError(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait, Retry: attempts(2)}, func(r *rig, b *batcherFront) {
		r.script("a", failAt(byIndex{1: errForGood, 2: errDown, 3: errDown}))
		r.script("c", failAt(byIndex{0: errDown}))
		r.add("a b c d")
		delivered, refused, exhausted, retried := b.wait("a"), b.wait("b"), b.wait("c"), b.wait("d")
		delivered.returns(32)
		refused.returns(32, errRejected)
		exhausted.returns(132, errDown)
		retried.returns(132)
		if errors.Is(refused.err, errDown) || errors.Is(exhausted.err, errRejected) {
			r.t.Errorf("an item has its neighbour's error: %q, %q", refused.err, exhausted.err)
		}
	})
}

func TestShedResultResolvesWithErrFull(t *testing.T) {
	for overflow, shed := range map[sheaf.Overflow]string{sheaf.DropOldest: "a", sheaf.DropNewest: "c"} {
		batcherTimeline(t, config{MaxQueued: 2, Overflow: overflow}, func(r *rig, b *batcherFront) {
			release := r.occupy()
			r.add("a b")
			survivor := b.wait("b")
			r.add("c")
			b.wait(shed).returns(0, sheaf.ErrFull)
			r.wantDrops("[" + shed + "] at 0")
			survivor.waits()
			release()
			survivor.returns(0)
		})
	}
}

func TestCancelResolvesTheResultsThatItRemoves(t *testing.T) {
	batcherTimeline(t, config{}, func(r *rig, b *batcherFront) {
		r.occupy()
		running, waiting := b.wait("z"), b.do(r.t.Context(), "a")
		r.cancel("a")
		waiting.returns(0, context.Canceled)
		running.waits()
	})
}

func TestCloseResolvesEveryResultAndALateAnswerChangesNone(t *testing.T) {
	batcherTimeline(t, config{}, func(r *rig, b *batcherFront) {
		r.script("a", takes(200*ms, nil))
		r.add("a")
		running, waiting := b.wait("a"), b.do(r.t.Context(), "b")
		r.closeWithin(50*ms).returns(50, sheaf.ErrClosed).leaves(loss{2, 1, "a b"})
		running.returns(50, sheaf.ErrClosed, sheaf.ErrInDoubt)
		waiting.returns(50, sheaf.ErrClosed)
		equal(r.t, "an unsent item is in doubt", errors.Is(waiting.err, sheaf.ErrInDoubt), false)
		r.at(300)
		b.wait("a").returns(300, sheaf.ErrClosed)
		_, err := b.Do(r.t.Context(), "c")
		matches(r.t, "Do after Close", err, sheaf.ErrClosed)
	}, withoutOnDrop)
}

func TestDoThatIsNotAcceptedIsNotInDoubt(t *testing.T) {
	batcherTimeline(t, config{MaxQueued: 1}, func(r *rig, b *batcherFront) {
		refused := func(ctx context.Context) {
			_, err := b.Do(ctx, "never")
			matches(r.t, "Do", err, context.DeadlineExceeded)
			equal(r.t, "in doubt", errors.Is(err, sheaf.ErrInDoubt), false)
		}
		refused(r.within(0))
		release := r.occupy()
		matches(r.t, "Submit with room and an ended context", r.offer(r.within(0), "a"))
		matches(r.t, "TrySubmit", r.tryAdd("never"), sheaf.ErrFull)
		refused(r.within(50 * ms))
		release()
		r.wantCalls("[z] at 0", "[a] at 50")
	})
}

func TestCallerThatGivesUpIsInDoubtOnceItsBatchHasStartedAndAffectsNobodyElse(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait}, func(r *rig, b *batcherFront) {
		r.script("b", func(ctx context.Context) error {
			time.Sleep(20 * ms)
			return ctx.Err()
		})
		early, late, patient := b.do(r.within(10*ms), "a"), b.do(r.within(40*ms), "b"), b.do(r.t.Context(), "c")
		early.withdrawnAt(10, "a")
		late.returns(40, context.DeadlineExceeded, sheaf.ErrInDoubt)
		patient.returns(52)
		r.wantCalls("[b c] at 32")
	})
}

func TestResultCanBeWaitedForAgain(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait}, func(r *rig, b *batcherFront) {
		r.add("a")
		_, err := b.result("a").Wait(r.within(10 * ms))
		matches(r.t, "the impatient Wait", err, context.DeadlineExceeded, sheaf.ErrInDoubt)
		first, second := b.wait("a"), b.wait("a")
		first.returns(32)
		second.returns(32)
		answer, err := b.result("a").Wait(r.within(0))
		matches(r.t, "Wait with an ended context", err)
		equal(r.t, "answer", answer, replyTo("a"))
	})
}

func TestHandlerMaySubmitButNotWait(t *testing.T) {
	batcherTimeline(t, config{MaxQueued: 1}, func(r *rig, b *batcherFront) {
		r.script("a", func(ctx context.Context) error {
			_, err := b.Do(ctx, "never")
			matches(r.t, "Do", err, sheaf.ErrReentrant)
			matches(r.t, "Submit", r.offer(ctx, "b"))
			matches(r.t, "Submit past the limit", r.offer(ctx, "c"))
			_, err = b.result("b").Wait(ctx)
			matches(r.t, "Wait", err, sheaf.ErrReentrant)
			return nil
		})
		r.add("a")
		r.wantCalls("[a] at 0", "[b c] at 0")
	})
}

func TestHandlerMayWaitForAnotherBatcher(t *testing.T) {
	batcherTimeline(t, config{}, func(r *rig, b *batcherFront) {
		other, err := sheaf.NewBatcher(echo[string], config{MaxWait: wait})
		must(r.t, err)
		r.script("a", func(ctx context.Context) error {
			_, err := other.Do(ctx, "x")
			return err
		})
		b.do(r.t.Context(), "a").returns(32)
	})
}

func TestResultInASelectIsReadyOnlyWhenItsOwnItemHasEnded(t *testing.T) {
	batcherTimeline(t, config{MaxWait: wait, Retry: attempts(2)}, func(r *rig, b *batcherFront) {
		r.script("a", failAt(byIndex{0: errDown, 2: errForGood}))
		r.add("a b c")
		selecting := func(item string) *op {
			return r.begin("select on "+item, func() error {
				select {
				case <-b.result(item).Done():
					_, err := b.result(item).Wait(r.within(0))
					return err
				case <-time.After(time.Second):
					return context.DeadlineExceeded
				}
			})
		}
		retried, again, delivered, refused := selecting("a"), selecting("a"), selecting("b"), selecting("c")
		delivered.returns(32)
		refused.returns(32, errRejected)
		retried.returns(132)
		again.returns(132)
		selecting("b").returns(132)
	})
}

func TestResultOfARefusedSubmitFailsInsteadOfBlocking(t *testing.T) {
	batcherTimeline(t, config{MaxBytes: 10, SizeOf: declaredSize}, func(r *rig, b *batcherFront) {
		matches(r.t, "SubmitAll", r.offer(r.t.Context(), "a b:11"), sheaf.ErrTooLarge)
		result, err := b.Submit(r.t.Context(), "b:11")
		matches(r.t, "Submit", err, sheaf.ErrTooLarge)
		equal(r.t, "done", isDone(result), true)
		if _, err := result.Wait(r.t.Context()); err == nil {
			r.t.Error("Wait returned nil")
		}
		r.wantCalls()
	})
}

func TestAnswersSurviveTheReuseOfTheSliceThatHeldThem(t *testing.T) {
	b, err := sheaf.NewBatcher(echo[int], sheaf.Config[int]{MaxSize: 2, ReuseBatches: true})
	must(t, err)
	results, err := b.SubmitAll(t.Context(), 1, 2, 3, 4, 5)
	must(t, err)
	must(t, b.Close(t.Context()))
	for i, result := range results {
		answer, err := result.Wait(t.Context())
		must(t, err)
		equal(t, "answer", answer, i+1)
	}
}

func TestIdleBatcherKeepsNoItemOrAnswerReachable(t *testing.T) {
	type (
		payload [64]byte
		batcher = sheaf.Batcher[*payload, *payload]
	)
	slowly := func(context.Context, []*payload, error) { time.Sleep(100 * ms) }
	for name, tc := range map[string]struct {
		cfg       sheaf.Config[*payload]
		failFirst bool
		interrupt func(context.Context, *batcher)
	}{
		"delivered": {},
		"reused":    {cfg: sheaf.Config[*payload]{ReuseBatches: true}},
		"failed":    {failFirst: true},
		"cancelled": {interrupt: func(_ context.Context, b *batcher) { b.Cancel() }},
		"a callback ends last": {
			cfg: sheaf.Config[*payload]{MaxInFlight: 2, OnDrop: slowly}, failFirst: true,
		},
		"closed with leftovers": {
			cfg:       sheaf.Config[*payload]{OnDrop: slowly},
			interrupt: func(ctx context.Context, b *batcher) { _ = b.Close(ctx) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var watched []weak.Pointer[payload]
				tc.cfg.MaxSize, tc.cfg.MaxWait, tc.cfg.Logger = 4, wait, slog.New(slog.DiscardHandler)
				b, err := sheaf.NewBatcher(func(_ context.Context, batch []*payload) ([]*payload, error) {
					time.Sleep(10 * ms)
					if tc.failFirst && batch[0][0] == 0 {
						return nil, errDown
					}
					return batch, nil
				}, tc.cfg)
				must(t, err)
				for i := range byte(13) {
					item := &payload{i}
					watched = append(watched, weak.Make(item))
					_, err := b.Submit(t.Context(), item)
					must(t, err)
				}
				if tc.interrupt != nil {
					time.Sleep(25 * ms)
					ended, cancel := context.WithCancel(t.Context())
					cancel()
					tc.interrupt(ended, b)
				}
				time.Sleep(time.Second)
				runtime.GC()
				runtime.GC() // a sync.Pool lets go in two steps
				for i, item := range watched {
					if item.Value() != nil {
						t.Errorf("item %d is still reachable", i)
					}
				}
				equal(t, "Pending", b.Pending(), false)
			})
		})
	}
}
