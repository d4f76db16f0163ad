package engine

import (
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
)

// admission is the machine's state for letting items in.
type admission[K comparable, T any] struct {
	starved [2]container.List[Lane[K, T]]          // by health: have an add that needs only shared room
	byAge   [2]container.PriorityQueue[Lane[K, T]] // by health: under DropOldest, by front item

	failingLoad  load // the part of the load that failing lanes hold
	failingLanes int

	burst burst
}

// A Manner says how an add wants to be treated.
type Manner[K comparable, T any] struct {
	Impatient bool // it is refused where it would wait
	Exempt    bool // it is accepted past the limits, since waiting would be a deadlock
	Due       bool // its items, and those before them, do not wait out MaxWait

	// Delivery, if set, follows the items from their acceptance.
	Delivery *Delivery[K, T]
}

// A Verdict is what became of an add.
type Verdict uint8

// The verdicts.
const (
	Accepted Verdict = iota
	Refused          // see Err
	Wait             // see Waiter
	Shed             // accepted, and the backlog has shed its excess
)

// An Admission is a verdict, with what the caller needs to act on it.
type Admission[K comparable, T any] struct {
	Verdict Verdict
	Err     error
	Waiter  *Waiter[K, T]

	// Notices, under DropHook, has one for each lane that was shed from. The
	// caller sees to them, and calls Noticed.
	Notices []*Notice[K, T]
}

var errGroupTooLarge = fmt.Errorf("%w: the group is over MaxQueuedPerKey or MaxQueuedBytesPerKey", cause.ErrTooLarge)

// Admit is the way in for every add that the fast path does not take. An empty
// group that is Due hurries what waits.
//
// Reading the clock costs as much as a whole add, so Admit asks for the time only
// if something may come of it. Under overload, when speed matters most, nothing can.
func (m *Machine[K, T]) Admit(key K, g *Group[T], how Manner[K, T], clock func() Time, a *Admission[K, T]) {
	extent := g.extent()
	if m.appendGroup(g, extent, how) {
		return
	}
	m.begin(m.now)
	l := m.laneOf(key)
	err := m.refusal(l)
	if err == nil && m.tooLargeForLane(extent, how) {
		err = errGroupTooLarge
	}
	fits := how.Exempt || extent.Items == 0 || m.hasRoom(l, extent)
	if err == nil && !fits && m.jammed(l, extent) && m.overflowQuietly(l, g, how, a) {
		return
	}
	if err == nil && fits && m.reserveQuietly(l, extent) {
		return
	}

	m.begin(clock())
	switch {
	case err != nil:
		m.refuse(g, err, a)
		if how.Due && extent.Items == 0 { // What a halted lane holds is due once it resumes.
			l.hurried = l.tail()
		}
		m.step(l)
	case fits:
		m.accept(l, g, how)
		m.afterAccepting(l)
	case m.cfg.Overflow == Block:
		m.enqueue(l, g, how, a)
	default:
		m.acceptAndShed(l, g, how, a)
	}
}

// tooLargeForLane reports whether a group would have to wait for a lane to be
// empty, and could then take the room of all the others.
func (m *Machine[K, T]) tooLargeForLane(extent Limit, how Manner[K, T]) bool {
	return m.cfg.Keyed && m.cfg.Overflow == Block && !how.Exempt && extent.Items > 1 && !new(load).fits(extent, m.cfg.Lane)
}

// overflowQuietly refuses or sheds an add to a jammed lane if that calls for no
// further step, and reports whether it did.
func (m *Machine[K, T]) overflowQuietly(l *Lane[K, T], g *Group[T], how Manner[K, T], a *Admission[K, T]) bool {
	switch {
	case m.cfg.Overflow == Block && how.Impatient:
		m.refuse(g, cause.ErrFull, a)
	case m.cfg.Overflow != Block && m.shedQuietly(l, g, how):
		a.Verdict = Shed
	default:
		return false
	}
	return true
}

// afterAccepting is step. In a busy buffer the first add of each batch comes here,
// to a lane whose slots are all taken, and then only its allowance can change.
func (m *Machine[K, T]) afterAccepting(l *Lane[K, T]) {
	if l.running < m.laneSlots || l.health == failing || m.cfg.Keyed && (m.cfg.Overflow == DropOldest || m.load.full(m.cfg.Backlog)) {
		m.step(l)
		return
	}
	m.touched.Push(l, &l.inTouched)
	m.allow(l, false)
	m.shareRoom()
}

// Refuse counts items that were turned away before they reached Admit.
func (m *Machine[K, T]) Refuse(n int) { m.stats.Refused += int64(n) }

func (m *Machine[K, T]) refuse(g *Group[T], err error, a *Admission[K, T]) {
	m.Refuse(len(g.Items))
	a.Verdict, a.Err = Refused, err
}

// refusal returns why l takes no add at all, or nil.
func (m *Machine[K, T]) refusal(l *Lane[K, T]) error {
	switch {
	case m.closing != nil || m.sealed:
		return cause.ErrClosed
	case l.halted != nil && m.cfg.Store == nil:
		return m.blame(l, cause.Chain(cause.ErrHalted, l.halted))
	}
	return nil
}

func (m *Machine[K, T]) hasRoom(l *Lane[K, T], extent Limit) bool {
	if m.cfg.Overflow != Block {
		return l.fits(extent, m.cfg.Lane) && m.load.fits(extent, m.sharedLimit()) &&
			(l.health == healthy || m.failingLoad.fits(extent, m.failingLimit()))
	}
	// Adds that are waiting go first, except that a healthy lane's never wait behind a failing one's.
	return l.blocked.Len() == 0 && m.starved[healthy].Len() == 0 && m.starved[l.health].Len() == 0 &&
		l.usage().admits(extent, m.cfg.Lane) && m.sharesAdmit(l, extent)
}

// sharesAdmit reports whether the limits that l shares with other lanes let a group in.
func (m *Machine[K, T]) sharesAdmit(l *Lane[K, T], extent Limit) bool {
	limit, used := m.sharedLimit(), m.usage()
	if l.health == failing {
		return used.admits(extent, limit) && m.failingLoad.admits(extent, m.failingLimit())
	}
	if m.crowdedOut(l) {
		return false
	}
	// Failing lanes may never drain. A large group that waited for that would keep
	// every healthy add waiting behind it.
	return used.admits(extent, limit) || used.items == m.failingLoad.items && !used.full(limit)
}

// jammed reports whether a group that has no room could not make any, by
// starting a batch early.
func (m *Machine[K, T]) jammed(l *Lane[K, T], extent Limit) bool {
	if l.flights.Len() < m.laneSlots {
		return false
	}
	// In other lanes, a batch could start and leave shared room.
	return !m.cfg.Keyed || !m.hasFreeSlot() || !l.usage().admits(extent, m.cfg.Lane)
}

func (m *Machine[K, T]) accept(l *Lane[K, T], g *Group[T], how Manner[K, T]) {
	if m.cfg.Store != nil { // Commit does the rest.
		m.reserve(l, g.extent())
		return
	}
	first := l.tail()
	l.push(g, m.cfg.Batch, m.now, &m.load, &m.storage)
	if m.cfg.Overflow == DropOldest && len(g.Items) > 0 {
		m.stampAdd(l, len(g.Items))
	}
	m.accepted += int64(len(g.Items))
	if how.Due {
		l.hurried = l.tail()
	}
	if how.Delivery != nil {
		how.Delivery.follow(l, first, len(g.Items))
	}
}
