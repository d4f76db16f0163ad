package engine

import (
	"iter"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
)

// An Outcome is what a flush or a delivery did not deliver. The zero Outcome
// means that all is well.
type Outcome[K comparable, T any] struct {
	Tally

	// Reports has the tally of each lane, in the outcome of Close only.
	Reports []Report[K]

	// Handbacks has the items that are now the caller's.
	Handbacks []Handback[K, T]
}

// A Tally counts undelivered items.
type Tally struct {
	Count   int
	InDoubt int   // so many from the front may have landed
	Err     error // nil if the items were only slow
}

// A Report is the tally of one lane.
type Report[K comparable] struct {
	Tally
	Key     K
	Keyless bool // it is that of lanes that have been forgotten
}

// A Handback is items of one lane, in order.
type Handback[K comparable, T any] struct {
	Key     K
	Items   []T
	InDoubt int // from the front
}

// Sum adds up reports.
func Sum[K comparable](reports []Report[K]) (total Tally) {
	causes := make([]error, len(reports))
	for i, r := range reports {
		total.Count += r.Count
		total.InDoubt += r.InDoubt
		causes[i] = r.Err
	}
	total.Err = cause.Join(causes...)
	return total
}

// lanesOf yields the lanes that concern fl, which if it is for all keys are among lanes.
func (m *Machine[K, T]) lanesOf(fl *Flush[K, T], lanes *container.List[Lane[K, T]]) iter.Seq[*Lane[K, T]] {
	return func(yield func(*Lane[K, T]) bool) {
		switch {
		case fl.lane != nil:
			yield(fl.lane)
		case !m.cfg.Keyed:
			yield(&m.only)
		default:
			lanes.All()(yield)
		}
	}
}

// allIsWell reports whether fl plainly has nothing to report, as is usual.
func (m *Machine[K, T]) allIsWell(fl *Flush[K, T], lanes *container.List[Lane[K, T]]) bool {
	if m.forgotten.total.count > 0 {
		return false
	}
	l := fl.lane
	if l == nil {
		if m.cfg.Keyed {
			return lanes.Len() == 0
		}
		l = &m.only
	}
	return l.ledger == nil && l.halted == nil && l.flights.Len() == 0 && l.frontEra(m.era) > fl.era
}

// decide gives fl its tally. Many flushes over many keys often end at once with
// the same one, so it shares that if it can, and reports whether it did.
func (m *Machine[K, T]) decide(fl *Flush[K, T], lanes *container.List[Lane[K, T]]) (shared bool) {
	fl.decided = true
	if last := m.lastOutcome; last != nil && fl.lane == nil && fl.view == last.view {
		fl.Tally = last.Tally
		return true
	}
	enter := func(r Report[K]) {
		fl.Count += r.Count
		fl.InDoubt += r.InDoubt
		if fl == m.closing && (r.Count > 0 || r.Err != nil) {
			fl.Reports = append(fl.Reports, r)
		}
	}
	m.keyErrors.begin()
	for l := range m.lanesOf(fl, lanes) {
		t := m.tally(l, fl)
		enter(Report[K]{Tally: t, Key: l.key})
		if fl.lane != nil || !m.cfg.Keyed {
			fl.Err = t.Err
		} else if t.Err != nil {
			m.keyErrors.add(t.Err)
		}
		if l.ledger != nil {
			m.markReported(l.ledger)
		}
	}
	if fl.Err == nil {
		fl.Err = cause.JoinShared(m.keyErrors.list())
	}
	if lost := m.forgotten.since(fl.era); lost.count > 0 {
		t := Tally{lost.count, lost.inDoubt, cause.Join(m.forgotten.causesSince(fl.era)...)}
		enter(Report[K]{Tally: t, Keyless: true})
		fl.Err = cause.Join(fl.Err, t.Err)
		if fl.lane == nil {
			m.markReported(&m.forgotten)
			m.forgotten.prune(m.earliestFlush(&m.only))
		}
	}
	if fl.lane == nil {
		m.lastOutcome = fl
	}
	return false
}

// tally counts what l has given up, and what it still holds of all that fl covers.
func (m *Machine[K, T]) tally(l *Lane[K, T], fl *Flush[K, T]) Tally {
	var sum loss
	grounds := grounds{failures: l.failures, halted: l.halted != nil && (fl != m.closing || m.cfg.Store != nil)}
	if l.ledger != nil {
		sum = l.ledger.since(fl.era)
		grounds.lost = sum.count
	}
	for f := range l.flights.All() {
		for p := range f.parts() {
			if p.era <= fl.era {
				sum.merge(p.loss(nil))
			}
		}
		if f.failedFor(fl) {
			grounds.flights++
		}
	}
	if l.withdrawn > 0 && l.coveredBy(fl.era) > 0 {
		m.compact(l)
		l.allowance = Limit{}
	}
	if grounds != l.blamedOn || !m.cfg.Keyed { // With several flights, equal grounds may mean different ones.
		l.blamed, l.blamedOn = m.laneError(l, fl, grounds.halted), grounds
	}
	if n := l.waitingInDoubt(); n > 0 {
		sum.inDoubt = sum.count + n
	}
	return Tally{sum.count + l.coveredBy(fl.era), sum.inDoubt, l.blamed}
}

// failedFor reports whether f has failed, and fl covers any of its items.
func (f *Flight[K, T]) failedFor(fl *Flush[K, T]) bool { return f.history != nil && f.era() <= fl.era }

func (m *Machine[K, T]) laneError(l *Lane[K, T], fl *Flush[K, T], halted bool) error {
	var why loss
	if l.ledger != nil {
		why.causes = l.ledger.causesSince(fl.era)
	}
	for f := range l.flights.All() {
		if f.failedFor(fl) {
			why.addCause(f.err)
		}
	}
	err := cause.Join(why.causes...)
	if halted {
		if err == nil {
			err = l.halted
		}
		err = cause.Chain(cause.ErrHalted, err)
	}
	return m.blame(l, err)
}

// takeItems gives fl the items that were given up and that it is the first to report.
func (m *Machine[K, T]) takeItems(fl *Flush[K, T], lanes *container.List[Lane[K, T]]) {
	for l := range m.lanesOf(fl, lanes) {
		if l.ledger == nil || len(l.ledger.unclaimed) == 0 {
			continue
		}
		lost := l.ledger.since(fl.era)
		if lost.count == 0 {
			continue
		}
		if p := m.claim(l.ledger, fl.era); len(p.items) > 0 {
			fl.Handbacks = append(fl.Handbacks, Handback[K, T]{l.key, p.items, min(lost.inDoubt, len(p.items))})
			// A flush of one key can take what an earlier one of all keys was to report.
			fl.Count += max(len(p.items)-lost.count, 0)
		}
	}
}
