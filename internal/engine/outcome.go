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

	// Reports has the tally of each lane. It may be shared between outcomes.
	Reports []Report[K]

	// Returned has the items that are now the caller's.
	Returned []Returned[K, T]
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

// Returned are items of one lane, in order.
type Returned[K comparable, T any] struct {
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

// decide gives fl its tallies. Many flushes over many keys often end at once
// with the same ones, so it shares them if it can, and reports whether it did.
func (m *Machine[K, T]) decide(fl *Flush[K, T], lanes *container.List[Lane[K, T]]) (shared bool) {
	fl.decided = true
	if last := m.lastOutcome; last != nil && fl.lane == nil && fl.view == last.view {
		fl.Tally, fl.Reports = last.Tally, last.Reports
		return true
	}
	for l := range m.lanesOf(fl, lanes) {
		if t := m.tally(l, fl); t.Count > 0 || t.Err != nil {
			fl.Reports = append(fl.Reports, Report[K]{Tally: t, Key: l.key})
		}
		if l.ledger != nil {
			m.markReported(l.ledger)
		}
	}
	if lost := m.forgotten.since(fl.era); lost.count > 0 {
		fl.Reports = append(fl.Reports, Report[K]{Tally: lost.tally(), Keyless: true})
		if fl.lane == nil {
			m.markReported(&m.forgotten)
			m.forgotten.prune(m.earliestFlush(&m.only))
		}
	}
	if len(fl.Reports) > 0 {
		fl.Tally = Sum(fl.Reports)
	}
	if fl.lane == nil {
		m.lastOutcome = fl
	}
	return false
}

func (l *loss) tally() Tally { return Tally{l.count, l.inDoubt, cause.Join(l.causes...)} }

// tally counts what l has given up, and what it still holds of all that fl covers.
func (m *Machine[K, T]) tally(l *Lane[K, T], fl *Flush[K, T]) Tally {
	var sum loss
	if l.ledger != nil {
		sum = l.ledger.since(fl.era)
	}
	for f := range l.flights.All() {
		before := sum.count
		for p := range f.parts() {
			if p.era <= fl.era {
				sum.merge(p.loss(nil))
			}
		}
		if f.history != nil && sum.count > before {
			sum.blame(f.err)
		}
	}
	if l.withdrawn > 0 && l.coveredBy(fl.era) > 0 {
		m.compact(l)
		l.allowance = Limit{}
	}
	sum.count += l.coveredBy(fl.era)

	t := sum.tally()
	if l.halted != nil && fl != m.closing {
		if t.Err == nil {
			t.Err = l.halted
		}
		t.Err = cause.Chain(cause.ErrHalted, t.Err)
	}
	t.Err = m.blame(l, t.Err)
	return t
}

// takeItems gives fl the items that were given up and that it is the first to
// report. If it shares its tallies, the flush that it has them from took those.
func (m *Machine[K, T]) takeItems(fl *Flush[K, T], shared bool) {
	if shared {
		return
	}
	for _, r := range fl.Reports {
		l := &m.only
		if m.cfg.Keyed {
			l = m.lanes.byKey[r.Key]
		}
		if r.Keyless || l == nil || l.ledger == nil {
			continue
		}
		if p := m.claim(l.ledger, fl.era); len(p.items) > 0 {
			fl.Returned = append(fl.Returned, Returned[K, T]{l.key, p.items, min(r.InDoubt, len(p.items))})
			// A flush of one key can take what an earlier one of all keys was to report.
			fl.Count += max(len(p.items)-r.Count, 0)
		}
	}
}
