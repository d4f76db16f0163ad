package engine

import (
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
)

// Add accepts g if there is room, or regardless if exempt is set. If it neither
// accepts g nor refuses it, the caller goes on with Enqueue or AddShedding.
func (m *Machine[K, T]) Add(l *Lane[K, T], g *Group[T], exempt bool, now Time) (accepted bool, err error) {
	m.begin(now)
	if err = m.refusal(l); err != nil {
		m.Refuse(len(g.Items))
	} else if accepted = exempt || len(g.Items) == 0 || m.hasRoom(l, g.extent()); accepted {
		m.accept(l, g)
	}
	m.step(l)
	return accepted, err
}

// Jammed reports whether g does not fit, and could not make room for itself by
// starting a batch. It spares an overloaded machine the steps of finding out.
func (m *Machine[K, T]) Jammed(key K, g *Group[T]) bool {
	l := &m.Only
	if m.cfg.Keyed {
		l = m.lanes.byKey[key]
	}
	if l == nil || len(g.Items) == 0 || m.closed || l.halted != nil || l.flights.Len() < m.cfg.LaneSlots {
		return false
	}
	m.begin(m.now)
	// In other lanes, a batch could start and leave shared room.
	return !m.hasRoom(l, g.extent()) && (m.running == m.cfg.Runners || !m.cfg.Keyed || !l.admits(g.extent(), m.cfg.Lane))
}

// Refuse counts items that were not accepted.
func (m *Machine[K, T]) Refuse(n int) { m.stats.Refused += int64(n) }

func (m *Machine[K, T]) refusal(l *Lane[K, T]) error {
	switch {
	case m.closed:
		return ErrClosed
	case l.halted != nil:
		return cause.Chain(ErrHalted, l.halted)
	}
	return nil
}

func (m *Machine[K, T]) hasRoom(l *Lane[K, T], extent Limit) bool {
	if m.cfg.Overflow != Block {
		return l.fits(extent, m.cfg.Lane) && m.load.fits(extent, m.cfg.Backlog)
	}
	return l.blocked.Len() == 0 && m.starved.Len() == 0 &&
		l.admits(extent, m.cfg.Lane) && m.load.admits(extent, m.cfg.Backlog)
}

func (m *Machine[K, T]) accept(l *Lane[K, T], g *Group[T]) {
	l.push(g, m.now, &m.load, &m.storage)
	if m.Stamped() {
		for i := range g.Items {
			*l.stamps.Push() = stamp{m.now, g.size(i), m.accepted + int64(i)}
		}
	}
	m.accepted += int64(len(g.Items))
}

// A Waiter is an add that waits for room. Once it is woken, Err is its result.
type Waiter[K comparable, T any] struct {
	Signal
	Group[T]
	Err error

	extent Limit
	lane   *Lane[K, T] // nil once it has a result
	link   container.Link[Waiter[K, T]]
}

// Enqueue puts w in line. It may be woken at once.
func (m *Machine[K, T]) Enqueue(l *Lane[K, T], w *Waiter[K, T], now Time) {
	m.begin(now)
	w.lane, w.extent = l, w.Group.extent()
	l.blocked.Push(w, &w.link)
	m.refuseBlocked(l)
	m.step(l)
}

// Withdraw wakes w with err, unless it already has a result.
func (m *Machine[K, T]) Withdraw(w *Waiter[K, T], err error, now Time) {
	m.begin(now)
	if l := w.lane; l != nil {
		m.answer(w, err)
		m.step(l)
	}
}

func (m *Machine[K, T]) answer(w *Waiter[K, T], err error) {
	if err != nil {
		m.Refuse(len(w.Items))
	}
	w.lane.blocked.Remove(&w.link)
	w.lane, w.Err = nil, err
	m.Wake(&w.Signal)
}

// refuseBlocked turns away the adds that wait for a closed or halted lane.
func (m *Machine[K, T]) refuseBlocked(l *Lane[K, T]) {
	if err := m.refusal(l); err != nil {
		for w := range l.blocked.All() {
			m.answer(w, err)
		}
	}
}

// admitOne accepts the add whose turn it is, if it fits.
func (m *Machine[K, T]) admitOne() bool {
	l := m.starved.Front()
	if l == nil {
		return false
	}
	w := l.blocked.Front()
	if !m.load.admits(w.extent, m.cfg.Backlog) {
		return false
	}
	m.accept(l, &w.Group)
	m.answer(w, nil)
	m.starved.Remove(&l.inStarved) // its next add goes behind the other lanes
	m.review(l)
	return true
}
