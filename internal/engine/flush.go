package engine

import (
	"math"

	"github.com/sheaf/sheaf/internal/container"
)

// An era is the time between two flushes. Each flush ends the current one, and
// covers the items of that era and the earlier ones.
//
// So a lane need not know the flushes that wait for it. It has one number, the
// era from which on it holds them up, and they end in the order they were called.
//
// Nor need a flush visit every lane. A lane that has accepted an item or been
// reviewed since the last flush of all lanes is among the touched. Any other has
// its boundary and its number from that flush. The short cuts that skip review
// keep this true: they either touch the lane or run only while no flush waits.
type era int64

const noEra era = math.MaxInt64

// flushing is the machine's state for flushes.
type flushing[K comparable, T any] struct {
	era     era
	flushes container.List[Flush[K, T]] // of all lanes at once
	closing *Flush[K, T]                // set by Close, for good

	touched  container.List[Lane[K, T]]          // changed since the last of those was called
	holding  container.PriorityQueue[Lane[K, T]] // by holdsFrom
	released container.List[Lane[K, T]]          // no longer hold up their own first flush
	troubled container.List[Lane[K, T]]          // may have something to report

	lastOutcome *Flush[K, T] // the flush that ended last, if nothing has happened since
	keyErrors   prefixList
}

// A Flush waits for the items that were accepted before it. Once it is woken,
// it has an outcome.
type Flush[K comparable, T any] struct {
	Signal
	Outcome[K, T]

	era     era
	view    view
	lane    *Lane[K, T] // nil for all
	persist bool        // a failed round does not end it
	woken   bool
	decided bool // it has its outcome
	link    container.Link[Flush[K, T]]
}

// A view is equal for flushes that cover the same items and have the same losses to report.
type view struct{ accepted, reports int64 }

// Flush starts fl on the lane of key, or on all lanes if key is nil.
func (m *Machine[K, T]) Flush(fl *Flush[K, T], key *K, now Time) {
	m.begin(now)
	m.endEra(fl)
	if key != nil {
		l := m.laneOf(*key)
		fl.lane = l
		l.flushes.Push(fl, &fl.link)
		m.cover(l, fl)
	} else {
		m.flushes.Push(fl, &fl.link)
		// Any other lane stands as the last such flush left it.
		for l := range m.touched.All() {
			m.cover(l, fl)
			m.touched.Remove(&l.inTouched)
		}
	}
	m.dispatch()
}

func (m *Machine[K, T]) endEra(fl *Flush[K, T]) {
	fl.era, fl.view = m.era, view{m.accepted, m.reports}
	m.era++
}

// cover makes what l holds go without waiting, apart from the pauses within a round.
func (m *Machine[K, T]) cover(l *Lane[K, T], fl *Flush[K, T]) {
	l.markBoundary(fl.era)
	for f := range l.flights.All() {
		if f.betweenRounds() && !f.halted {
			m.pauseUntil(f, m.now)
		}
	}
	m.review(l)
}

func (f *Flight[K, T]) betweenRounds() bool { return f.phase == parked && f.resting }

// closeWaits reports whether Close has been called and has not yet ended.
func (m *Machine[K, T]) closeWaits() bool { return m.closing != nil && !m.closing.decided }

// latestFlush returns the era of the last flush that is waiting on l, or -1.
func (m *Machine[K, T]) latestFlush(l *Lane[K, T]) era {
	if m.closeWaits() {
		return m.closing.era
	}
	latest := era(-1)
	for _, fl := range [...]*Flush[K, T]{m.flushes.Back(), l.flushes.Back()} {
		if fl != nil {
			latest = max(latest, fl.era)
		}
	}
	return latest
}

// earliestFlush returns the era of the first flush that is waiting on l, or else
// that of the next to be called.
func (m *Machine[K, T]) earliestFlush(l *Lane[K, T]) era {
	earliest := m.era
	if m.closeWaits() {
		earliest = m.closing.era
	}
	for _, fl := range [...]*Flush[K, T]{m.flushes.Front(), l.flushes.Front()} {
		if fl != nil {
			earliest = min(earliest, fl.era)
		}
	}
	return earliest
}

