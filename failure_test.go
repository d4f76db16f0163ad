package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestRetriedBatchKeepsItsItemsAndItsPlace(t *testing.T) {
	cfg := config{MaxWait: 500 * ms, Retry: backoff.Policy{Initial: 400 * ms, Jitter: backoff.NoJitter}}
	timeline(t, cfg, func(r *rig) {
		r.script("a", fail(errDown), fail(errDown))
		r.add("a")
		r.at(600)
		r.add("b")
		r.at(5000)
		r.wantCalls("[a] at 500", "[a] at 900", "[a] at 1700", "[b] at 1700")
		r.wantReports()
	})
}

func TestOneSlotKeepsOrderThroughARetry(t *testing.T) {
	timeline(t, config{MaxSize: 2, Retry: attempts(0)}, func(r *rig) {
		r.script("1", fail(errDown))
		r.add(numbers(1, 6))
		r.at(500)
		r.wantCalls("[1 2] at 0", "[1 2] at 100", "[3 4] at 100", "[5 6] at 100")
	})
}

func explode(context.Context) error { panic("boom") }

func exitGoroutine(context.Context) error {
	runtime.Goexit()
	return nil
}

func TestPanicAndGoexitAreFailedAttempts(t *testing.T) {
	timeline(t, config{Retry: attempts(0)}, func(r *rig) {
		r.script("a", explode, exitGoroutine, func(context.Context) error { panic(error(nil)) })
		r.add("a")
		r.add("b")
		r.flush().returns(700)
		r.wantCalls("[a] at 0", "[a] at 100", "[a] at 300", "[a] at 700", "[b] at 700")
	})
}

func TestPanicKeepsItsValueAndStack(t *testing.T) {
	timeline(t, config{Retry: attempts(1), FailurePolicy: sheaf.Discard}, func(r *rig) {
		r.script("a", explode)
		r.script("b", func(context.Context) error { panic(errDown) })
		r.add("a")
		r.add("b")
		if len(r.reports) != 2 {
			r.t.Fatalf("OnError got %q, want two errors", r.reports)
		}
		var panicked *sheaf.PanicError
		if !errors.As(r.reports[0], &panicked) || panicked.Value != "boom" || !strings.Contains(string(panicked.Stack), "sheaf_test.explode") {
			r.t.Errorf("the error lacks the panic's value or stack: %#v", r.reports[0])
		}
		matches(r.t, "a panic with an error", r.reports[1], errDown)
	})
}

func TestEveryWaitingFlushHearsOfACrashAndTheNextBatchRuns(t *testing.T) {
	for name, crash := range map[string]step{"panic": explode, "Goexit": exitGoroutine} {
		t.Run(name, func(t *testing.T) {
			timeline(t, config{Retry: attempts(1), FailurePolicy: sheaf.Discard}, func(r *rig) {
				r.script("a", func(ctx context.Context) error {
					time.Sleep(10 * ms)
					return crash(ctx)
				})
				r.add("a")
				for _, flush := range []*op{r.flush(), r.flush(), r.flush(), r.flush(), r.flush()} {
					flush.await()
					flush.leaves(loss{count: 1, inDoubt: 1})
				}
				r.add("b")
				r.wantCalls("[a] at 0", "[b] at 10")
			})
		})
	}
}

func TestTimeoutCancelsEachAttemptAfresh(t *testing.T) {
	timeline(t, config{Timeout: 50 * ms, Retry: attempts(2), FailurePolicy: sheaf.Discard}, func(r *rig) {
		r.always(hang)
		r.add("a")
		r.flush().returns(200, context.DeadlineExceeded)
		r.wantCalls("[a] at 0", "[a] at 150")
	})
}

func TestHandlerThatOutlivesItsTimeoutKeepsItsSlotAndItsVerdict(t *testing.T) {
	timeline(t, config{Timeout: 50 * ms}, func(r *rig) {
		r.script("a", takes(80*ms, nil))
		r.add("a")
		r.add("b")
		r.flush().returns(80)
		r.wantCalls("[a] at 0", "[b] at 80")
	})
}

func TestKeptBatchGetsRoundsWithGrowingPauses(t *testing.T) {
	cfg := config{Retry: attempts(2), FailurePolicy: sheaf.Keep}
	cfg.Retry.Max = time.Second
	timeline(t, cfg, func(r *rig) {
		r.always(fail(errDown))
		r.add("a")
		r.add("b")
		r.at(3900)
		r.wantCalls("[a] at 0", "[a] at 100", "[a] at 300", "[a] at 400", "[a] at 800", "[a] at 900",
			"[a] at 1700", "[a] at 1800", "[a] at 2800", "[a] at 2900", "[a] at 3900")
		r.wantReports(errDown, errDown, errDown, errDown, errDown)
		r.wantDrops()
	})
}

