package engine

import "time"

// PacerConfig holds checked settings for a Pacer.
type PacerConfig struct {
	Window  time.Duration
	MaxWait time.Duration // for a debouncer; Never if there is no limit

	// Debounce starts the window anew at each call. Otherwise it starts at each
	// run, which throttles.
	Debounce          bool
	Leading, Trailing bool
}

// A Pacer is the machine for a backlog of one, in which a call replaces the one
// that waits. Nothing there is queued, retried or accounted for, and the
// deadline may move, so it has none of a Machine's parts.
type Pacer[In any] struct {
	PacerConfig
	pending   bool
	muted     bool // well within a window in which calls are ignored
	running   bool
	in        In
	windowEnd Time
	limit     Time // the latest that the pending call may run
	started   Time
}

// timerMargin is how long before the end of its window a pacer stops ignoring
// calls unseen. The clock must say where the window ends, not a late timer.
const timerMargin = 500 * time.Millisecond

// Absorb takes a call that needs no decision, and reports whether it did. Only
// a debouncer looks at now.
func (p *Pacer[In]) Absorb(in In, now Time) bool {
	if !p.pending {
		return p.muted
	}
	p.in = in
	if p.Debounce {
		p.windowEnd = max(p.windowEnd, After(now, p.Window))
	}
	return true
}

// Call takes a call that Absorb did not. If it returns true, the call is a
// leading edge, and the caller should try to Start it.
func (p *Pacer[In]) Call(in In, now Time) (leads bool) {
	quiet := now >= p.windowEnd
	leads = p.Leading && (quiet || p.Debounce && !p.Trailing && now >= After(p.started, p.MaxWait))
	if p.Debounce || quiet && !leads {
		p.windowEnd = After(now, p.Window)
	}
	switch {
	case leads:
		p.limit = now
	case !p.Trailing:
		return false
	case p.Debounce:
		p.limit = After(now, p.MaxWait)
	default:
		p.limit = p.windowEnd
	}
	p.pending, p.in = true, in
	return leads
}

// Deadline returns when Start must next be called, or Never.
func (p *Pacer[In]) Deadline() Time {
	switch {
	case p.muted:
		return p.windowEnd - Time(timerMargin)
	case !p.pending || p.running:
		return Never
	case p.Debounce:
		return min(p.windowEnd, p.limit)
	}
	return p.limit
}

// Start returns the pending call if it is due, or if flush is set, and if none
// is running. The caller must then run it and call Finish.
func (p *Pacer[In]) Start(now Time, flush bool) (in In, ok bool) {
	due := now >= p.Deadline()
	p.muted = p.muted && !due
	if !p.pending || p.running || !due && !flush {
		return in, false
	}
	in = p.in
	p.drop(flush)
	p.running, p.started = true, now
	if !p.Debounce {
		p.windowEnd, p.muted = After(now, p.Window), !p.Trailing && p.Window > timerMargin
	}
	return in, true
}

// Finish records the end of a run.
func (p *Pacer[In]) Finish() { p.running = false }

// Cancel drops the pending call.
func (p *Pacer[In]) Cancel() { p.drop(true) }

func (p *Pacer[In]) drop(endBurst bool) {
	var none In
	p.pending, p.in = false, none
	if endBurst && p.Debounce {
		p.windowEnd = 0
	}
}

// Pending reports whether a call is waiting to run.
func (p *Pacer[In]) Pending() bool { return p.pending }

// Running reports whether a run is between Start and Finish.
func (p *Pacer[In]) Running() bool { return p.running }
