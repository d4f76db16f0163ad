package engine

import (
	"context"
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
)

// Close refuses adds from now on, and starts fl on all lanes. With persist,
// failed rounds do not stop it. The caller must call Abort when fl is woken, or
// when it will wait no longer.
func (m *Machine[K, T]) Close(fl *Flush[K, T], persist bool, now Time) {
	m.closed = true
	fl.closing, fl.persist = true, persist
	m.Flush(fl, nil, now)
}

// Abort gives up all that is left for the given reason, and ends fl, the flush
// of Close. Attempts that are still running no longer count.
func (m *Machine[K, T]) Abort(fl *Flush[K, T], reason error) (notices []*Notice[K, T]) {
	m.each(nil, func(l *Lane[K, T]) {
		if n := m.abortLane(l, reason); n != nil {
			notices = append(notices, n)
		}
	})
	m.Abandon(fl, m.now)
	return notices
}

func (m *Machine[K, T]) abortLane(l *Lane[K, T], reason error) (n *Notice[K, T]) {
	var failures, total loss
	for f := range l.flights.All() {
		if f.history != nil {
			failures.blame(f.err)
		}
	}
	if l.halted != nil {
		reason = cause.Chain(reason, ErrHalted)
	}
	reason = cause.Chain(reason, cause.Join(failures.causes...))

	giveUp := func(p part[T]) {
		var once error // a flush need not hear the reason for each batch
		if total.count == 0 {
			once = reason
		}
		total.merge(p.loss(nil))
		m.failures.Abandoned += int64(len(p.items))
		if p.inDoubt {
			m.settle(&m.stats.Failed, p.items, cause.Chain(ErrInDoubt, reason))
		} else {
			m.settle(&m.stats.Failed, p.items, reason)
		}
		if !m.lose(l, p, once) {
			if n == nil {
				n = m.post(l, p.numbers[0])
			}
			n.Items, n.InDoubt, n.Cause = append(n.Items, p.items...), total.inDoubt, reason
		}
	}
	for f := range l.flights.All() {
		giveUp(m.withdraw(f))
	}
	for l.items > 0 {
		first := l.head
		items, _ := m.take(l)
		giveUp(numbered(items, first))
	}
	return n
}

// withdraw ends f in any phase, and returns its unsettled items.
func (m *Machine[K, T]) withdraw(f *Flight[K, T]) part[T] {
	p, l := f.unsettled(), f.lane
	m.stats.Sending -= int64(len(p.items))
	switch f.phase {
	case running: // The handler still has the flight, and Finish frees the runner.
		l.flights.Remove(&f.inLane)
		l.running--
		f.lane = nil
		return p
	case assigned:
		m.runQueue.Remove(&f.inQueue)
		m.freeRunner(l)
	case parked:
		m.unpark(f)
	}
	m.land(f)
	return p
}

// Cancel removes the waiting items, and the flights between rounds, from the
// lane of key or from all lanes if key is nil. It passes them to yield in order.
func (m *Machine[K, T]) Cancel(key *K, now Time, yield func(K, []T)) {
	m.begin(now)
	m.each(key, func(l *Lane[K, T]) {
		cancel := func(items []T) {
			m.settle(&m.stats.Canceled, items, errCanceled)
			yield(l.key, items)
		}
		for f := range l.flights.All() {
			if f.betweenRounds() {
				cancel(m.withdraw(f).items)
			}
		}
		for l.items > 0 {
			items, _ := m.take(l)
			cancel(items)
		}
	})
}

var errCanceled = fmt.Errorf("sheaf: removed by Cancel: %w", context.Canceled)

// Resume gives the halted flights of key's lane, or of all lanes if key is nil,
// another round.
func (m *Machine[K, T]) Resume(key *K, now Time) {
	m.begin(now)
	m.each(key, func(l *Lane[K, T]) {
		l.halted = nil
		for f := range l.flights.All() {
			if f.history != nil && f.halted {
				f.halted = false
				m.pauseUntil(f, f.notBefore)
			}
		}
	})
}
