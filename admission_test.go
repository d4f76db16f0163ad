package sheaf_test

import (
	"context"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

func TestSheddingComesAfterWhateverCanStart(t *testing.T) {
	timeline(t, config{MaxSize: 2, MaxQueued: 3, MaxWait: wait, Overflow: sheaf.DropOldest}, func(r *rig) {
		r.add("1 2 3 4 5 6")
		r.at(500)
		r.wantDrops("[3] at 0")
		r.wantCalls("[1 2] at 0", "[4 5] at 0", "[6] at 32")
	})
}

func TestDropPoliciesShedTheExcessInOneCallBeforeTheAddReturns(t *testing.T) {
	for _, tc := range []struct {
		name                       string
		overflow                   sheaf.Overflow
		waiting, added, shed, sent string
	}{
		{"oldest", sheaf.DropOldest, "a b c", "d", "a", "b c d"},
		{"newest", sheaf.DropNewest, "a b c", "d", "d", "a b c"},
		{"oldest for a group", sheaf.DropOldest, "a", "b c d e", "a b", "c d e"},
		{"newest of a group", sheaf.DropNewest, "a", "b c d e", "d e", "a b c"},
		{"oldest by bytes", sheaf.DropOldest, "a:4 b:4", "c:9", "a:4 b:4", "c:9"},
		{"newest by bytes", sheaf.DropNewest, "a:4", "b:6 c:1", "c:1", "a:4 b:6"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cfg := config{MaxQueued: 3, MaxQueuedBytes: 10, SizeOf: declaredSize, Overflow: tc.overflow}
			timeline(t, cfg, func(r *rig) {
				r.onDrop = func(_ context.Context, _ []string, reason error) {
					matches(r.t, "OnDrop's reason", reason, sheaf.ErrFull)
					time.Sleep(5 * ms)
				}
				release := r.occupy()
				r.add(tc.waiting)
				r.startAdd(r.t.Context(), tc.added).returns(5)
				release()
				r.wantDrops("[" + tc.shed + "] at 0")
				r.wantCalls("[z] at 0", "["+tc.sent+"] at 5")
			})
		})
	}
}

func TestTryAddShedsUnderADropPolicy(t *testing.T) {
	timeline(t, config{MaxQueued: 1, Overflow: sheaf.DropOldest}, func(r *rig) {
		r.occupy()
		r.add("a")
		matches(r.t, "TryAdd", r.tryAdd("b"))
		r.wantDrops("[a] at 0")
	})
}

func TestTryAddRefusesWhenTheBacklogIsFull(t *testing.T) {
	timeline(t, config{MaxQueued: 2}, func(r *rig) {
		release := r.occupy()
		matches(r.t, "TryAdd of a", r.tryAdd("a"))
		matches(r.t, "TryAdd of b", r.tryAdd("b"))
		matches(r.t, "TryAdd of c", r.tryAdd("c"), sheaf.ErrFull)
		release()
		r.wantCalls("[z] at 0", "[a b] at 0")
		r.wantDrops()
	})
}

func TestAddThatTimesOutIsNeverSent(t *testing.T) {
	timeline(t, config{MaxQueued: 10, MaxWait: wait}, func(r *rig) {
		release := r.occupy()
		r.add(numbers(1, 10))
		r.startAdd(r.within(50*ms), "late").returns(50, context.DeadlineExceeded)
		release()
		r.at(500)
		r.wantCalls("[z] at 0", "["+numbers(1, 10)+"] at 50")
	})
}

func TestEndedContextStillAddsWhenThereIsRoom(t *testing.T) {
	timeline(t, config{MaxQueued: 3}, func(r *rig) {
		r.occupy()
		ended := r.within(0)
		r.startAdd(ended, "a").returns(0)
		r.startAdd(ended, "b c").returns(0)
		r.startAdd(ended, "d").returns(0, context.DeadlineExceeded)
	})
}

func TestGroupIsAcceptedWholeOrNotAtAll(t *testing.T) {
	timeline(t, config{MaxQueued: 3}, func(r *rig) {
		release := r.occupy()
		r.add("a b")
		group := r.startAdd(r.within(50*ms), "c d")
		equal(r.t, "Len while the group waits", r.buf.Len(), 2)
		group.returns(50, context.DeadlineExceeded)
		release()
		r.wantCalls("[z] at 0", "[a b] at 50")
	})
}

func TestBlockedAddsAreServedInOrder(t *testing.T) {
	timeline(t, config{MaxSize: 1, MaxQueued: 3}, func(r *rig) {
		r.always(takes(10*ms, nil))
		r.add("a")
		r.add("b c")
		group := r.startAdd(r.t.Context(), "d e f")
		single := r.startAdd(r.t.Context(), "g") // there is room for it, but it came second
		matches(r.t, "TryAdd behind blocked adds", r.tryAdd("h"), sheaf.ErrFull)
		group.returns(20)
		single.returns(30)
		r.at(500)
		r.wantCalls("[a] at 0", "[b] at 10", "[c] at 20", "[d] at 30", "[e] at 40", "[f] at 50", "[g] at 60")
	})
}

