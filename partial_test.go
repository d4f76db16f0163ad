package sheaf_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var errForGood = backoff.Permanent(errRejected)

type byIndex = map[int]error

func failAt(errs byIndex) step { return fail(&sheaf.PartialError{Errs: errs}) }

// retrying sends at once, in rounds of n attempts.
func retrying(n int, policy sheaf.FailurePolicy) config {
	return config{Retry: attempts(n), FailurePolicy: policy}
}

// poison has the handler fail every batch that holds one of the items, and be sure of the cause.
func (r *rig) poison(items ...string) { r.answer(refusing(sheaf.Split(errForGood), items...)) }

func TestPartialFailureRetriesOnlyWhatMayYetSucceed(t *testing.T) {
	for _, policy := range []sheaf.FailurePolicy{sheaf.Keep, sheaf.Discard} {
		for _, reuse := range []bool{false, true} {
			cfg := retrying(3, policy)
			cfg.ReuseBatches = reuse
			onEveryType(t, cfg, func(r *rig) {
				r.script("0", failAt(byIndex{2: errDown, 3: nil, 5: errForGood, 7: errDown}))
				r.add(numbers(0, 9))
				r.add("10")
				s := r.buf.Stats()
				equal(r.t, "Delivered, Failed, Sending", [3]int64{s.Delivered, s.Failed, s.Sending}, [3]int64{7, 1, 2})
				r.at(1000)
				r.wantCalls("[0 1 2 3 4 5 6 7 8 9] at 0", "[2 7] at 100", "[10] at 100")
				r.wantDrops("[5] at 0")
				matches(r.t, "OnDrop's reason", r.drops[0].reason, errRejected)
				equal(r.t, "OnDrop's reason", lossOf(r.t, r.drops[0].reason), loss{1, 0, "5"})
				r.wantReports(errRejected)
			})
		}
	}
}

func TestPartialIndexesReferToTheAttemptAndAttemptsAddUp(t *testing.T) {
	onEveryType(t, retrying(3, sheaf.Discard), func(r *rig) {
		r.script("a", failAt(byIndex{1: errDown, 2: errDown, 3: errDown}))
		r.script("b", failAt(byIndex{1: errDown, 2: errDown}))
		r.script("c", failAt(byIndex{1: errDown}))
		r.add("a b c d")
		r.at(5000)
		r.wantCalls("[a b c d] at 0", "[b c d] at 100", "[c d] at 300")
		r.wantDrops("[d] at 300")
		r.wantReports(errDown)
	})
}

func TestPartialErrorWithNoFailureDeliversTheBatch(t *testing.T) {
	for _, errs := range []byIndex{nil, {0: nil, 1: nil}} {
		onEveryType(t, retrying(2, sheaf.Halt), func(r *rig) {
			r.always(failAt(errs))
			r.add("a b")
			r.flush().returns(0)
			r.wantCalls("[a b] at 0")
			r.wantReports()
		})
	}
}

func TestPartialRetryWaitsForTheLongestPauseEvenInAFlush(t *testing.T) {
	onEveryType(t, retrying(2, sheaf.Keep), func(r *rig) {
		r.script("a", failAt(byIndex{
			0: backoff.RetryAfter(300*ms, errDown), 1: backoff.RetryAfter(900*ms, errDown), 3: errDown,
		}))
		r.add("a b c d")
		r.flush().returns(900)
		r.wantCalls("[a b c d] at 0", "[a b d] at 900")
	})
}

func TestKeptRemainderOfAPartialFailureNeverRegainsDeliveredItems(t *testing.T) {
	cfg := retrying(1, sheaf.Keep)
	cfg.MaxWait = wait
	onEveryType(t, cfg, func(r *rig) {
		r.script("a", failAt(byIndex{1: errDown}))
		r.add("a b c")
		r.flush().returns(0, errDown).leaves(loss{1, 1, ""})
		r.flush().returns(0)
		r.wantCalls("[a b c] at 0", "[b] at 0")
	})
}