func TestPausesStartOverForTheNextBatch(t *testing.T) {
	timeline(t, config{MaxSize: 1, Retry: attempts(1), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(errDown), fail(errDown))
		r.script("b", fail(errDown))
		r.add("a b")
		r.at(1000)
		r.wantCalls("[a] at 0", "[a] at 100", "[a] at 300", "[b] at 300", "[b] at 400")
	})
}

func TestPermanentErrorGivesUpAKeptBatch(t *testing.T) {
	timeline(t, config{MaxSize: 1}, func(r *rig) {
		r.script("a", fail(fmt.Errorf("wrapped: %w", backoff.Permanent(errRejected))))
		r.add("a b")
		r.wantCalls("[a] at 0", "[b] at 0")
		r.wantDrops("[a] at 0")
		r.wantReports(errRejected)
	})
}

func TestRetryIfMakesAnErrorPermanent(t *testing.T) {
	cfg := config{Retry: attempts(0)}
	cfg.Retry.RetryIf = func(err error, _ int) bool { return !errors.Is(err, errRejected) }
	timeline(t, cfg, func(r *rig) {
		r.script("a", fail(errDown), fail(errRejected))
		r.add("a")
		r.at(5000)
		r.wantCalls("[a] at 0", "[a] at 100")
		r.wantDrops("[a] at 100")
	})
}

func TestDiscardReportsTheBatchAndGoesOn(t *testing.T) {
	timeline(t, config{MaxWait: wait, Retry: attempts(1), FailurePolicy: sheaf.Discard}, func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a b")
		r.at(40)
		r.add("c")
		r.at(500)
		r.wantCalls("[a b] at 32", "[c] at 72")
		r.wantReports(errDown)
		r.wantDrops("[a b] at 32")
		matches(r.t, "OnDrop's reason", r.drops[0].reason, errDown)
		equal(r.t, "the count in OnDrop's reason", lossOf(r.t, r.drops[0].reason).count, 2)
	})
}

func TestItemIsInDoubtUnlessEveryAttemptWasRefused(t *testing.T) {
	refuse := fail(backoff.Permanent(errRejected))
	for name, tc := range map[string]struct {
		steps   []step
		inDoubt int
	}{
		"refused":              {[]step{refuse}, 0},
		"failed, then refused": {[]step{fail(errDown), refuse}, 2},
		"failed twice":         {[]step{fail(errDown), fail(errDown)}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			timeline(t, config{MaxWait: wait, Retry: attempts(2), FailurePolicy: sheaf.Discard}, func(r *rig) {
				r.script("a", tc.steps...)
				r.add("a b")
				flush := r.flush()
				flush.await()
				flush.leaves(loss{2, tc.inDoubt, "a b"})
			}, withoutOnDrop)
		})
	}
}

func TestHaltStopsEverythingUntilResume(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxQueued: 1, Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.add("a")
		r.add("b")
		r.startAdd(r.t.Context(), "blocked").returns(10, sheaf.ErrHalted, errDown)
		r.wantReports(errDown)

		r.at(60_000)
		r.startAdd(r.t.Context(), "late").returns(60_000, sheaf.ErrHalted, errDown)
		matches(r.t, "TryAdd", r.tryAdd("late"), sheaf.ErrHalted, errDown)
		r.flush().returns(60_000, sheaf.ErrHalted, errDown).leaves(loss{count: 2, inDoubt: 1})

		r.buf.Resume()
		r.add("c")
		r.flush().returns(60_000)
		r.wantCalls("[a] at 0", "[a] at 60000", "[b] at 60000", "[c] at 60000")
		r.wantDrops()
	})
}

func TestHaltRefusesAnAddForWhichThereIsRoom(t *testing.T) {
	timeline(t, config{MaxWait: wait, Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		r.add("a")
		r.at(35)
		r.add("b")
		r.at(42)
		r.startAdd(r.t.Context(), "c").returns(42, sheaf.ErrHalted, errDown)
	})
}

func TestHaltKeepsAPermanentFailureAndLeavesFreeSlotsIdle(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxInFlight: 4, MaxWait: wait, FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", fail(backoff.Permanent(errRejected)))
		r.add("a b c")
		r.at(500)
		r.wantCalls("[a b] at 0")
		r.buf.Resume()
		r.wantCalls("[a b] at 0", "[a b] at 500", "[c] at 500")
		r.wantDrops()
	})
}

func TestResumedBatchGetsAFullRoundAndCanHaltAgain(t *testing.T) {
	timeline(t, config{Retry: attempts(2), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", fail(errDown), fail(errDown), fail(errDown), fail(errRejected))
		r.add("a")
		r.flush().returns(100, sheaf.ErrHalted, errDown)
		r.buf.Resume()
		r.flush().returns(200, sheaf.ErrHalted, errRejected)
	})
}

func TestResumeOfARunningBufferChangesNothing(t *testing.T) {
	timeline(t, config{MaxWait: wait, Retry: attempts(1), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(errDown))
		r.add("a")
		r.buf.Resume()
		r.at(50)
		r.buf.Resume()
		r.at(500)
		r.wantCalls("[a] at 32", "[a] at 132")
	})
}
