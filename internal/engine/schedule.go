package engine

import (
	"cmp"

	"github.com/sheaf/sheaf/internal/container"
)

// schedule is the machine's state for starting attempts.
type schedule[K comparable, T any] struct {
	classes [classCount]queue[K, T]
	turns   uint64
	paused  container.PriorityQueue[Lane[K, T]] // by the end of the pause

	laneSlots    int // how many flights one lane may have
	running      int // slots in use
	stalled      int // how many of those hold a slow attempt
	runQueue     container.List[Flight[K, T]]
	flightTimers container.PriorityQueue[Flight[K, T]] // a parked flight's pause, or see watchAttempt

	// See park.
	chargedLoad load
	uncharged   int // flights
}

// A queue has the lanes of one class that could start an attempt.
type queue[K comparable, T any] struct {
	ready            container.List[Lane[K, T]]          // need only a slot
	lingering        container.PriorityQueue[Lane[K, T]] // need their front item's deadline too
	running, stalled int                                 // its shares of the machine's
}

// An attempt starts only through these gates. Limits can fall, so more may be
// running than they allow. The forms that end in Without leave so many running
// flights out of the count.

func (m *Machine[K, T]) hasFreeSlot() bool { return m.hasFreeSlotWithout(0) }

func (m *Machine[K, T]) hasFreeSlotWithout(n int) bool {
	return m.running-n-m.stalled < m.cfg.Slots && m.running-n < m.cfg.MaxSlots
}

// mayAttempt is the gate of a lane, for any attempt.
func (m *Machine[K, T]) mayAttempt(l *Lane[K, T]) bool { return m.mayAttemptWithout(l, 0) }

func (m *Machine[K, T]) mayAttemptWithout(l *Lane[K, T], n int) bool {
	return l.running-n < m.laneSlots && l.pausedUntil <= m.now
}

// mayCut is the gate of a lane, for a new batch.
func (m *Machine[K, T]) mayCut(l *Lane[K, T]) bool { return m.mayCutWithout(l, 0) }

func (m *Machine[K, T]) mayCutWithout(l *Lane[K, T], n int) bool {
	return l.items > 0 && l.flights.Len()-n < m.laneSlots && l.halted == nil && m.mayAttemptWithout(l, n)
}

// couldStartDue reports whether l would start a batch if its items were due.
func (m *Machine[K, T]) couldStartDue(l *Lane[K, T]) bool { return l.returning == 0 && m.mayCut(l) }

func (m *Machine[K, T]) due(l *Lane[K, T]) Time { return After(l.front().since, m.cfg.MaxWait) }

// trigger returns the counter of the reason why l should start a batch, or nil.
func (m *Machine[K, T]) trigger(l *Lane[K, T]) *int64 {
	switch {
	case l.items >= m.cfg.Batch.Items:
		return &m.stats.BySize
	case l.full(m.cfg.Batch):
		return &m.stats.ByBytes
	case l.flushed():
		return &m.stats.ByFlush
	case l.returning == 0 && (m.due(l) <= m.now || l.head < l.hurried):
		return &m.stats.ByTime
	case l.full(m.cfg.Lane) || l.blocked.Len() > 0:
		return &m.stats.ByBacklog
	}
	return nil
}

// reviewSchedule derives whether l is ready, lingering, paused or none of these.
func (m *Machine[K, T]) reviewSchedule(l *Lane[K, T]) {
	q := &m.classes[l.class]
	mayCut := m.mayCut(l)
	triggered := mayCut && m.trigger(l) != nil
	ready := triggered || (l.retries.Len() > 0 || m.wantsProbe(l)) && m.mayAttempt(l)
	if ready && !l.inReady.Linked() {
		m.turns++
		l.turn = m.turns
	}
	q.ready.Set(l, &l.inReady, ready)

	// With callers still to return, the last of them reviews the lane, not a timer.
	if mayCut && !triggered && l.returning == 0 {
		q.lingering.Put(l, &l.inLingering, m.due(l))
	} else {
		q.lingering.Remove(&l.inLingering)
	}
	m.paused.Set(l, &l.inPaused, l.pausedUntil, l.pausedUntil > m.now)
	m.allow(l, mayCut && !triggered)
}

// nextLane returns the lane whose turn it is at a free slot, or nil.
func (m *Machine[K, T]) nextLane() *Lane[K, T] {
	var ready, early *Lane[K, T]
	for c := range classCount {
		q := &m.classes[c]
		if l := q.ready.Front(); l != nil && m.classHasSlot(c) && (ready == nil || l.turn < ready.turn) {
			ready = l
		}
	}
	if ready != nil {
		return ready
	}
	// While the backlog is full, nothing lingers beside a free slot. Nor does a lane
	// that has failed while the half for such lanes is full.
	full := m.starved[healthy].Len() > 0 || m.load.full(m.sharedLimit())
	if !full && (m.failingLanes == 0 || m.starved[failing].Len() == 0 && !m.failingLoad.full(m.failingLimit())) {
		return nil
	}
	earliest := Never
	for c := range classCount {
		if !full && c != failsFast && c != failsSlowly {
			continue
		}
		q := &m.classes[c]
		if l, due := q.lingering.First(); l != nil && m.classHasSlot(c) && (early == nil || due < earliest) {
			early, earliest = l, due
		}
	}
	if early == nil && m.mayCut(&m.only) { // It does not linger while callers are returning.
		return &m.only
	}
	return early
}

// startOne gives a free slot to the lane whose turn it is.
func (m *Machine[K, T]) startOne() bool {
	if !m.hasFreeSlot() {
		return false
	}
	l := m.nextLane()
	if l == nil {
		return false
	}
	f := l.retries.Front()
	switch {
	case f != nil:
		m.unpark(f)
		m.prepareRetry(f)
	case m.mayCut(l):
		if f = m.spareFlights.Get(); f == nil {
			f = new(Flight[K, T])
		}
		f.Key, f.lane = l.key, l
		m.fill(f, cmp.Or(m.trigger(l), &m.stats.ByBacklog))
	default:
		f = l.prober
		m.unpark(f)
		m.prepareProbe(f)
	}
	f.phase = assigned
	f.Attempt++
	m.runQueue.Push(f, &f.inQueue)
	m.running++
	l.running++
	q := &m.classes[l.class]
	q.running++
	q.ready.Remove(&l.inReady) // Its next batch goes behind the other lanes.
	m.review(l)
	return true
}

// stall lets another lane use the slot that l holds, as far as MaxSlots allows.
func (m *Machine[K, T]) stall(l *Lane[K, T]) {
	if !l.stalled {
		l.stalled = true
		m.stalled++
		m.classes[l.class].stalled++
	}
}

func (m *Machine[K, T]) freeSlot(l *Lane[K, T]) {
	m.running--
	l.running--
	m.classes[l.class].running--
	if l.stalled {
		l.stalled = false
		m.stalled--
		m.classes[l.class].stalled--
	}
}
