package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
)

// Close refuses adds from now on, and starts fl on all lanes. With persist,
// failed rounds do not stop it. The caller must call Abort when fl is woken, or
// when it will wait no longer.
func (m *Machine[K, T]) Close(fl *Flush[K, T], persist bool, now Time) {
	m.begin(now)
	m.endEra(fl)
	m.closing, fl.persist = fl, persist
	for l := range m.lanes.active.All() {
		m.refuseBlocked(l)
		m.cover(l, fl)
	}
	m.dispatch()
}

// Abort gives up all that is left for the given reason, and ends the flush of
// Close. Attempts that are still running no longer count. It returns how many
// items it gave up, and under DropHook the notices for them. With a Store there
// are none, since that keeps them.
func (m *Machine[K, T]) Abort(reason error, now Time) (abandoned int, notices []*Notice[K, T]) {
	m.begin(now)
	// Earlier flushes answer only for what they cover, so they count it before
	// all is given up together. They still wait for its notices.
	earlier := slices.Collect(m.flushes.All())
	for l := range m.lanes.active.All() {
		earlier = slices.AppendSeq(earlier, l.flushes.All())
	}
	slices.SortFunc(earlier, func(a, b *Flush[K, T]) int { return cmp.Compare(a.era, b.era) })
	shared := make([]bool, len(earlier))
	for i, fl := range earlier {
		shared[i] = m.decide(fl, &m.lanes.active)
	}

	before := m.failures.Abandoned
	m.lastOutcome = nil
	if m.cfg.Store != nil {
		m.leaveAll(reason)
	} else {
		for l := range m.lanes.active.All() {
			if n := m.abortLane(l, reason); n != nil {
				notices = append(notices, n)
			}
		}
	}
	for i, fl := range earlier {
		if !shared[i] {
			m.takeItems(fl, &m.lanes.active)
		}
		if fl.Count > 0 {
			fl.Err = cause.Chain(reason, fl.Err)
		}
	}
	if !m.closing.decided {
		m.decide(m.closing, &m.lanes.active)
		m.takeItems(m.closing, &m.lanes.active)
	}
	m.each(nil, func(l *Lane[K, T]) { l.pausedUntil = 0 })
	return int(m.failures.Abandoned - before), notices
}

// leaveAll ends the flush of Close as things stand, and leaves the items to the Store.
func (m *Machine[K, T]) leaveAll(reason error) {
	fl := m.closing
	m.decide(fl, &m.lanes.active)
	for l := range m.lanes.active.All() {
		m.leaveInStore(l)
	}
	if m.left > 0 {
		fl.Err = cause.Chain(reason, fl.Err)
		for i := range fl.Reports {
			fl.Reports[i].Err = cause.Chain(reason, fl.Reports[i].Err)
		}
	}
}

func (m *Machine[K, T]) abortLane(l *Lane[K, T], reason error) (n *Notice[K, T]) {
	var failures, total loss
	for f := range l.flights.All() {
		if f.history != nil {
			failures.addCause(f.err)
		}
	}
	if l.halted != nil {
		reason = cause.Chain(reason, cause.ErrHalted)
	}
	reason = cause.Chain(reason, cause.Join(failures.causes...))

	var all part[T]
	m.empty(l, func(*Flight[K, T]) bool { return true }, func(p part[T]) {
		var lost casualties[T]
		if total.count == 0 { // A flush need not hear the reason for each batch.
			lost.cause = reason
		}
		total.merge(p.loss(nil))
		m.failures.Abandoned += int64(len(p.items))
		lost.all = p
		m.settle(l, &m.stats.Failed, &p, reason, &lost.unheard)
		m.recordLoss(l, lost, true)
		if m.cfg.DropHook {
			all.extend(p)
		}
	})
	if len(all.items) > 0 {
		n = m.post(l, all.era)
		all.sort()
		n.Items, n.InDoubt, n.Cause = all.items, total.inDoubt, reason
	}
	return n
}

// empty removes from l the chosen flights and all waiting items, and passes them
// to yield in order. Yield may keep the parts.
func (m *Machine[K, T]) empty(l *Lane[K, T], chosen func(*Flight[K, T]) bool, yield func(part[T])) {
	var parts []part[T]
	for f := range l.flights.All() {
		if chosen(f) {
			parts = append(parts, m.recall(f)...)
		}
	}
	slices.SortFunc(parts, func(a, b part[T]) int { return cmp.Compare(a.first, b.first) })
	for _, p := range parts {
		yield(p)
	}
	for l.items > 0 {
		var p part[T]
		m.cut(l, m.cfg.Batch, &p)
		yield(p)
	}
}

// recall ends f in any phase, and returns copies of its unsettled parts.
func (m *Machine[K, T]) recall(f *Flight[K, T]) (parts []part[T]) {
	for p := range f.parts() {
		m.stats.Sending -= int64(len(p.items))
		p.items = slices.Clone(p.items)
		parts = append(parts, p)
	}
	l := f.lane
	switch f.phase {
	case running: // The handler still has the flight and its slice, so neither is recycled.
		m.flightTimers.Remove(&f.inTimers)
		l.flights.Remove(&f.inLane)
		m.freeSlot(l)
		f.lane = nil
		return parts
	case assigned:
		m.runQueue.Remove(&f.inQueue)
		m.freeSlot(l)
	case parked:
		m.unpark(f)
	}
	m.land(f)
	return parts
}

var errCanceled = fmt.Errorf("sheaf: removed by Cancel: %w", context.Canceled)

// Cancel removes the waiting items, and the flights between rounds, from the
// lane of key or from all lanes if key is nil. It returns them in order.
func (m *Machine[K, T]) Cancel(key *K, now Time) (removed []Handback[K, T]) {
	m.begin(now)
	m.each(key, func(l *Lane[K, T]) {
		m.empty(l, (*Flight[K, T]).betweenRounds, func(p part[T]) {
			m.settle(l, &m.stats.Canceled, &p, errCanceled, nil)
			removed = append(removed, Handback[K, T]{Key: l.key, Items: p.items})
		})
	})
	return removed
}

// Resume gives the halted flights of key's lane, or of all lanes if key is nil,
// another round.
func (m *Machine[K, T]) Resume(key *K, now Time) {
	m.begin(now)
	m.each(key, func(l *Lane[K, T]) {
		l.halted = nil
		for f := range l.flights.All() {
			if f.history != nil && f.halted {
				f.halted, f.failedIn = false, 0
				m.pauseUntil(f, m.now)
			}
		}
	})
}
