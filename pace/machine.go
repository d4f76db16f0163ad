package pace

import (
	"time"

	"github.com/sheaf/sheaf/internal/engine"
)

// timing holds the checked settings of a machine.
type timing struct {
	Window  time.Duration
	MaxWait time.Duration // for a debouncer; Never if there is no limit

	// Debounce starts the window anew at each call. Otherwise it starts at each
	// run, which throttles.
	Debounce          bool
	Leading, Trailing bool
}

// A machine is the state machine for a backlog of one, in which a call replaces the one
// that waits. Nothing there is queued, retried or accounted for, and the
// deadline may move, so it has none of the engine's parts.
type machine[In any] struct {
	timing
	pending   bool
	running   bool
	in        In
	windowEnd engine.Time
	limit     engine.Time // the latest that the pending call may run
	started   engine.Time
}

// needsTime reports whether Absorb looks at now.
func (t timing) needsTime() bool { return t.Debounce || !t.Trailing }

// Absorb takes a call that needs no decision, and reports whether it did.
func (p *machine[In]) Absorb(in In, now engine.Time) bool {
	if !p.pending {
		// Only the clock can say that a call is too early. A timer could be late by
		// any amount, as it is in a process that was frozen.
		return !p.Debounce && !p.Trailing && now < p.windowEnd
	}
	p.in = in
	if p.Debounce {
		p.windowEnd = max(p.windowEnd, engine.After(now, p.Window))
	}
	return true
}

// Call takes a call that Absorb did not. If it returns true, the call is a
// leading edge, and the caller should try to Start it.
func (p *machine[In]) Call(in In, now engine.Time) (leads bool) {
	quiet := now >= p.windowEnd
	leads = p.Leading && (quiet || p.Debounce && !p.Trailing && now >= engine.After(p.started, p.MaxWait))
	if p.Debounce || quiet && !leads {
		p.windowEnd = engine.After(now, p.Window)
	}
	switch {
	case leads:
		p.limit = now
	case !p.Trailing:
		return false
	case p.Debounce:
		p.limit = engine.After(now, p.MaxWait)
	default:
		p.limit = p.windowEnd
	}
	p.pending, p.in = true, in
	return leads
}

// Deadline returns when Start must next be called, or Never.
func (p *machine[In]) Deadline() engine.Time {
	switch {
	case !p.pending || p.running:
		return engine.Never
	case p.Debounce:
		return min(p.windowEnd, p.limit)
	}
	return p.limit
}

// Start returns the pending call if it is due, or if flush is set, and if none
// is running. The caller must then run it and call Finish.
func (p *machine[In]) Start(now engine.Time, flush bool) (in In, ok bool) {
	due := now >= p.Deadline()
	if !p.pending || p.running || !due && !flush {
		return in, false
	}
	in = p.in
	p.drop(flush)
	p.running, p.started = true, now
	if !p.Debounce {
		p.windowEnd = engine.After(now, p.Window)
	}
	return in, true
}

// Finish records the end of a run.
func (p *machine[In]) Finish() { p.running = false }

// Cancel drops the pending call.
func (p *machine[In]) Cancel() { p.drop(true) }

func (p *machine[In]) drop(endBurst bool) {
	var none In
	p.pending, p.in = false, none
	if endBurst && p.Debounce {
		p.windowEnd = 0
	}
}

// Pending reports whether a call is waiting to run.
func (p *machine[In]) Pending() bool { return p.pending }

// Running reports whether a run is between Start and Finish.
func (p *machine[In]) Running() bool { return p.running }