// reviewFlushes derives which flushes l holds up, and whether it has anything to tell them.
func (m *Machine[K, T]) reviewFlushes(l *Lane[K, T]) {
	if l.retired {
		return
	}
	m.touched.Push(l, &l.inTouched)
	if l.ledger != nil && l.ledger.prune(m.earliestFlush(l)) {
		l.ledger = nil
		m.ledgers--
	}
	if m.cfg.Keyed {
		f := l.flights.Front()
		m.troubled.Set(l, &l.inTroubled, l.ledger != nil || l.halted != nil || f != nil && f.history != nil)
	}
	// With none waiting, the next flush finds l among the touched and does this then.
	if m.flushes.Len()+l.flushes.Len() > 0 || m.closing != nil || l.inReleased.Linked() {
		from := m.holdsFrom(l)
		m.holding.Set(l, &l.inHolding, int64(from), from != noEra)
		first := l.flushes.Front()
		m.released.Set(l, &l.inReleased, first != nil && first.era < from)
	}
}

// holdsFrom returns the earliest era whose flush must wait for l, because
// something that it covers can still move.
func (m *Machine[K, T]) holdsFrom(l *Lane[K, T]) era {
	from := noEra
	for n := range l.notices.All() {
		from = min(from, n.era)
	}
	for f := range l.flights.All() {
		if f.batch.era >= from { // and so are those of the later flights
			break
		}
		from = min(from, m.flightHoldsFrom(f))
	}
	if l.items > 0 && l.halted == nil && l.flights.Len() < m.laneSlots {
		from = min(from, l.frontEra(m.era))
	}
	return from
}

func (m *Machine[K, T]) flightHoldsFrom(f *Flight[K, T]) era {
	from := f.era()
	switch {
	case f.history != nil && f.halted, f.lane.halted != nil && m.closing == nil:
		return noEra
	case f.lane.halted != nil: // Close is about to cancel the handlers, so it lets running rounds finish.
		return m.closing.era
	case f.history != nil: // It is stuck, for the flushes that have seen it fail a round.
		from = max(from, f.failedIn)
	}
	if m.closing != nil && m.closing.persist {
		return min(from, m.closing.era)
	}
	return from
}

// concludeOne wakes a flush that has nothing left to wait for.
func (m *Machine[K, T]) concludeOne() bool {
	if l := m.released.Front(); l != nil {
		m.conclude(l.flushes.Front())
		return true
	}
	fl := m.flushes.Front()
	if fl == nil && m.closeWaits() && !m.closing.woken {
		fl = m.closing
	}
	if fl == nil || era(m.holding.LowestRank()) <= fl.era {
		return false
	}
	if fl == m.closing { // It ends with Abort.
		fl.woken = true
		m.Wake(&fl.Signal)
	} else {
		m.conclude(fl)
	}
	return true
}

func (m *Machine[K, T]) conclude(fl *Flush[K, T]) {
	m.end(fl, &m.troubled)
	fl.woken = true
	m.Wake(&fl.Signal)
}

// Abandon ends fl as things stand, and reports whether it was still waiting.
func (m *Machine[K, T]) Abandon(fl *Flush[K, T], now Time) bool {
	if fl.woken {
		return false
	}
	// This is begin, but keeps lastOutcome, for flushes whose contexts end together.
	m.now = max(m.now, now)
	m.countAppended()
	m.end(fl, &m.lanes.active)
	m.dispatch()
	return true
}

// end takes fl out of line, and gives it the outcome that the given lanes make.
func (m *Machine[K, T]) end(fl *Flush[K, T], lanes *container.List[Lane[K, T]]) {
	shared := fl.decided
	if !fl.decided && !m.allIsWell(fl, lanes) {
		shared = m.decide(fl, lanes)
		if !shared { // or the flush that it shares with has taken them
			m.takeItems(fl, lanes)
		}
	}
	if l := fl.lane; l != nil {
		l.flushes.Remove(&fl.link)
		m.review(l)
		return
	}
	m.flushes.Remove(&fl.link)
	if !m.cfg.Keyed {
		m.review(&m.only)
	} else if !shared || m.flushes.Len() == 0 {
		for l := range m.troubled.All() { // Some were kept only for this flush.
			m.review(l)
		}
	}
	if m.flushes.Len() == 0 {
		m.lastOutcome, m.keyErrors = nil, prefixList{}
	}
}
