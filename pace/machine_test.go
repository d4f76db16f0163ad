package pace

import (
	"testing"
	"time"

	"github.com/sheaf/sheaf/internal/engine"
)

// No timer fires here, as none does in a process that has just thawed.
func TestLeadingThrottlerRunsADueCallAfterTheProcessWasFrozen(t *testing.T) {
	m := machine[string]{timing: timing{Window: time.Second, Leading: true}}
	for _, call := range []struct {
		at   time.Duration
		runs bool
	}{{time.Millisecond, true}, {500 * time.Millisecond, false}, {2500 * time.Millisecond, true}, {2600 * time.Millisecond, false}} {
		now, ran := engine.Time(call.at), false
		var glance engine.Time // A pacer reads the clock for Absorb only if it is asked to.
		if m.needsTime() {
			glance = now
		}
		if !m.Absorb("call", glance) && m.Call("call", now) {
			_, ran = m.Start(now, false)
			m.Finish()
		}
		if ran != call.runs {
			t.Errorf("the call at %v ran: %t, want %t", call.at, ran, call.runs)
		}
	}
}
