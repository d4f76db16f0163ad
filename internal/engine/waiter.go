package engine

import (
	"sync"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
)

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
		if err := m.refusal(l); err != nil {
			m.answer(w, err)
		}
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
