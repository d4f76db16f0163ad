package engine

import (
	"maps"

	"github.com/sheaf/sheaf/internal/container"
)

// A Lane holds the items of one key, in order.
type Lane[K comparable, T any] struct {
	room Limit // what Append may add to the open batch without a decision
	backlog[T]

	key     K
	pinned  bool   // kept even when idle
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

// Append accepts item if that calls for no decision, as is the case for all
// but the first and last items of a batch. Otherwise it changes nothing.
func (m *Machine[K, T]) Append(l *Lane[K, T], item T, size int) bool {
	if min(l.room.Items, m.room.Items) <= 1 || size >= min(l.room.Bytes, m.room.Bytes) {
		return false
	}
	l.open.items = append(l.open.items, item)
	m.appended(l, 1, size)
	return true
}

// AppendGroup is Append for a group.
func (m *Machine[K, T]) AppendGroup(l *Lane[K, T], g Group[T]) bool {
	extent := g.extent()
	if extent.Items >= min(l.room.Items, m.room.Items) || extent.Bytes >= min(l.room.Bytes, m.room.Bytes) {
		return false
	}
	l.open.items = append(l.open.items, g.Items...)
	m.appended(l, extent.Items, extent.Bytes)
	return true
}

func (m *Machine[K, T]) appended(l *Lane[K, T], n, bytes int) {
	l.room.Items -= n
	m.room.Items -= n
	l.items += n
	m.load.items += n
	m.accepted += int64(n)
	if bytes > 0 {
		l.room.Bytes -= bytes
		m.room.Bytes -= bytes
		l.open.bytes += bytes
		l.add(0, bytes)
		m.load.add(0, bytes)
	}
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
	l.room = m.undisturbed(l, startable && !triggered)

	if l.watches.Len() > 0 {
		m.reviewWatches(l)
	}
	if l.idle() && !l.pinned {
		m.retire(l)
	}
}

// undisturbed returns the least add to l that Append must leave to Add.
func (m *Machine[K, T]) undisturbed(l *Lane[K, T], lingering bool) Limit {
	if len(l.open.items) == 0 || l.stamps.Len() > 0 || l.blocked.Len() > 0 || l.halted != nil {
		return Limit{}
	}
	space := cap(l.open.items) - len(l.open.items) + 1
	if lingering {
		space = min(space, m.cfg.Batch.Items-l.items) // the item that fills the batch starts it
	}
	room := l.load.room(m.cfg.Lane)
	return Limit{min(room.Items, space), min(room.Bytes, m.cfg.Batch.Bytes-l.open.bytes)}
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

// Find returns the lane of key, or nil. It is valid until the next step.
func (m *Machine[K, T]) Find(key K) *Lane[K, T] { return m.lanes.byKey[key] }

// Pin returns the lane of key, and keeps it for good.
func (m *Machine[K, T]) Pin(key K) *Lane[K, T] {
	l := m.Lane(key)
	l.pinned = true
	return l
}

// Lane returns the lane of key, making it if need be. The caller must pass it
// to Add or Enqueue next.
func (m *Machine[K, T]) Lane(key K) *Lane[K, T] {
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
	} else if l := m.Find(*key); l != nil {
		change(l)
		m.review(l)
	}
	m.dispatch()
}
