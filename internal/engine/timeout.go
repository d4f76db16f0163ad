package engine

import "time"

// Without a Timeout of the user's, an attempt is overdue after a minute, and that
// is reported. Under Keep it is also cancelled, since that loses nothing.
//
// A handler may simply need longer. So each time the limit runs out under Keep it
// doubles, for the lane and for the flight. The flight keeps its own, or quick
// batches in other slots would reset the limit before a slow one could finish.
const firstTimeout = time.Minute

// An attemptClock times the running attempt of a flight.
type attemptClock struct {
	started   Time
	limit     time.Duration // after which it is overdue
	overdue   bool
	deserters int    // see interruptIfDeserted
	seen      uint64 // see evidence
}

func (m *Machine[K, T]) beginAttempt(f *Flight[K, T]) {
	l := f.lane
	f.phase, f.Deadline = running, Never
	f.attemptClock = attemptClock{started: m.now, limit: NoTimeout, seen: l.suspicions}
	if !m.cfg.Watchdog {
		return
	}
	f.limit = max(firstTimeout, l.record.timeout)
	if f.history != nil {
		f.limit = max(f.limit, f.timeout)
	}
	if m.cfg.OnFailure == Keep {
		f.Deadline = After(m.now, f.limit)
	}
}

// watchAttempt acts on how long f's attempt has run, and sets its timer for
// when that must next be done.
func (m *Machine[K, T]) watchAttempt(f *Flight[K, T]) {
	l, next := f.lane, Never
	if overdueAt := After(f.started, f.limit); overdueAt > m.now {
		next = overdueAt
	} else if !f.overdue {
		f.overdue = true
		n := m.post(l, f.era())
		n.Overdue = f.limit
		m.alarms = append(m.alarms, n)
		if m.cfg.OnFailure == Keep {
			m.interrupt(f)
		} else {
			m.interruptIfDeserted(f)
		}
	}
	if m.cfg.Keyed && !l.stalled {
		if slowAt := After(f.started, slowAfter); slowAt > m.now {
			next = min(next, slowAt)
		} else {
			m.stall(l)
		}
	}
	m.flightTimers.Set(f, &f.inTimers, next, next != Never)
}

func (m *Machine[K, T]) interrupt(f *Flight[K, T]) {
	if f.Interrupter != nil {
		m.interrupts, m.stirred = append(m.interrupts, f.Interrupter), true
		f.Interrupter = nil
	}
}

// endAttempt enters an attempt in its lane's record.
func (m *Machine[K, T]) endAttempt(f *Flight[K, T], deliveredAny bool) {
	l, took := f.lane, time.Duration(m.now-f.started)
	ranOut := took >= f.limit
	f.Interrupter = nil
	if ranOut { // The timer may not have had its turn.
		m.watchAttempt(f)
	}
	m.flightTimers.Remove(&f.inTimers)
	l.record.failed, l.record.slow = !deliveredAny, took >= slowAfter

	switch {
	case ranOut && m.cfg.OnFailure == Keep:
		f.remember()
		f.timeout = f.limit + min(f.limit, NoTimeout-f.limit)
		l.record.timeout = max(l.record.timeout, f.timeout)
	case deliveredAny: // A quick failure says nothing of how long a success takes.
		for l.record.timeout > firstTimeout && took < l.record.timeout/4 {
			l.record.timeout /= 2
		}
		if l.record.timeout <= firstTimeout {
			l.record.timeout = 0
		}
	}
	if deliveredAny {
		m.witness(f)
	}
}
