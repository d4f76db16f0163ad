package engine

import (
	"cmp"
	"slices"

	"github.com/sheaf/sheaf/internal/container"
)

// A Flight is a batch under way. Between Next and Finish, the caller may read
// its exported fields without excluding other calls.
type Flight[K comparable, T any] struct {
	Key     K
	Items   []T  // those of this attempt
	Attempt int  // within the round, from 1
	Retry   bool // it is not the batch's first
	Since   Time // when the batch's first item was accepted

	lane   *Lane[K, T] // nil once it has landed
	first  uint64      // the number of the batch's first item
	whole  []T         // the batch as it was cut
	bytes  int
	phase  phase
	charge Limit // see park

	*history[T] // nil until an attempt fails

	inLane, inQueue container.Link[Flight[K, T]]
	inPausing       container.Entry[Flight[K, T]]
}

type phase uint8

const (
	assigned phase = iota // in the run queue
	running
	parked // pausing, halted or waiting for a runner
)

const maxSpareFlights = 64

// Runnable returns how many flights wait for the caller to take them with Next.
func (m *Machine[K, T]) Runnable() int { return m.runQueue.Len() }

// startOne gives a free runner to the lane whose turn it is.
func (m *Machine[K, T]) startOne() bool {
	if m.running == m.cfg.Runners {
		return false
	}
	l := m.ready.Front()
	if l == nil && (m.starved.Len() > 0 || m.load.full(m.cfg.Backlog)) {
		l, _ = m.lingering.First()
	}
	if l == nil {
		return false
	}
	f := l.retries.Front()
	if f != nil {
		m.unpark(f)
		m.stats.Retries++
		f.Retry = true
	} else {
		if f = m.spareFlights.Get(); f == nil {
			f = new(Flight[K, T])
		}
		f.Key, f.lane = l.key, l
		m.board(f, cmp.Or(m.trigger(l), &m.stats.ByBacklog))
	}
	f.phase = assigned
	f.Attempt++
	m.runQueue.Push(f, &f.inQueue)
	m.running++
	l.running++
	m.ready.Remove(&l.inReady) // its next batch goes behind the other lanes
	m.review(l)
	return true
}

// board fills f with the front of its lane's backlog.
func (m *Machine[K, T]) board(f *Flight[K, T], trigger *int64) {
	l := f.lane
	*trigger++
	f.first, f.Since = l.head, l.front().since
	f.whole, f.bytes = m.take(l)
	f.Items = slices.Clip(f.whole)
	m.stats.Sending += int64(len(f.Items))
	l.flights.Push(f, &f.inLane)
}

func (m *Machine[K, T]) take(l *Lane[K, T]) (items []T, bytes int) {
	items, bytes = l.take(m.cfg.Batch)
	m.load.remove(len(items), bytes)
	return items, bytes
}

// Next returns a flight whose attempt the caller must now make, or nil.
func (m *Machine[K, T]) Next() *Flight[K, T] {
	f := m.runQueue.Front()
	if f != nil {
		m.runQueue.Remove(&f.inQueue)
		f.phase = running
	}
	return f
}

// Continue is a short cut for Finish and Next after a delivery. If the next
// batch of the same lane is ready and nothing else waits, one batch just takes
// the other's place in f. Otherwise it changes nothing and returns false.
func (m *Machine[K, T]) Continue(f *Flight[K, T]) bool {
	l := f.lane
	if l == nil || l.closed.Len() == 0 || f.history != nil || l.halted != nil || m.Stamped() ||
		m.ready.Len()+m.starved.Len()+l.retries.Len()+l.blocked.Len()+l.watches.Len() > 0 {
		return false
	}
	trigger := m.trigger(l)
	if trigger == nil {
		return false
	}
	m.leave(&m.stats.Delivered, f.Items, nil)
	m.unload(f)
	m.board(f, trigger)
	return true
}

// Finish ends an attempt; a nil failure means that all was delivered. If it
// returns a notice, the runner stays in use until Noticed.
func (m *Machine[K, T]) Finish(f *Flight[K, T], failure *Failure, now Time) (n *Notice[K, T]) {
	m.begin(now)
	l := f.lane
	switch {
	case l == nil: // Abort has written it off.
		m.running--
		return nil
	case failure == nil:
		m.leave(&m.stats.Delivered, f.Items, nil)
		m.proceed(f)
	default:
		n = m.fail(f, failure)
	}
	if n != nil {
		n.hasRunner = true
	} else {
		m.freeRunner(l)
	}
	m.step(l)
	return n
}

func (m *Machine[K, T]) freeRunner(l *Lane[K, T]) {
	m.running--
	l.running--
}

// leave settles items that were under way.
func (m *Machine[K, T]) leave(counter *int64, items []T, err error) {
	m.stats.Sending -= int64(len(items))
	m.settle(counter, items, err)
}

// proceed moves f on once the items of its attempt are all settled.
func (m *Machine[K, T]) proceed(f *Flight[K, T]) {
	if f.history == nil || len(f.halves) == 0 {
		m.land(f)
		return
	}
	last := len(f.halves) - 1
	f.startOver(f.halves[last])
	f.halves = f.halves[:last]
	m.park(f)
	m.pauseUntil(f, f.notBefore)
}

// land ends a flight whose slice no handler is using.
func (m *Machine[K, T]) land(f *Flight[K, T]) {
	m.unload(f)
	*f = Flight[K, T]{}
	m.spareFlights.Put(f, maxSpareFlights)
}

func (m *Machine[K, T]) unload(f *Flight[K, T]) {
	f.lane.flights.Remove(&f.inLane)
	if m.cfg.Reuse {
		m.storage.recycle(f.whole)
	}
}

// park takes f's runner away. As many parked flights as there are runners come
// free. Any more count against the shared limit, or each new key with a failing
// destination would add a batch to memory.
func (m *Machine[K, T]) park(f *Flight[K, T]) {
	f.phase = parked
	if m.uncharged < m.cfg.Runners {
		m.uncharged++
		return
	}
	f.charge = Limit{len(f.whole), f.bytes}
	m.load.add(f.charge.Items, f.charge.Bytes)
	m.charged.add(f.charge.Items, f.charge.Bytes)
}

func (m *Machine[K, T]) unpark(f *Flight[K, T]) {
	m.pausing.Remove(&f.inPausing)
	f.lane.retries.Remove(&f.inQueue)
	if f.charge.Items == 0 {
		m.uncharged--
	}
	m.load.remove(f.charge.Items, f.charge.Bytes)
	m.charged.remove(f.charge.Items, f.charge.Bytes)
	f.charge = Limit{}
}

// pauseUntil schedules the next attempt of a parked flight.
func (m *Machine[K, T]) pauseUntil(f *Flight[K, T], end Time) {
	if end > m.now {
		m.pausing.Put(f, &f.inPausing, end)
		return
	}
	m.pausing.Remove(&f.inPausing)
	f.lane.retries.Push(f, &f.inQueue)
}
