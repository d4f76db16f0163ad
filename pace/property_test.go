package pace_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf/pace"
)

func TestRandomHistories(t *testing.T) {
	eachKind(t, 100*ms, everyEdge, func(t *testing.T, s settings) {
		for seed := range uint64(200) {
			synctest.Test(t, func(t *testing.T) { playHistory(t, s, seed) })
			if t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		}
	})
}

// A history is a series of calls, numbered from 0, and the runs that came of them.
type history struct {
	settings
	calledAt []time.Time
	dropped  map[int]bool // cancelled while pending
	flushed  map[int]bool // pending at a Flush
	runs     []run
}

type run struct {
	call       int
	start, end time.Time
}

func playHistory(t *testing.T, s settings, seed uint64) {
	const calls = 40
	rng := rand.New(rand.NewPCG(seed, 0))
	if s.wait != 0 && rng.IntN(2) == 0 {
		s.maxWait = s.wait + time.Duration(rng.IntN(200))*ms
	}
	durations := []time.Duration{0, 0, ms, 30 * ms, 99 * ms, 100 * ms, 101 * ms, 250 * ms}
	var takes [calls]time.Duration
	for i := range takes {
		takes[i] = durations[rng.IntN(len(durations))] * time.Duration(seed%2)
	}
	var runs journal[run]
	p := open(t, s, alone(t, func(call int) int {
		start := time.Now()
		time.Sleep(takes[call])
		runs.add(run{call, start, time.Now()})
		return call
	}))

	h := history{settings: s, dropped: map[int]bool{}, flushed: map[int]bool{}}
	for call := range calls {
		h.calledAt = append(h.calledAt, time.Now())
		go p.Call(call)
		pass(durations[rng.IntN(len(durations))])
		switch rng.IntN(12) {
		case 0:
			h.dropped[call] = p.Pending()
			p.Cancel()
		case 1:
			h.flushed[call] = p.Pending()
			p.Flush()
			synctest.Wait()
		}
	}
	pass(time.Hour)
	equal(t, "Pending at the end", p.Pending(), false)
	h.runs = runs.all()
	h.check(t)
}

func (h *history) check(t *testing.T) {
	previous := run{call: -1}
	for _, r := range h.runs {
		switch next := r.call + 1; {
		case r.call <= previous.call:
			t.Errorf("call %d ran after call %d", r.call, previous.call)
		case h.dropped[r.call]:
			t.Errorf("call %d ran though it was cancelled", r.call)
		case h.edge != pace.Leading && next < len(h.calledAt) && h.calledAt[next].Before(r.start):
			t.Errorf("call %d ran though a later one had replaced it", r.call)
		case !h.flushed[r.call]:
			h.checkTiming(t, r, previous)
		}
		previous = r
	}
	if last := len(h.calledAt) - 1; h.edge != pace.Leading && !h.dropped[last] {
		equal(t, "the last call to run", previous.call, last)
	}
}

func (h *history) checkTiming(t *testing.T, r, previous run) {
	delay := r.start.Sub(h.calledAt[r.call])
	switch {
	case r.start.Sub(previous.start) < h.interval:
		t.Errorf("call %d ran %v after the run before it", r.call, r.start.Sub(previous.start))
	case delay > max(h.wait, h.interval) && r.start.After(previous.end):
		t.Errorf("call %d waited %v with no run in its way", r.call, delay)
	case h.edge == pace.Trailing && h.maxWait == 0 && delay < h.wait:
		t.Errorf("call %d ran after only %v of silence", r.call, delay)
	}
}
