// Package engine decides what is accepted, sent, retried and given up, and
// keeps the accounts. It is a state machine: it has no clock, lock or
// goroutine, and it runs no user code. Its caller, the shell, passes in the
// time with each call, and afterwards carries out what [Machine.Ready] returns.
//
// Items wait in lanes, one for each key. A batch cut from a lane is a Flight
// until it is delivered or given up. Every change of state ends in step, the
// one place that decides what happens next.
package engine

import (
	"sync"

	"github.com/sheaf/sheaf/internal/container"
)

// A Machine is the state of one buffer. It is not safe for concurrent use.
type Machine[K comparable, T any] struct {
	only    Lane[K, T] // the lane, unless Keyed; first, to share a cache line with the lock
	counted Limit      // how much of its open batch is in the accounts

	load     load  // the backlogs, and the flights charged to them
	room     Limit // how much of the shared limit the fast path may use
	accepted int64

	cfg      Config[K, T]
	now      Time
	stats    Stats
	failures Failures
	stirred  bool // something may have changed since the last Ready

	lanes laneIndex[K, T]
	admission[K, T]
	schedule[K, T]
	flushing[K, T]
	losses[T]
	storing

	notices     int // posted and not yet Noticed
	lastNotice  uint64
	afterNotice *Signal // raised once there are none

	woken, lastWoken *Signal
	alarms           []*Notice[K, T]
	interrupts       []Interrupter

	storage      storage[T]
	spareFlights container.FreeList[*Flight[K, T]]
	spareWaiters sync.Pool // since a waiter comes back without the shell's lock
}

// Init prepares a zero machine, which must not be copied afterwards.
func (m *Machine[K, T]) Init(cfg Config[K, T]) {
	m.cfg = cfg
	m.applyLimits()
	m.storage.maxSpares = cfg.Spares
	m.only.sized = cfg.Sized
	if cfg.Store != nil {
		m.only.stock = new(stock)
	}
	if !cfg.Keyed {
		m.lanes.active.Push(&m.only, &m.only.inIndex)
	}
}

// begin starts every call. Time never goes back, though callers may read the
// clock in one order and take the lock in another.
func (m *Machine[K, T]) begin(now Time) {
	m.now = max(m.now, now)
	m.countAppended()
	m.lastOutcome = nil
}

// step follows a change to l through to all its consequences.
func (m *Machine[K, T]) step(l *Lane[K, T]) {
	m.review(l)
	m.dispatch()
}

// dispatch does whatever has become possible. Adds go before starts, to make
// the batches as full as they can be.
func (m *Machine[K, T]) dispatch() {
	for m.concludeOne() || m.admitOne() || m.startOne() {
		continue
	}
	m.shareRoom()
	m.stirred = true
	if m.Idle() {
		m.storage.spares.Release()
		m.spareFlights.Release()
		m.lanes.spares.Release()
		m.only.sizes.release(m.only.expected)
	}
}

// Idle reports whether every item is settled.
func (m *Machine[K, T]) Idle() bool {
	return m.load.items == 0 && m.stats.Sending == 0 && m.notices == 0
}

// Tick acts on the deadlines that have come.
func (m *Machine[K, T]) Tick(now Time) {
	m.begin(now)
	for f, at := m.flightTimers.First(); f != nil && at <= m.now; f, at = m.flightTimers.First() {
		if f.phase == parked {
			m.pauseUntil(f, at)
		} else {
			m.watchAttempt(f)
		}
		m.review(f.lane)
	}
	m.reviewDue(&m.paused)
	for i := range m.classes {
		m.reviewDue(&m.classes[i].lingering)
	}
	m.dispatch()
}

func (m *Machine[K, T]) reviewDue(lanes *container.PriorityQueue[Lane[K, T]]) {
	for l, at := lanes.First(); l != nil && at <= m.now; l, at = lanes.First() {
		m.review(l)
	}
}

// deadline returns when Tick must next be called, or Never.
func (m *Machine[K, T]) deadline() Time {
	// The only lane's pause can wait for the next add. A key's must end, for the key to be forgotten.
	if !m.cfg.Keyed && m.Idle() {
		return Never
	}
	deadline := min(m.flightTimers.LowestRank(), m.paused.LowestRank())
	for i := range m.classes {
		deadline = min(deadline, m.classes[i].lingering.LowestRank())
	}
	return deadline
}
