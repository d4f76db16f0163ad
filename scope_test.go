package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/pace"
)

// closeOrder notes the members of a scope as they close.
type closeOrder []string

func (o *closeOrder) member(name string, then step) step {
	return func(ctx context.Context) error {
		*o = append(*o, name)
		return then(ctx)
	}
}

func (o *closeOrder) String() string { return strings.Join(*o, " ") }

func TestEmptyScopeCloses(t *testing.T) {
	var scope sheaf.Scope
	matches(t, "Close", scope.Close(t.Context()))
	matches(t, "a later Close", scope.Close(t.Context()))
}

func TestScopeRefusesANilMember(t *testing.T) {
	var scope sheaf.Scope
	equal(t, "Add refuses nil", scope.Add(nil) != nil, true)
	equal(t, "AddFunc refuses nil", scope.AddFunc(nil) != nil, true)
	matches(t, "Close", scope.Close(t.Context()))
}

func TestScopeClosesEachMemberOnceInReverseOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outer, inner sheaf.Scope
		var order closeOrder
		slow, start := takes(10*ms, nil), time.Now()
		must(t, outer.AddFunc(order.member("a", slow)))
		must(t, outer.Add(&inner))
		must(t, outer.AddFunc(order.member("d", slow)))
		must(t, inner.AddFunc(order.member("b", slow)))
		must(t, inner.AddFunc(order.member("c", slow)))
		must(t, outer.Close(t.Context()))
		must(t, outer.Close(t.Context()))
		must(t, inner.Close(t.Context()))
		equal(t, "order", order.String(), "d c b a")
		equal(t, "time to close one by one", time.Since(start), 40*ms)
	})
}

func TestScopeDrainsAStageBeforeTheOneThatItFeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scope sheaf.Scope
		var stored []string
		sink := newBuffer(t, func(_ context.Context, batch []string) error {
			stored = append(stored, batch...)
			return nil
		}, config{MaxWait: time.Hour})
		feeder := newBuffer(t, func(ctx context.Context, batch []string) error {
			return sink.AddAll(ctx, batch...)
		}, config{MaxWait: time.Hour})
		source := pace.Debounce(time.Hour, func() { matches(t, "Add", feeder.Add(t.Context(), "b")) })
		must(t, errors.Join(scope.Add(sink), scope.Add(feeder), scope.Add(source)))

		must(t, feeder.Add(t.Context(), "a"))
		source.Call()
		must(t, scope.Close(t.Context()))
		equal(t, "stored", strings.Join(stored, " "), "a b")
	})
}

func TestScopeGoesOnPastEveryKindOfFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scope sheaf.Scope
		var order closeOrder
		for i, closing := range []step{fail(nil), fail(errDown), hang, explode, exitGoroutine, fail(errRejected)} {
			must(t, scope.AddFunc(order.member(fmt.Sprint(i), closing)))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*ms)
		defer cancel()
		for range 2 {
			err := scope.Close(ctx)
			matches(t, "Close", err, errDown, errRejected, context.DeadlineExceeded)
			for _, text := range []string{"boom", "Goexit", errDown.Error(), errRejected.Error()} {
				equal(t, "the error mentions "+text, strings.Contains(fmt.Sprint(err), text), true)
			}
		}
		equal(t, "order", order.String(), "5 4 3 2 1 0")
	})
}

func TestClosingScopeRefusesNewMembers(t *testing.T) {
	var scope sheaf.Scope
	var order closeOrder
	late := order.member("late", fail(nil))
	must(t, scope.AddFunc(func(context.Context) error { return scope.AddFunc(late) }))
	matches(t, "AddFunc during Close", scope.Close(t.Context()), sheaf.ErrClosed)
	matches(t, "AddFunc after Close", scope.AddFunc(late), sheaf.ErrClosed)
	matches(t, "Add after Close", scope.Add(new(sheaf.Scope)), sheaf.ErrClosed)
	equal(t, "closed", order.String(), "")
}

func TestLaterScopeCloseWaitsUnderItsOwnContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scope sheaf.Scope
		must(t, scope.AddFunc(takes(100*ms, errDown)))
		start := time.Now()
		go func() { matches(t, "the first Close", scope.Close(t.Context()), errDown) }()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), 30*ms)
		defer cancel()
		matches(t, "an impatient Close", scope.Close(ctx), context.DeadlineExceeded)
		equal(t, "its time", time.Since(start), 30*ms)
		matches(t, "a patient Close", scope.Close(t.Context()), errDown)
		equal(t, "its time", time.Since(start), 100*ms)
		synctest.Wait()
	})
}

func TestLaterScopeCloseGetsNoItems(t *testing.T) {
	for name, through := range map[string]func(*testing.T, step) step{
		"direct": func(_ *testing.T, closing step) step { return closing },
		"nested": func(t *testing.T, closing step) step {
			inner := new(sheaf.Scope)
			must(t, inner.AddFunc(closing))
			return inner.Close
		},
		"wrapped": func(_ *testing.T, closing step) step {
			return func(ctx context.Context) error { return fmt.Errorf("events: %w", closing(ctx)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				buf := newBuffer(t, func(context.Context, []string) error { return errDown }, config{MaxWait: time.Hour})
				must(t, buf.AddAll(t.Context(), "a", "b"))
				var scope sheaf.Scope
				must(t, scope.AddFunc(through(t, buf.Close)))
				for _, want := range []string{"a b", ""} {
					err := scope.Close(t.Context())
					matches(t, "Close", err, errDown)
					var left *sheaf.UndeliveredError[string]
					if !errors.As(err, &left) {
						t.Fatalf("got %v, want an UndeliveredError", err)
					}
					equal(t, "Count", left.Count, 2)
					equal(t, "Items", strings.Join(left.Items, " "), want)
				}
			})
		})
	}
}

func TestScopeThatContainsItselfDoesNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outer, inner sheaf.Scope
		must(t, errors.Join(outer.Add(&inner), inner.Add(&outer)))
		matches(t, "Close", outer.Close(t.Context()), sheaf.ErrReentrant)
	})
}

func TestMemberThatRacesScopeCloseIsRefusedOrClosed(t *testing.T) {
	for range 500 {
		var scope sheaf.Scope
		var accepted, closed atomic.Int32
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				if scope.AddFunc(func(context.Context) error { closed.Add(1); return nil }) == nil {
					accepted.Add(1)
				}
				if i%4 == 0 {
					matches(t, "Close", scope.Close(t.Context()))
				}
			})
		}
		wg.Wait()
		equal(t, "members closed", closed.Load(), accepted.Load())
	}
}
