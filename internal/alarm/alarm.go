// Package alarm connects a state machine's deadlines to the real clock.
package alarm

import (
	"time"

	"github.com/sheaf/sheaf/internal/engine"
)

// An Alarm is a monotonic clock with one timer. Apart from Now and TimeOf, its methods
// need the owner's lock.
type Alarm struct {
	epoch time.Time
	ring  func()
	timer *time.Timer
	armed engine.Time
}

// New returns an alarm that calls ring on a goroutine of its own. Ring must
// call Stop, and must expect to be called early or for nothing.
func New(ring func()) Alarm {
	return Alarm{epoch: time.Now(), ring: ring, armed: engine.Never}
}

// Now returns the time since New.
func (a *Alarm) Now() engine.Time { return engine.Time(time.Since(a.epoch)) }

// TimeOf returns t as a time of day.
func (a *Alarm) TimeOf(t engine.Time) time.Time { return a.epoch.Add(time.Duration(t)) }

// RingBy makes the alarm ring no later than deadline. Deadlines mostly move
// away, and one early ring costs less than resetting the timer for each.
func (a *Alarm) RingBy(deadline engine.Time) {
	if deadline < a.armed {
		a.arm(deadline)
	}
}

func (a *Alarm) arm(deadline engine.Time) {
	a.armed = deadline
	wait := time.Duration(deadline - a.Now())
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.ring)
	} else {
		a.timer.Reset(wait)
	}
}

// Stop disarms the timer.
func (a *Alarm) Stop() {
	if a.armed != engine.Never {
		a.armed = engine.Never
		a.timer.Stop()
	}
}
