package engine

import (
	"maps"

	"github.com/sheaf/sheaf/internal/container"
)

// A Lane holds the items of one key, in order.
type Lane[K comparable, T any] struct {
	allowance Limit // for the open batch; see Append
	backlog[T]

	key     K
	halted  error  // the cause, while the lane is halted
	hurried uint64 // items numbered below this are due
	running int    // runners in use
	rounds  uint64 // how many have failed; orders failures and flushes

	flights container.List[Flight[K, T]] // in the order they started
	retries container.List[Flight[K, T]] // need only a runner
	blocked container.List[Waiter[K, T]]
	notices container.List[Notice[K, T]]
	watches container.List[watch[K, T]]

	unreported loss

	inActive, inReady, inStarved container.Link[Lane[K, T]]
	inLingering, inByAge         container.Entry[Lane[K, T]]
}

// review derives, from the state of l alone, where it stands in the machine.
func (m *Machine[K, T]) review(l *Lane[K, T]) {
	hasRunner := l.running < m.cfg.LaneSlots
	hasSlot := hasRunner && l.flights.Len() < m.cfg.LaneSlots && l.halted == nil
	startable := hasSlot && l.items > 0
	triggered := startable && m.trigger(l) != nil

	m.ready.Set(l, &l.inReady, triggered || hasRunner && l.retries.Len() > 0)
	if startable && !triggered {
		m.lingering.Put(l, &l.inLingering, m.due(l))
	} else {
		m.lingering.Remove(&l.inLingering)
	}
	first := l.blocked.Front()
	m.starved.Set(l, &l.inStarved, first != nil && l.admits(first.extent, m.cfg.Lane))
	if l.stamps.Len() > 0 {
		m.byAge.Put(l, &l.inByAge, l.stamps.Front().order)
	} else {
		m.byAge.Remove(&l.inByAge)
	}
	m.allow(l, startable && !triggered)

	if l.watches.Len() > 0 {
		m.reviewWatches(l)
	}
	if m.cfg.Keyed && l.idle() {
		m.retire(l)
	}
}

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
	case m.due(l) <= m.now || l.head < l.hurried:
		return &m.stats.ByTime
	case l.full(m.cfg.Lane) || l.blocked.Len() > 0:
		return &m.stats.ByBacklog
	}
	return nil
}

// Filling returns the length of l's open batch, and how long it is likely to get.
func (l *Lane[K, T]) Filling() (filled, expected int) { return len(l.open.items), l.expected }

func (l *Lane[K, T]) idle() bool {
	return l.items == 0 && l.flights.Len() == 0 && l.running == 0 && l.halted == nil &&
		l.blocked.Len() == 0 && l.notices.Len() == 0 && l.watches.Len() == 0
}

// laneIndex finds the lanes that hold anything.
type laneIndex[K comparable, T any] struct {
	byKey  map[K]*Lane[K, T]
	peak   int // the most that byKey has held
	active container.List[Lane[K, T]]
	spares container.Stock[*Lane[K, T]]
}

const (
	maxSpareLanes = 1024
	smallMap      = 1024
)

// Lane returns the lane of key, making it if need be. The caller must pass it
// to Add or Enqueue next.
func (m *Machine[K, T]) Lane(key K) *Lane[K, T] {
	if !m.cfg.Keyed {
		return &m.Only
	}
	return m.keyedLane(key)
}

func (m *Machine[K, T]) keyedLane(key K) *Lane[K, T] {
	index := &m.lanes
	l := index.byKey[key]
	if l != nil {
		return l
	}
	if l = index.spares.Get(); l == nil {
		l = new(Lane[K, T])
	}
	if index.byKey == nil {
		index.byKey = make(map[K]*Lane[K, T])
	}
	l.key, index.byKey[key] = key, l
	index.peak = max(index.peak, len(index.byKey))
	index.active.Push(l, &l.inActive)
	return l
}

// retire forgets an idle lane, unless a flush has yet to hear of its loss.
func (m *Machine[K, T]) retire(l *Lane[K, T]) {
	if l.unreported.count > 0 {
		if m.debtors <= maxDebtors {
			return
		}
		m.forgotten.merge(l.unreported)
		m.clearDebt(l)
	}
	index := &m.lanes
	delete(index.byKey, l.key)
	index.active.Remove(&l.inActive)
	var noKey K
	l.key, l.expected = noKey, min(l.expected, maxInheritedGuess)
	index.spares.Put(l, maxSpareLanes)

	// A map never shrinks by itself.
	if index.peak > smallMap && len(index.byKey) < index.peak/8 {
		smaller := make(map[K]*Lane[K, T], len(index.byKey))
		maps.Copy(smaller, index.byKey)
		index.byKey, index.peak = smaller, len(smaller)
	}
}

// maxInheritedGuess keeps a busy key's batch length from sizing the slices of
// the rare keys that get its lane next.
const maxInheritedGuess = 32

// Halted returns the keys of the halted lanes.
func (m *Machine[K, T]) Halted() (keys []K) {
	for l := range m.lanes.active.All() {
		if l.halted != nil {
			keys = append(keys, l.key)
		}
	}
	return keys
}

// each calls change and then review for the lane of key, or for all lanes if
// key is nil, and dispatches.
func (m *Machine[K, T]) each(key *K, change func(*Lane[K, T])) {
	if key == nil {
		for l := range m.lanes.active.All() {
			change(l)
			m.review(l)
		}
	} else if l := m.lanes.byKey[*key]; l != nil {
		change(l)
		m.review(l)
	}
	m.dispatch()
}
