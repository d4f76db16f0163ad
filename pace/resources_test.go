package pace_test

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
	"weak"
)

func TestCallDoesNotAllocate(t *testing.T) {
	eachKind(t, time.Hour, everyEdge, func(t *testing.T, s settings) {
		p := open(t, s, identity[int])
		defer p.Cancel()
		p.Call(0)
		equal(t, "allocations within a burst", testing.AllocsPerRun(1000, func() { p.Call(1000) }), 0)
		equal(t, "allocations for a whole burst", testing.AllocsPerRun(1000, func() {
			p.Call(1000)
			p.Flush()
		}), 0)
	})
}

// endings are the ways in which a pending call can end.
var endings = map[string]func(*testing.T, paced[*payload]){
	"timer":  func(*testing.T, paced[*payload]) { pass(100 * ms) },
	"Flush":  func(_ *testing.T, p paced[*payload]) { p.Flush() },
	"Cancel": func(_ *testing.T, p paced[*payload]) { p.Cancel() },
	"Close":  func(t *testing.T, p paced[*payload]) { matches(t, "Close", p.Close(t.Context()), nil) },
}

type payload [64]byte

func discard(*payload) *payload { return nil }

// The bubble also fails the test if a goroutine outlives it, and most of these are never closed.
func TestIdlePacerKeepsNoArgument(t *testing.T) {
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		for name, end := range endings {
			p := open(t, s, discard)
			var watched []weak.Pointer[payload]
			call := func() {
				in := new(payload)
				watched = append(watched, weak.Make(in))
				p.Call(in)
			}
			call()
			call()
			call()
			if end(t, p); name == "Close" {
				call()
			}
			runtime.GC()
			for i, in := range watched {
				if in.Value() != nil {
					t.Errorf("after %s, argument %d is still reachable", name, i)
				}
			}
			equal(t, "Pending", p.Pending(), false)
		}
	})
}

// Each timer that fires starts a goroutine, which the runtime counts.
func TestIdlePacerHasNoArmedTimer(t *testing.T) {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	if metrics.Read(sample); sample[0].Value.Kind() == metrics.KindBad {
		t.Skip("this version of Go does not count goroutines")
	}
	started := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC() // the collector starts its own goroutines on first use
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		for name, end := range endings {
			p := open(t, s, discard)
			p.Call(nil)
			p.Call(nil)
			if end(t, p); s.interval != 0 && name != "Close" {
				pass(s.interval) // a throttler is not idle until its interval is over
			}
			before := started()
			pass(time.Hour)
			equal(t, "wake-ups after "+name, started()-before, 0)
		}
	})
}
