package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var errCommit = errors.New("commit failed")

func TestErrorJoinedToAPartialErrorFailsTheUnlistedItemsInDoubt(t *testing.T) {
	partial := &sheaf.PartialError{Errs: byIndex{1: errForGood}}
	for name, joined := range map[string]error{
		"after":   errors.Join(partial, errCommit),
		"before":  errors.Join(errCommit, partial),
		"wrapped": fmt.Errorf("bulk: %w", fmt.Errorf("%w, then %w", partial, errCommit)),
	} {
		t.Run(name, func(t *testing.T) {
			onEveryType(t, retrying(2, sheaf.Keep), func(r *rig) {
				r.script("a", fail(unconfirmed{joined}))
				r.add("a b c")
				r.at(second)
				r.wantCalls("[a b c] at 0", "[a c] at 100")
				r.wantDrops("[b] at 0")
			})
			onBufferAndKeyed(t, discarding(), func(r *rig) {
				r.script("a", fail(unconfirmed{joined}))
				r.add("a b c")
				r.flush().returns(0, errCommit).leaves(loss{3, 3, "a b c"})
			}, withoutOnDrop)
			batcherTimeline(t, config{}, func(r *rig, b *batcherFront) {
				r.script("a", fail(unconfirmed{joined}))
				r.add("a b c")
				b.wait("a").returns(0, errCommit, sheaf.ErrInDoubt)
				b.wait("b").returns(0, errRejected).inDoubt(false)
			})
			errs := sheaf.ItemErrors(joined, 3)
			matches(t, "the error of an unlisted item", errs[0], errCommit)
			matches(t, "the error of the listed item", errs[1], errRejected)
		})
	}
}

func TestPartialErrorJoinedToNilDeliversTheUnlistedItems(t *testing.T) {
	onEveryType(t, retrying(2, sheaf.Keep), func(r *rig) {
		r.script("a", fail(errors.Join(&sheaf.PartialError{Errs: byIndex{1: errDown}}, nil)))
		r.add("a b")
		r.at(second)
		r.wantCalls("[a b] at 0", "[b] at 100")
	})
}

func TestInnerFlushErrorWithAPermanentFailureFailsTheOuterBatchInDoubt(t *testing.T) {
	for name, inner := range map[string]reply{
		"Permanent":    refusing(errForGood, "c"),
		"Split":        refusing(sheaf.Split(errForGood), "c"),
		"PartialError": refusing(&sheaf.PartialError{Errs: byIndex{0: errForGood}}, "c"),
	} {
		t.Run(name, func(t *testing.T) {
			onEveryType(t, config{MaxWait: wait, FailurePolicy: sheaf.Keep}, func(r *rig) {
				downstream := newBuffer(r.t, inner, config{MaxSize: 2, MaxWait: wait, Logger: r.cfg.Logger})
				r.answer(func(ctx context.Context, batch []string) error {
					matches(r.t, "AddAll", downstream.AddAll(ctx, batch...))
					return unconfirmed{fmt.Errorf("downstream: %w", downstream.Flush(ctx))}
				})
				r.add("a b c d")
				r.at(minute)
				r.wantCalls("[a b c d] at 32")
				r.wantDrops("[a b c d] at 32")
				equal(r.t, "OnDrop's reason", lossOf(r.t, r.drops[0].reason), loss{4, 4, "a b c d"})
				equal(r.t, "whether the reason is permanent", backoff.IsPermanent(r.drops[0].reason), true)
			})
		})
	}
}

func TestItemsGivenUpWithNobodyToTakeThemAreKeptForTheNextFlushOrClose(t *testing.T) {
	for name, next := range map[string]func(*rig) *op{"Flush": (*rig).flush, "Close": (*rig).close} {
		t.Run(name, func(t *testing.T) {
			onBufferAndKeyed(t, config{}, func(r *rig) {
				r.always(fail(errForGood))
				r.add("a b")
				r.add("c")
				r.at(hour)
				next(r).returns(hour, errRejected).leaves(loss{count: 3, items: "a b c"})
			}, withoutOnDrop)
		})
	}
}

func TestOnlyOneBatchOfGivenUpItemsIsKeptAndOnlyOnce(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.always(fail(errForGood))
		r.add(numbers(1, 250))
		r.flush().returns(0, errRejected).leaves(loss{count: 250, items: numbers(1, 100)})
		r.ownerless(numbers(101, 250))
		r.flush().returns(0)
		r.add("a")
		r.flush().returns(0, errRejected).leaves(loss{count: 1, items: "a"})
	}, withoutOnDrop)
}

// This needs real goroutines, to give the race detector and WaitGroup's own checks something to find.
func TestAddsThatRaceCloseUnderADropPolicyAreAllAccountedFor(t *testing.T) {
	for name, overflow := range dropPolicies {
		t.Run(name, func(t *testing.T) {
			onEveryBareType(t, func(t *testing.T, open bareOpener) {
				for round := range 60 {
					var accepted, ended atomic.Int64
					b := open(t, func(_ context.Context, batch []string) error {
						ended.Add(int64(len(batch)))
						return nil
					}, config{
						MaxSize: 2, MaxQueued: 2, Overflow: overflow, Logger: slog.New(slog.DiscardHandler),
						OnDrop: func(_ context.Context, items []string, _ error) {
							time.Sleep(50 * time.Microsecond) // so that Close has a callback to wait for
							ended.Add(int64(len(items)))
						},
					})
					var group sync.WaitGroup
					var closed atomic.Bool
					for p := range 4 {
						group.Go(func() {
							for n := 0; !closed.Load(); n++ { // Refused adds go on racing Close to its end.
								if p == 0 && n == 8+round%16 {
									matches(t, "Close", b.Close(t.Context()))
									closed.Store(true)
								}
								if err := b.add(t.Context(), "a"); err == nil {
									accepted.Add(1)
								} else {
									matches(t, "Add", err, sheaf.ErrClosed)
								}
								if n%8 == 7 {
									runtime.Gosched()
								}
							}
						})
					}
					group.Wait()
					equal(t, "items that ended", ended.Load(), accepted.Load())
				}
			})
		})
	}
}
