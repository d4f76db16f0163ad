// Package engine decides what is accepted, sent, retried and given up, and
// keeps the accounts. It is a state machine: it has no clock, lock or
// goroutine, and it runs no user code. Its caller passes in the time, and
// afterwards carries out what Runnable, Next, Deadline and Woken ask for.
//
// Items wait in lanes, one for each key. A batch cut from a lane is a Flight
// until it is delivered or given up. Every change of state ends in step, the
// one place that decides what happens next.
package engine

import (
	"errors"
	"math"
	"time"

	"github.com/sheaf/sheaf/internal/container"
	"github.com/sheaf/sheaf/internal/retry"
)

// The errors that the machine itself gives. Package sheaf documents them.
var (
	ErrClosed  = errors.New("sheaf: closed")
	ErrFull    = errors.New("sheaf: backlog is full")
	ErrHalted  = errors.New("sheaf: halted")
	ErrInDoubt = errors.New("sheaf: outcome unknown")
)

// Unlimited lifts a limit.
const Unlimited = math.MaxInt

// Time counts nanoseconds on the caller's monotonic clock.
type Time = int64

// Never is the deadline that does not come.
const Never Time = math.MaxInt64

// After returns t+d, or Never if that overflows.
func After(t Time, d time.Duration) Time { return t + min(Time(d), Never-t) }

// Overflow says what an add does to a full backlog.
type Overflow int

// The overflow policies.
const (
	Block Overflow = iota
	DropOldest
	DropNewest
)

// FailurePolicy says what follows a failed round of attempts.
type FailurePolicy int

// The failure policies.
const (
	Keep FailurePolicy = iota + 1
	Discard
	Halt
)

// A Limit bounds a number of items and their total size.
type Limit struct{ Items, Bytes int }

// Config holds checked settings, with no zero standing for a default.
type Config[T any] struct {
	Keyed     bool // lanes come and go with their keys
	Batch     Limit
	Backlog   Limit // for all lanes together
	Lane      Limit // for each lane's backlog
	MaxWait   time.Duration
	Runners   int // attempts and callbacks running at once
	LaneSlots int // flights of one lane
	Overflow  Overflow
	OnFailure FailurePolicy
	Retry     retry.Policy
	Reuse     bool // batch slices may be recycled
	Spares    int  // the most slices to keep for that
	DropHook  bool // the caller takes undelivered items, so flushes do not

	// Settled, if set, is told how each item ended, exactly once. That counts
	// as reporting a loss. It may call only Wake.
	Settled func(items []T, err error)
}

// Stats mirrors sheaf.Stats, which documents it.
type Stats struct {
	Accepted, Delivered, Failed, Dropped, Canceled, Queued, Sending int64
	Refused, Retries                                                int64
	BySize, ByBytes, ByFlush, ByTime, ByBacklog                     int64
}

// A Machine is the state of one buffer. It is not safe for concurrent use.
type Machine[K comparable, T any] struct {
	Only    Lane[K, T] // the lane, unless Keyed; first, to share a cache line with the lock
	counted Limit      // how much of its open batch is in the accounts

	load     load  // the backlogs, and the flights charged to them
	room     Limit // what is left of the shared limit
	accepted int64

	cfg      Config[T]
	now      Time
	closed   bool
	stats    Stats
	failures Failures

	lanes     laneIndex[K, T]
	ready     container.List[Lane[K, T]]   // need only a runner
	starved   container.List[Lane[K, T]]   // have an add that needs only shared room
	lingering container.Agenda[Lane[K, T]] // need only their front item's deadline
	byAge     container.Agenda[Lane[K, T]] // under DropOldest, by front item

	running   int  // runners in use
	notices   int  // posted and not yet Noticed
	charged   load // the part of load that is parked flights
	uncharged int  // see park
	runQueue  container.List[Flight[K, T]]
	pausing   container.Agenda[Flight[K, T]]

	finished  container.List[Flush[K, T]]
	debtors   int  // lanes with an unreported loss
	forgotten loss // unreported, of lanes that were too many to keep

	woken, lastWoken *Signal

	storage      storage[T]
	spareFlights container.Stock[*Flight[K, T]]
}

// Init prepares a zero machine, which must not be copied afterwards.
func (m *Machine[K, T]) Init(cfg Config[T]) {
	m.cfg = cfg
	m.storage.cfg = &m.cfg
	if !cfg.Keyed {
		m.lanes.active.Push(&m.Only, &m.Only.inActive)
	}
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
	if m.Idle() {
		m.storage.spares.Release()
		m.spareFlights.Release()
		m.lanes.spares.Release()
	}
}

// Deadline returns when Tick must next be called, or Never.
func (m *Machine[K, T]) Deadline() Time {
	deadline := Never
	if l, due := m.lingering.First(); l != nil {
		deadline = due
	}
	if f, end := m.pausing.First(); f != nil {
		deadline = min(deadline, end)
	}
	return deadline
}

// Tick acts on the deadlines that have come.
func (m *Machine[K, T]) Tick(now Time) {
	m.begin(now)
	for f, end := m.pausing.First(); f != nil && end <= m.now; f, end = m.pausing.First() {
		m.pauseUntil(f, end)
		m.review(f.lane)
	}
	for l, due := m.lingering.First(); l != nil && due <= m.now; l, due = m.lingering.First() {
		m.review(l)
	}
	m.dispatch()
}

// Idle reports whether every item is settled.
func (m *Machine[K, T]) Idle() bool {
	return m.load.items == 0 && m.stats.Sending == 0 && m.notices == 0
}

// Stats returns the accounts.
func (m *Machine[K, T]) Stats() Stats {
	m.begin(m.now)
	stats := m.stats
	stats.Accepted = m.accepted
	stats.Queued = int64(m.load.items - m.charged.items)
	return stats
}

// Failures counts two parts of Stats.Failed. The rest ran out of attempts.
type Failures struct{ Permanent, Abandoned int64 }

// Failures returns those counts.
func (m *Machine[K, T]) Failures() Failures { return m.failures }

// Oldest returns when the oldest item that is waiting or under way was
// accepted, or Never. It looks at every lane.
func (m *Machine[K, T]) Oldest() Time {
	oldest := Never
	for l := range m.lanes.active.All() {
		if f := l.flights.Front(); f != nil {
			oldest = min(oldest, f.Since)
		} else if l.items > 0 {
			oldest = min(oldest, l.front().since)
		}
	}
	return oldest
}

// settle closes the account of items under the given counter.
func (m *Machine[K, T]) settle(counter *int64, items []T, err error) {
	*counter += int64(len(items))
	if m.cfg.Settled != nil {
		m.cfg.Settled(items, err)
	}
}

// A Signal is how a blocked caller is told to go on.
type Signal struct {
	C      chan struct{}
	Reused bool // C has room for one value and is sent to; otherwise it is closed
	next   *Signal
}

// Wake queues s, unless it is nil, for the next call of Woken.
func (m *Machine[K, T]) Wake(s *Signal) {
	if s == nil {
		return
	}
	if m.woken == nil {
		m.woken = s
	} else {
		m.lastWoken.next = s
	}
	m.lastWoken = s
}

// Woken hands over the queued signals as a chain, which may be nil.
func (m *Machine[K, T]) Woken() *Signal {
	first := m.woken
	if first != nil {
		m.woken, m.lastWoken = nil, nil
	}
	return first
}

// Raise wakes the callers on a chain from Woken. It does not touch the machine.
func (s *Signal) Raise() {
	for s != nil {
		this := s
		s, this.next = this.next, nil
		if this.Reused {
			this.C <- struct{}{}
		} else {
			close(this.C)
		}
	}
}
