package sheaf_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

func (f keyedFront) Deliver(ctx context.Context, items ...string) error {
	return f.Keyed.Deliver(ctx, keyOf(strings.Join(items, "")), items...)
}

// deliverNow calls Deliver. Handlers and callbacks may use it.
func (r *rig) deliverNow(ctx context.Context, list string) error {
	items := strings.Fields(list)
	err := r.buf.(interface {
		Deliver(context.Context, ...string) error
	}).Deliver(ctx, items...)
	if err == nil || undeliveredIn(err) != nil {
		r.tally(r.accepted, items)
	}
	return err
}

func (r *rig) deliver(list string) *op { return r.startDeliver(r.t.Context(), list) }

func (r *rig) startDeliver(ctx context.Context, list string) *op {
	return r.begin("Deliver "+list, func() error { return r.deliverNow(ctx, list) })
}

// refused checks that the call accepted nothing.
func (o *op) refused() {
	o.r.t.Helper()
	if o.err == nil || undeliveredIn(o.err) != nil {
		o.r.t.Errorf("%s returned %v, want a refusal", o.name, o.err)
	}
}

func TestDeliverSkipsMaxWaitForItsOwnItemsOnly(t *testing.T) {
	onBufferAndKeyed(t, config{MaxWait: time.Minute}, func(r *rig) {
		r.script("a", takes(10*ms, nil))
		r.add("a")
		r.deliver("b c").returns(10)
		r.add("d")
		r.deliver("").returns(10)
		r.at(2 * minute)
		r.wantCalls("[a b c] at 0", "[d] at 60010")
	})
}

func TestConcurrentDeliversShareABatch(t *testing.T) {
	onBufferAndKeyed(t, config{MaxWait: time.Minute}, func(r *rig) {
		r.always(takes(10*ms, nil))
		first, second, third := r.deliver("a"), r.deliver("b c"), r.deliver("d")
		first.returns(10)
		second.returns(20)
		third.returns(20)
		r.wantCalls("[a] at 0", "[b c d] at 10")
	})
}

func TestDeliverHearsOfItsLossThoughAnotherGoroutineFlushes(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.script("a", takes(10*ms, errForGood))
		mine := r.deliver("a")
		r.add("b")
		r.flush()
		mine.returns(10, errRejected).leaves(loss{count: 1, items: "a"})
	}, withoutOnDrop)
}

func TestDeliverReportsOnExactlyItsItemsAndNoFlushRepeatsThat(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		release := r.occupy()
		r.script("a", failAt(byIndex{1: errForGood, 3: errForGood, 5: errForGood}))
		first, lucky, second := r.deliver("a b"), r.deliver("c"), r.deliver("d e")
		r.add("f")
		release()
		first.returns(0, errRejected).leaves(loss{count: 1, items: "b"})
		lucky.returns(0)
		second.returns(0, errRejected).leaves(loss{count: 1, items: "d"})
		r.flush().returns(0, errRejected).leaves(loss{count: 1, items: "f"})
	}, withoutOnDrop)
}

func TestDeliverGivesTheCauseOfItsOwnItem(t *testing.T) {
	onBufferAndKeyed(t, retrying(1, sheaf.Discard), func(r *rig) {
		release := r.occupy()
		r.script("a", failAt(byIndex{0: errForGood, 1: errDown}))
		a, b := r.deliver("a"), r.deliver("b")
		release()
		a.returns(0, errRejected).leaves(loss{1, 0, "a"})
		b.returns(0, errDown).leaves(loss{1, 1, "b"})
		equal(r.t, "whether either has the other's cause", errors.Is(a.err, errDown) || errors.Is(b.err, errRejected), false)
	}, withoutOnDrop)
}

func TestDeliverWaitsForAllItsBatchesAndNoOthers(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxInFlight: 4}, func(r *rig) {
		r.occupy()
		r.script("a", takes(30*ms, errForGood))
		r.script("c", takes(50*ms, nil))
		r.script("e", takes(10*ms, errForGood))
		r.deliver("a b c d e").returns(50, errRejected).leaves(loss{count: 3, items: "a b e"})
	}, withoutOnDrop)
}

func TestDeliverWaitsThroughFailedRoundsUnderKeep(t *testing.T) {
	onBufferAndKeyed(t, retrying(1, sheaf.Keep), func(r *rig) {
		r.script("a", fail(errDown), fail(errDown), fail(errDown))
		r.deliver("a").returns(700)
	})
}

func TestDeliverOfAProbeOrASuspectGetsItsOwnOutcome(t *testing.T) {
	onBufferAndKeyed(t, retrying(3, sheaf.Keep), func(r *rig) {
		r.suspect("a")
		bad := r.deliver("a")
		r.at(10)
		r.deliver("b c").returns(10)
		equal(r.t, "Items", lossOf(r.t, bad.returns(10, errRejected).err).items, "a")
	}, withoutOnDrop)
}

func TestDeliverCountsWhatOnDropTakes(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.script("a", failAt(byIndex{1: errForGood}))
		r.deliver("a b").returns(0, errRejected).leaves(loss{count: 1})
		r.wantDrops("[b] at 0")
		r.flush().returns(0)
	})
}

