package sheaf_test

import (
	"context"
	"strings"
	"testing"

	"github.com/sheaf/sheaf"
)

func TestLenAndPendingFollowAnItem(t *testing.T) {
	timeline(t, config{MaxWait: wait}, func(r *rig) {
		want := func(when string, waiting int, pending bool) {
			equal(r.t, "Len "+when, r.buf.Len(), waiting)
			equal(r.t, "Pending "+when, r.buf.Pending(), pending)
		}
		release := r.hold("a")
		want("at first", 0, false)
		r.add("a")
		r.add("b")
		want("while the items wait", 2, true)
		r.at(32)
		want("while they are under way", 0, true)
		release()
		want("after delivery", 0, false)
	})
}

func TestStatsCountEveryFate(t *testing.T) {
	cfg := config{MaxSize: 2, MaxQueued: 5, Overflow: sheaf.DropNewest, Retry: attempts(3), FailurePolicy: sheaf.Discard}
	timeline(t, cfg, func(r *rig) {
		r.add("ok")
		r.script("bad", fail(errDown), fail(errDown), fail(errDown))
		r.add("bad worse")
		r.at(500)
		r.hold("held")
		r.add("held")
		r.add(numbers(1, 8))
		r.cancel(numbers(1, 5))
		r.add("a b c d")
		equal(r.t, "Stats", r.buf.Stats(), sheaf.Stats{
			Accepted: 16, Delivered: 1, Failed: 2, Dropped: 3, Canceled: 5, Queued: 4, Sending: 1,
			Retries: 2, BySize: 1, ByTime: 2,
		})
	})
}

func TestStatsCountBatchesByTrigger(t *testing.T) {
	cfg := config{MaxSize: 3, MaxBytes: 100, SizeOf: declaredSize, MaxWait: wait}
	for name, tc := range map[string]struct {
		items     string
		maxQueued int
		flush     bool
		want      sheaf.Stats
	}{
		"size":              {items: "a b c", want: sheaf.Stats{BySize: 1}},
		"bytes":             {items: "a:100", want: sheaf.Stats{ByBytes: 1}},
		"flush":             {items: "a", flush: true, want: sheaf.Stats{ByFlush: 1}},
		"time":              {items: "a", want: sheaf.Stats{ByTime: 1}},
		"backlog":           {items: "a b", maxQueued: 2, want: sheaf.Stats{ByBacklog: 1}},
		"size before bytes": {items: "a:98 b c", maxQueued: 3, want: sheaf.Stats{BySize: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			cfg.MaxQueued = tc.maxQueued
			timeline(t, cfg, func(r *rig) {
				r.add(tc.items)
				if tc.flush {
					r.flush()
				}
				r.at(500)
				n := int64(len(strings.Fields(tc.items)))
				tc.want.Accepted, tc.want.Delivered = n, n
				equal(r.t, "Stats", r.buf.Stats(), tc.want)
			})
		})
	}
}

func TestStatsCountRetriesAcrossRounds(t *testing.T) {
	timeline(t, config{Retry: attempts(2), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(errDown), fail(errDown), fail(errDown))
		r.add("a")
		r.at(150)
		equal(r.t, "Stats between rounds", r.buf.Stats(), sheaf.Stats{Accepted: 1, Sending: 1, Retries: 1, ByTime: 1})
		r.at(500)
		equal(r.t, "Stats at the end", r.buf.Stats(), sheaf.Stats{Accepted: 1, Delivered: 1, Retries: 3, ByTime: 1})
	})
}

func TestStatsCountRefusedItems(t *testing.T) {
	timeline(t, config{MaxQueued: 1, MaxBytes: 10, SizeOf: declaredSize}, func(r *rig) {
		r.occupy()
		r.add("a")
		matches(r.t, "TryAdd", r.tryAdd("b"), sheaf.ErrFull)
		r.startAdd(r.t.Context(), "c d:11").returns(0, sheaf.ErrTooLarge)
		r.startAdd(r.within(10*ms), "e f g").returns(10, context.DeadlineExceeded)
		blocked := r.startAdd(r.t.Context(), "h i")
		r.close()
		blocked.returns(10, sheaf.ErrClosed)
		matches(r.t, "TryAdd", r.tryAdd("j"), sheaf.ErrClosed)
		equal(r.t, "Refused", r.buf.Stats().Refused, 9)
	})
}