func TestGroupLargerThanTheBacklogWaitsForItToEmpty(t *testing.T) {
	timeline(t, config{MaxSize: 3, MaxQueued: 2}, func(r *rig) {
		release := r.occupy()
		r.add("a")
		group := r.startAdd(r.t.Context(), "1 2 3 4 5")
		r.at(10)
		release()
		group.returns(10)
		r.wantCalls("[z] at 0", "[a] at 10", "[1 2 3] at 10", "[4 5] at 10")
	})
}

func TestAddBehindAnAbandonedGroupProceeds(t *testing.T) {
	timeline(t, config{MaxQueued: 2}, func(r *rig) {
		r.occupy()
		r.add("a")
		group := r.startAdd(r.within(50*ms), "b c")
		single := r.startAdd(r.t.Context(), "d")
		group.returns(50, context.DeadlineExceeded)
		single.returns(50)
	})
}

func TestAddCancelledJustAsRoomAppearsPassesTheRoomOn(t *testing.T) {
	for range 300 {
		timeline(t, config{MaxSize: 1, MaxQueued: 1}, func(r *rig) {
			r.always(takes(50*ms, nil))
			r.add("a")
			r.add("b")
			first := r.startAdd(r.within(50*ms), "c")
			second := r.startAdd(r.t.Context(), "d")
			if first.await(); first.err == nil {
				second.returns(100)
			} else {
				second.returns(50)
			}
		})
	}
}

func TestBatchNeverExceedsMaxBytes(t *testing.T) {
	timeline(t, config{MaxBytes: 1000, SizeOf: declaredSize, MaxWait: wait}, func(r *rig) {
		r.add("a:400")
		r.add("b:400")
		r.add("c:400")
		r.at(500)
		r.wantCalls("[a:400 b:400] at 0", "[c:400] at 32")
	})
}

func TestReachingMaxBytesExactlyStartsTheBatch(t *testing.T) {
	timeline(t, config{MaxBytes: 1000, SizeOf: declaredSize, MaxWait: wait}, func(r *rig) {
		r.add("a:400")
		r.add("b:600")
		r.add("c:1000")
		r.wantCalls("[a:400 b:600] at 0", "[c:1000] at 0")
	})
}

func TestOversizedItemIsRefusedAndItsNeighboursArrive(t *testing.T) {
	for name, cfg := range map[string]config{
		"MaxBytes":            {MaxBytes: 1000},
		"MaxQueuedBytes":      {MaxQueuedBytes: 1000},
		"under a drop policy": {MaxQueuedBytes: 1000, Overflow: sheaf.DropOldest},
		"the smaller limit":   {MaxBytes: 1000, MaxQueuedBytes: 9000},
	} {
		t.Run(name, func(t *testing.T) {
			cfg.SizeOf, cfg.MaxWait = declaredSize, wait
			timeline(t, cfg, func(r *rig) {
				r.add("a:10")
				r.startAdd(r.t.Context(), "b:5000").returns(0, sheaf.ErrTooLarge)
				r.startAdd(r.t.Context(), "x:1 b:1001 y:1").returns(0, sheaf.ErrTooLarge)
				matches(r.t, "TryAdd", r.tryAdd("b:5000"), sheaf.ErrTooLarge)
				r.add("c:10")
				r.at(500)
				r.wantCalls("[a:10 c:10] at 32")
			})
		})
	}
}

func TestNegativeSizeRefusesTheAdd(t *testing.T) {
	timeline(t, config{SizeOf: declaredSize}, func(r *rig) {
		for _, list := range []string{"a:-1", "b:5 c:-1"} {
			if r.offer(r.t.Context(), list) == nil {
				r.t.Errorf("%s was accepted", list)
			}
		}
		r.wantCalls()
	})
}

func TestByteLimitBlocksAnAdd(t *testing.T) {
	timeline(t, config{MaxQueuedBytes: 10, SizeOf: declaredSize}, func(r *rig) {
		release := r.occupy()
		r.add("a:6")
		r.add("b:4")
		blocked := r.startAdd(r.t.Context(), "c:1")
		r.at(10)
		release()
		blocked.returns(10)
	})
}

func TestPanicInSizeOfLeavesTheBufferUsable(t *testing.T) {
	sizeOf := func(item string) int { return int(item[1]) }
	timeline(t, config{SizeOf: sizeOf}, func(r *rig) {
		func() {
			defer func() { _ = recover() }()
			if r.offer(r.t.Context(), "ok x") == nil {
				r.t.Error("an item without a size was accepted")
			}
		}()
		r.add("fine")
		r.wantCalls("[fine] at 0")
	})
}