func TestRetryIfJudgesEachItemOfAPartialFailure(t *testing.T) {
	cfg := retrying(2, sheaf.Keep)
	cfg.Retry.RetryIf = func(err error, _ int) bool { return !strings.Contains(err.Error(), errRejected.Error()) }
	onEveryType(t, cfg, func(r *rig) {
		r.script("a", failAt(byIndex{0: errRejected, 1: errDown}))
		r.add("a b c")
		r.at(1000)
		r.wantCalls("[a b c] at 0", "[b] at 100")
		r.wantDrops("[a] at 0")
	})
}

func TestFlushOwnsPartialLossesInOrder(t *testing.T) {
	cfg := retrying(2, sheaf.Keep)
	cfg.MaxWait = wait
	onEveryType(t, cfg, func(r *rig) {
		r.script("a", failAt(byIndex{1: errDown, 3: errForGood}))
		r.script("b", fail(errForGood))
		r.add("a b c d")
		lost := lossOf(r.t, r.flush().returns(100, errRejected).err)
		equal(r.t, "Count", lost.count, 2)
		equal(r.t, "Items", lost.items, "b d")
		r.wantReports()
		r.flush().returns(100)
	}, withoutOnDrop)
}

func TestCloseReturnsOnlyTheUndeliveredPartOfABatch(t *testing.T) {
	onEveryType(t, retrying(5, sheaf.Keep), func(r *rig) {
		r.script("a", failAt(byIndex{1: errDown}))
		r.add("a b c")
		r.add("d")
		r.closeWithin(50*ms).returns(50, errDown).leaves(loss{2, 1, "b d"})
	}, withoutOnDrop)
}

func TestPartialErrorAndSplitAreFoundThroughWrapping(t *testing.T) {
	wrapped := func(err error) step { return fail(fmt.Errorf("bulk call: %w", fmt.Errorf("status 207: %w", err))) }
	onEveryType(t, retrying(2, sheaf.Keep), func(r *rig) {
		r.script("a", wrapped(&sheaf.PartialError{Errs: byIndex{1: errDown, 2: errDown}}))
		r.script("b", wrapped(sheaf.Split(errRejected)))
		r.add("a b c")
		r.flush().returns(100)
		r.wantCalls("[a b c] at 0", "[b c] at 100", "[b] at 100", "[c] at 100")
	})
	onEveryType(t, retrying(2, sheaf.Keep), func(r *rig) {
		r.script("a", fail(fmt.Errorf("%w, %w", errDown, sheaf.Split(errRejected))))
		r.add("a b")
		r.wantCalls("[a b] at 0", "[a] at 0", "[b] at 0")
	})
}

func TestIndexOutOfRangeFailsTheBatchForGoodAndSaysSo(t *testing.T) {
	for _, index := range []int{-1, 2} {
		onEveryType(t, retrying(3, sheaf.Keep), func(r *rig) {
			r.script("a", failAt(byIndex{0: errDown, index: errDown}))
			r.add("a b")
			r.at(1000)
			r.wantCalls("[a b] at 0")
			r.wantDrops("[a b] at 0")
			if text := r.drops[0].reason.Error(); !strings.Contains(text, "out of range") || !strings.Contains(text, strconv.Itoa(index)) {
				r.t.Errorf("the reason %q does not say that %d is out of range", text, index)
			}
		})
	}
}

func TestPartialFailureHaltsInsteadOfGivingUp(t *testing.T) {
	for name, tc := range map[string]struct {
		errs  byIndex
		again string
	}{
		"permanent":    {byIndex{1: errForGood, 2: errDown}, "[b c] at 1000"},
		"out of range": {byIndex{3: errDown}, "[a b c] at 1000"},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryType(t, retrying(3, sheaf.Halt), func(r *rig) {
				r.script("a", failAt(tc.errs))
				r.add("a b c")
				r.at(1000)
				matches(r.t, "TryAdd", r.tryAdd("d"), sheaf.ErrHalted)
				r.buf.Resume()
				r.wantCalls("[a b c] at 0", tc.again)
				r.wantDrops()
			})
		})
	}
}

