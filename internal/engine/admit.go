package engine

import (
	"fmt"
	"sync"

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
	// A lane that has an allowance and cannot start a batch has nothing to decide.
	if !m.cfg.Keyed && how.Delivery == nil && (!how.Due || !m.couldStartDue(&m.only)) && m.appendGroup(g, extent) {
		if how.Due {
			m.countAppended()
			m.only.hurried = m.only.tail()
		}
		return
	}
	m.begin(m.now)
	l := m.laneOf(key)
	err := m.refusal(l)
	if err == nil && !how.Exempt && m.cfg.Overflow == Block && extent.Items > 1 && !new(load).fits(extent, m.cfg.Lane) {
		err = errGroupTooLarge // It could take the room of all the other keys.
	}
	fits := how.Exempt || extent.Items == 0 || m.hasRoom(l, extent)
	if err == nil && !fits && m.jammed(l, extent) {
		switch {
		case m.cfg.Overflow == Block && how.Impatient:
			m.refuse(g, cause.ErrFull, a)
			return
		case m.cfg.Overflow != Block && m.shedQuietly(l, g, how):
			a.Verdict = Shed
			return
		}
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
	case m.closing != nil:
		return cause.ErrClosed
	case l.halted != nil:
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
		l.admits(extent, m.cfg.Lane) && m.sharesAdmit(l, extent)
}

// sharesAdmit reports whether the limits that l shares with other lanes let a group in.
func (m *Machine[K, T]) sharesAdmit(l *Lane[K, T], extent Limit) bool {
	return m.load.admits(extent, m.sharedLimit()) && (l.health == healthy || m.failingLoad.admits(extent, m.failingLimit()))
}

// jammed reports whether a group that has no room could not make any, by
// starting a batch early.
func (m *Machine[K, T]) jammed(l *Lane[K, T], extent Limit) bool {
	if l.flights.Len() < m.laneSlots {
		return false
	}
	// In other lanes, a batch could start and leave shared room.
	return !m.cfg.Keyed || !m.hasFreeSlot() || !l.admits(extent, m.cfg.Lane)
}

func (m *Machine[K, T]) accept(l *Lane[K, T], g *Group[T], how Manner[K, T]) {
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

// A Waiter is an add that waits for room. Once it is woken, it has a result.
type Waiter[K comparable, T any] struct {
	Signal
	group  Group[T]
	extent Limit
	how    Manner[K, T]
	err    error

	lane   *Lane[K, T] // nil once it has a result
	asleep bool        // Admit has told its caller to wait
	spares *sync.Pool
	link   container.Link[Waiter[K, T]]
}

// Result returns the error of a waiter that has been woken, which must not be
// used again. It does not touch the machine.
func (w *Waiter[K, T]) Result() error {
	err := w.err
	clear(w.group.Items)
	w.group = Group[T]{w.group.Items[:0], w.group.Sizes[:0]}
	w.how, w.err, w.asleep = Manner[K, T]{}, nil, false
	w.spares.Put(w)
	return err
}

// enqueue puts an add in line. That may start a batch early, and so let it in after all.
func (m *Machine[K, T]) enqueue(l *Lane[K, T], g *Group[T], how Manner[K, T], a *Admission[K, T]) {
	w, ok := m.spareWaiters.Get().(*Waiter[K, T])
	if !ok {
		w = &Waiter[K, T]{Signal: Signal{C: make(chan struct{}, 1), reused: true}, spares: &m.spareWaiters}
	}
	// Holding the caller's slice instead would move every variadic call to the heap.
	w.group = Group[T]{append(w.group.Items, g.Items...), append(w.group.Sizes, g.Sizes...)}
	w.lane, w.extent, w.how = l, g.extent(), how
	l.blocked.Push(w, &w.link)
	m.step(l)
	if how.Impatient {
		m.EndWait(w, cause.ErrFull, m.now)
	}
	if w.lane != nil {
		w.asleep = true
		a.Verdict, a.Waiter = Wait, w
	} else if a.Err = w.Result(); a.Err != nil {
		a.Verdict = Refused
	}
}

// EndWait refuses w with err, or with nil accepts it past the limits. It does
// nothing if w has a result already.
func (m *Machine[K, T]) EndWait(w *Waiter[K, T], err error, now Time) {
	m.begin(now)
	if l := w.lane; l != nil {
		m.answer(w, err)
		m.step(l)
	}
}

func (m *Machine[K, T]) answer(w *Waiter[K, T], err error) {
	if err == nil {
		m.accept(w.lane, &w.group, w.how)
	} else {
		m.Refuse(len(w.group.Items))
	}
	w.lane.blocked.Remove(&w.link)
	w.lane, w.err = nil, err
	if w.asleep {
		m.Wake(&w.Signal)
	}
}

// refuseBlocked turns away the adds that wait for a closed or halted lane.
func (m *Machine[K, T]) refuseBlocked(l *Lane[K, T]) {
	for w := range l.blocked.All() {
		m.answer(w, m.refusal(l))
	}
}

// admitOne accepts the add whose turn it is, if it fits.
func (m *Machine[K, T]) admitOne() bool {
	l := m.starved[healthy].Front()
	if l == nil {
		l = m.starved[failing].Front()
	}
	if l == nil || !m.sharesAdmit(l, l.blocked.Front().extent) {
		return false
	}
	m.answer(l.blocked.Front(), nil)
	m.starved[l.health].Remove(&l.inStarved) // Its next add goes behind the other lanes.
	m.review(l)
	return true
}
