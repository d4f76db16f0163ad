package engine

import (
	"math"
	"sort"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
)

// A Flush waits for the items that were accepted before it.
type Flush[K comparable, T any] struct {
	Signal
	Reports []Report[K, T] // once it has ended; none means that all was delivered

	watches []*watch[K, T]
	moving  int // watches that may still make progress
	whole   bool
	closing bool
	persist bool // a failed round does not end it
	woken   bool
	ended   bool
	link    container.Link[Flush[K, T]]
}

// A Report tells a flush what one lane did not deliver.
type Report[K comparable, T any] struct {
	Key     K
	Keyless bool // there are no keys, or the loss is of lanes that have been forgotten
	Count   int
	InDoubt int
	Items   []T
	Err     error // nil if the items were only slow
}

// A watch is the part of a flush that concerns one lane.
type watch[K comparable, T any] struct {
	flush  *Flush[K, T]
	lane   *Lane[K, T] // nil once it has nothing to wait for or to report
	end    uint64      // the number of the first item that it does not cover
	rounds uint64      // the lane's count of failed rounds at the call
	moving bool
	loss   loss
	owned  part[T]
	link   container.Link[watch[K, T]]
}

func (w *watch[K, T]) covers(number uint64) bool { return number < w.end }

// watcherOf returns the earliest watch that covers an item, or nil.
func (l *Lane[K, T]) watcherOf(number uint64) *watch[K, T] {
	for w := range l.watches.All() {
		if w.covers(number) {
			return w
		}
	}
	return nil
}

// Flush starts fl on the lane of key, or on all lanes if key is nil. When fl
// is woken, it has ended.
func (m *Machine[K, T]) Flush(fl *Flush[K, T], key *K, now Time) {
	m.begin(now)
	fl.whole = key == nil
	fl.moving = 1 // so that it cannot end before the last lane is watched
	m.each(key, func(l *Lane[K, T]) {
		w := &watch[K, T]{flush: fl, lane: l, end: l.tail(), rounds: l.rounds, moving: true, loss: l.unreported}
		if fl.closing {
			w.end = math.MaxUint64
			m.refuseBlocked(l)
		}
		fl.watches = append(fl.watches, w)
		fl.moving++
		l.watches.Push(w, &w.link)
		l.markBoundary()
		if m.cfg.OnFailure == Keep {
			for f := range l.flights.All() {
				if f.betweenRounds() {
					m.pauseUntil(f, f.notBefore)
				}
			}
		}
	})
	m.addMoving(fl, -1)
	m.dispatch()
}

// Hurry makes the waiting items due, without a boundary behind them.
func (m *Machine[K, T]) Hurry(now Time) {
	m.begin(now)
	m.each(nil, func(l *Lane[K, T]) { l.hurried = l.tail() })
}

func (m *Machine[K, T]) addMoving(fl *Flush[K, T], change int) {
	fl.moving += change
	m.finished.Set(fl, &fl.link, fl.moving == 0 && !fl.woken)
}

func (m *Machine[K, T]) reviewWatches(l *Lane[K, T]) {
	for w := range l.watches.All() {
		moving, settled := m.progress(w)
		switch {
		case moving && w.moving:
			return // the later watches wait for this one's items too
		case moving:
			m.addMoving(w.flush, 1)
		case w.moving:
			m.addMoving(w.flush, -1)
		}
		w.moving = moving
		if settled && w.loss.count == 0 && l.halted == nil {
			w.detach()
		}
	}
}

// progress reports whether anything that w covers can still move, and whether
// all of it is settled.
func (m *Machine[K, T]) progress(w *watch[K, T]) (moving, settled bool) {
	l := w.lane
	for n := range l.notices.All() {
		if w.covers(n.first) {
			return true, false
		}
	}
	// Close is about to cancel the handlers, so it lets running rounds finish.
	hopeless := l.halted != nil && !w.flush.closing
	settled = true
	for f := range l.flights.All() {
		if !w.covers(f.first) {
			break
		}
		stuck := f.history != nil && (f.halted || f.failedAt > w.rounds && !w.flush.persist && m.cfg.OnFailure == Keep)
		if !stuck && !hopeless {
			return true, false
		}
		settled = false
	}
	if l.items > 0 && w.covers(l.head) {
		return l.halted == nil && l.flights.Len() < m.cfg.LaneSlots, false
	}
	return false, settled
}

func (w *watch[K, T]) detach() {
	w.lane.watches.Remove(&w.link)
	w.lane = nil
}

// concludeOne wakes a flush that has nothing left to wait for.
func (m *Machine[K, T]) concludeOne() bool {
	fl := m.finished.Front()
	if fl == nil {
		return false
	}
	m.finished.Remove(&fl.link)
	if !fl.closing {
		m.end(fl)
	}
	fl.woken = true
	m.Wake(&fl.Signal)
	return true
}

// Abandon ends fl as things stand, and reports whether it was still waiting.
func (m *Machine[K, T]) Abandon(fl *Flush[K, T], now Time) bool {
	m.begin(now)
	if fl.ended {
		return false
	}
	m.end(fl)
	m.dispatch()
	return true
}

// end writes fl's reports.
func (m *Machine[K, T]) end(fl *Flush[K, T]) {
	fl.ended = true
	for _, w := range fl.watches {
		l := w.lane
		if l == nil {
			continue
		}
		if report := w.report(m.cfg.Keyed); report.Count > 0 || report.Err != nil {
			fl.Reports = append(fl.Reports, report)
		}
		m.clearDebt(l)
		w.detach()
		m.review(l)
	}
	fl.watches = nil
	if lost := m.forgotten; lost.count > 0 {
		fl.Reports = append(fl.Reports, Report[K, T]{
			Keyless: true, Count: lost.count, InDoubt: lost.inDoubt, Err: cause.Join(lost.causes...),
		})
		if fl.whole {
			m.forgotten = loss{}
		}
	}
}

// report adds what is still unsettled to what w has seen given up.
func (w *watch[K, T]) report(keyed bool) Report[K, T] {
	l, sum := w.lane, w.loss
	for f := range l.flights.All() {
		if w.covers(f.first) {
			left := f.unsettled()
			sum.merge(left.loss(f.err))
		}
	}
	if w.covers(l.head) {
		sum.count += int(min(w.end, l.tail()) - l.head)
	}
	err := cause.Join(sum.causes...)
	if l.halted != nil && !w.flush.closing {
		if err == nil {
			err = l.halted
		}
		err = cause.Chain(ErrHalted, err)
	}
	sort.Sort(byNumber[T](w.owned))
	return Report[K, T]{Key: l.key, Keyless: !keyed, Count: sum.count, InDoubt: sum.inDoubt, Items: w.owned.items, Err: err}
}

// byNumber restores the order of items, which retries and slots can upset.
type byNumber[T any] part[T]

func (p byNumber[T]) Len() int           { return len(p.items) }
func (p byNumber[T]) Less(i, j int) bool { return p.numbers[i] < p.numbers[j] }
func (p byNumber[T]) Swap(i, j int) {
	p.items[i], p.items[j] = p.items[j], p.items[i]
	p.numbers[i], p.numbers[j] = p.numbers[j], p.numbers[i]
}