func TestDeliverHearsThatItsItemWasShed(t *testing.T) {
	onBufferAndKeyed(t, config{MaxQueued: 1, Overflow: sheaf.DropOldest}, func(r *rig) {
		release := r.occupy()
		older, newer := r.deliver("a"), r.deliver("b")
		older.returns(0, sheaf.ErrFull).leaves(loss{count: 1})
		release()
		newer.returns(0)
		r.wantDrops("[a] at 0")
	})
	onBufferAndKeyed(t, shedding(), func(r *rig) {
		release := r.occupy()
		partly := r.deliver("a b")
		r.deliver("c").returns(0, sheaf.ErrFull).leaves(loss{count: 1, items: "c"})
		partly.waits()
		release()
		partly.returns(0, sheaf.ErrFull).leaves(loss{count: 1, items: "b"})
	}, withoutOnDrop)
}

func TestDeliverHearsThatItsItemsWereCancelled(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.occupy()
		waiting := r.deliver("a b")
		r.cancel("a b")
		waiting.returns(0, context.Canceled).leaves(loss{count: 2})
	}, withoutOnDrop)
}

func TestDeliverReturnsInDoubtWhenTheBufferHalts(t *testing.T) {
	onBufferAndKeyed(t, retrying(1, sheaf.Halt), func(r *rig) {
		r.script("a", takes(10*ms, errDown))
		failing, behind := r.deliver("a"), r.deliver("b c")
		equal(r.t, "Count", lossOf(r.t, failing.returns(10, sheaf.ErrHalted, errDown, sheaf.ErrInDoubt).err).count, 1)
		equal(r.t, "Count", lossOf(r.t, behind.returns(10, sheaf.ErrHalted, sheaf.ErrInDoubt).err).count, 2)
		r.deliver("d").returns(10, sheaf.ErrHalted).refused()
		r.buf.Resume()
		r.wantCalls("[a] at 0", "[a] at 10", "[b c] at 10")
	}, withoutOnDrop)
}

func TestDeliverWhoseContextEndsLeavesItsItemsToGoOn(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		release := r.occupy()
		r.script("a", failAt(byIndex{1: errForGood}))
		gone := r.startDeliver(r.within(10*ms), "a b").returns(10, context.DeadlineExceeded, sheaf.ErrInDoubt)
		equal(r.t, "Count", lossOf(r.t, gone.err).count, 2)
		release()
		r.wantCalls("[z] at 0", "[a b] at 10")
		r.flush().returns(10, errRejected).leaves(loss{count: 1, items: "b"})
	}, withoutOnDrop)
}

func TestDeliverWaitsForRoomAsAnAddDoes(t *testing.T) {
	onBufferAndKeyed(t, config{MaxQueued: 1}, func(r *rig) {
		release := r.fillUp()
		r.startDeliver(r.within(10*ms), "a").returns(10, context.DeadlineExceeded).refused()
		r.script("b", takes(5*ms, errForGood))
		patient := r.deliver("b")
		release()
		patient.returns(15, errRejected).leaves(loss{count: 1, items: "b"})
	}, withoutOnDrop)
}

func TestDeliverHearsWhatCloseMadeOfItsItems(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.script("a", takes(10*ms, nil))
		r.script("b", hang)
		sent, sending := r.deliver("a"), r.deliver("b")
		r.at(10)
		waiting := r.deliver("c")
		r.closeWithin(40*ms).returns(50, sheaf.ErrClosed)
		sent.returns(10)
		sending.returns(50, sheaf.ErrClosed).leaves(loss{count: 1, inDoubt: 1})
		waiting.returns(50, sheaf.ErrClosed).leaves(loss{count: 1})
		r.deliver("d").returns(50, sheaf.ErrClosed).refused()
	})
}

func TestItemsOfADeliverThatCloseLeavesAreHandedBackOnce(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.always(hang)
		mine := r.deliver("a b")
		r.add("c")
		closing := r.closeWithin(50*ms).returns(50, sheaf.ErrClosed)
		items := lossOf(r.t, mine.returns(50, sheaf.ErrClosed).err).items + " " + lossOf(r.t, closing.err).items
		equal(r.t, "items handed back", strings.TrimSpace(items), "a b c")
	}, withoutOnDrop)
}

func TestDeliverConcernsOneKeyAndNamesIt(t *testing.T) {
	timelineOf(t, perKey(2), config{MaxWait: time.Minute}, func(r *rig, _ keyedFront) {
		r.hold("a1")
		r.script("b1", fail(errForGood))
		stuck := r.deliver("a1")
		r.add("c1")
		failed := r.deliver("b1").returns(0, errRejected)
		failed.leaves(loss{count: 1, items: "b1"})
		var blamed *sheaf.KeyError[string]
		if !errors.As(failed.err, &blamed) || blamed.Key != "b" {
			r.t.Errorf("got %v, want a KeyError for b", failed.err)
		}
		r.deliver("d1 d2 d3").returns(0, sheaf.ErrTooLarge).refused()
		stuck.waits()
		r.wantCalls("[a1] at 0", "[b1] at 0")
	}, withoutOnDrop)
}

func TestHandlerAndCallbackCannotDeliverToTheirOwnBuffer(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.onDrop = func(ctx context.Context, _ []string, _ error) {
			matches(r.t, "Deliver in OnDrop", r.deliverNow(ctx, "never"), sheaf.ErrReentrant)
		}
		r.script("a", func(ctx context.Context) error {
			matches(r.t, "Deliver in the handler", r.deliverNow(ctx, "never"), sheaf.ErrReentrant)
			return errForGood
		})
		r.deliver("a").returns(0, errRejected)
		r.wantCalls("[a] at 0")
		r.wantDrops("[a] at 0")
	})
}