func TestSureSplitFindsOnePoisonItemAmong64(t *testing.T) {
	for _, bad := range []string{"1", "32", "33", "47", "64"} {
		onEveryType(t, retrying(3, sheaf.Keep), func(r *rig) {
			r.poison(bad)
			r.add(numbers(1, 64))
			r.wantDrops("[" + bad + "] at 0")
			matches(r.t, "OnDrop's reason", r.drops[0].reason, errRejected)
			r.wantReports(errRejected)
			var delivered []string
			for _, call := range r.calls {
				if !slices.Contains(call.items, bad) {
					delivered = append(delivered, call.items...)
				}
			}
			want := slices.DeleteFunc(strings.Fields(numbers(1, 64)), func(item string) bool { return item == bad })
			if !slices.Equal(delivered, want) || len(r.calls) > 13 {
				r.t.Errorf("%d calls delivered %v", len(r.calls), delivered)
			}
		})
	}
}

func TestSureSplitGivesUpEachPoisonItemAndNothingOvertakesIt(t *testing.T) {
	onEveryType(t, config{MaxSize: 4, ReuseBatches: true}, func(r *rig) {
		r.poison("a", "d")
		r.add("a b c d e")
		r.wantCalls("[a b c d] at 0", "[a b] at 0", "[a] at 0", "[b] at 0", "[c d] at 0", "[c] at 0", "[d] at 0", "[e] at 0")
		r.wantDrops("[a] at 0", "[d] at 0")
	})
}

func TestEachHalfHasARoundOfItsOwn(t *testing.T) {
	onEveryType(t, retrying(2, sheaf.Discard), func(r *rig) {
		r.script("a", fail(errDown), fail(sheaf.Split(errRejected)), fail(errDown), fail(errDown))
		r.script("c", fail(errDown))
		r.add("a b c d")
		r.at(1000)
		r.wantCalls("[a b c d] at 0", "[a b c d] at 100", "[a b] at 100", "[a b] at 200", "[c d] at 200", "[c d] at 300")
		r.wantDrops("[a b] at 200")
	})
}

func TestSureSplitHaltsAtTheItemAtFault(t *testing.T) {
	halt := func(r *rig) {
		r.poison("b")
		r.add("a b c d")
		r.flush().returns(0, sheaf.ErrHalted, errRejected)
		r.wantDrops()
	}
	onEveryType(t, retrying(3, sheaf.Halt), func(r *rig) {
		halt(r)
		r.cancel("b c d")
	})
	onEveryType(t, retrying(3, sheaf.Halt), func(r *rig) {
		halt(r)
		r.at(500)
		r.always(nil)
		r.buf.Resume()
		r.wantCalls("[a b c d] at 0", "[a b] at 0", "[a] at 0", "[b] at 0", "[b] at 500", "[c d] at 500")
	})
}

func TestCloseInTheMiddleOfASplitReturnsTheRestInOrder(t *testing.T) {
	onEveryType(t, config{}, func(r *rig) {
		split := fail(sheaf.Split(errRejected))
		r.script("a", split, split, split)
		r.script("b", hang)
		r.script("a", nil)
		r.add("a b c d e f g h")
		lost := lossOf(r.t, r.closeWithin(50*ms).returns(50, sheaf.ErrClosed).err)
		equal(r.t, "Items", lost.items, "b c d e f g h")
		if lost.inDoubt < 1 {
			r.t.Error("the item that the handler holds is not in doubt")
		}
	}, withoutOnDrop)
}

func TestSplitKeepsItsCause(t *testing.T) {
	matches(t, "Split(nil)", sheaf.Split(nil))
	matches(t, "Split", sheaf.Split(errRejected), errRejected)
}

// The indexes in another buffer's error say nothing about this one's batch.
func TestErrorFromADownstreamFlushIsNotAnInstruction(t *testing.T) {
	onEveryType(t, retrying(2, sheaf.Keep), func(r *rig) {
		downstream := newBuffer(r.t, func(context.Context, []int) error { return sheaf.Split(errForGood) },
			sheaf.Config[int]{Logger: r.cfg.Logger, MaxWait: wait})
		r.script("a", func(ctx context.Context) error {
			matches(r.t, "Add", downstream.Add(ctx, 1))
			return downstream.Flush(ctx)
		})
		r.add("a b")
		r.at(1000)
		for _, call := range r.calls {
			equal(r.t, "items in a call", len(call.items), 2)
		}
	})
}
