package engine

import (
	"maps"

	"github.com/sheaf/sheaf/internal/container"
)

// laneIndex finds the lanes of the keys that the machine knows.
type laneIndex[K comparable, T any] struct {
	byKey      map[K]*Lane[K, T]
	peak       int // the most that byKey has held
	active     container.List[Lane[K, T]]
	remembered container.List[Lane[K, T]] // hold nothing but their record; the longest idle first
	spares     container.FreeList[*Lane[K, T]]
}

const (
	maxRemembered = 1024
	maxSpareLanes = 1024
	smallMap      = 1024

	// maxInheritedGuess keeps a busy key's batch length from sizing the slices
	// of the rare keys that get its lane next.
	maxInheritedGuess = 32
)

// laneOf returns the lane of key, making it if need be. The caller must review it.
func (m *Machine[K, T]) laneOf(key K) *Lane[K, T] {
	if !m.cfg.Keyed {
		return &m.only
	}
	return m.keyedLane(key)
}

func (m *Machine[K, T]) keyedLane(key K) *Lane[K, T] {
	index := &m.lanes
	l := index.byKey[key]
	switch {
	case l == nil:
		if l = index.spares.Get(); l == nil {
			l = new(Lane[K, T])
			if m.cfg.Store != nil {
				l.stock = new(stock)
			}
		}
		if index.byKey == nil {
			index.byKey = make(map[K]*Lane[K, T])
		}
		l.key, l.sized, index.byKey[key] = key, m.cfg.Sized, l
		index.peak = max(index.peak, len(index.byKey))
	case l.retired:
		index.remembered.Remove(&l.inIndex)
	}
	l.retired = false
	index.active.Push(l, &l.inIndex)
	return l
}

// retire forgets an idle lane, unless its pause must outlive its items or a flush
// has yet to hear of its loss. A key that was slow or failed is remembered for a
// while, or it would pass for new each time that it came back.
func (m *Machine[K, T]) retire(l *Lane[K, T]) {
	if l.retired || l.pausedUntil > m.now || m.keepsLedger(l) {
		return
	}
	m.forgetLedger(l)
	m.touched.Remove(&l.inTouched)
	m.troubled.Remove(&l.inTroubled)
	m.holding.Remove(&l.inHolding)
	index := &m.lanes
	index.active.Remove(&l.inIndex)
	l.retired, l.lastBlame = true, lastBlame{}
	if l.record != (record{}) {
		index.remembered.Push(l, &l.inIndex)
		if index.remembered.Len() <= maxRemembered {
			return
		}
		l = index.remembered.Front()
		index.remembered.Remove(&l.inIndex)
	}

	delete(index.byKey, l.key)
	var noKey K
	l.key, l.record, l.expected = noKey, record{}, min(l.expected, maxInheritedGuess)
	l.sizes.release(l.expected)
	index.spares.Put(l, maxSpareLanes)

	// A map never shrinks by itself.
	if index.peak > smallMap && len(index.byKey) < index.peak/8 {
		smaller := make(map[K]*Lane[K, T], len(index.byKey))
		maps.Copy(smaller, index.byKey)
		index.byKey, index.peak = smaller, len(smaller)
	}
}

// Halted returns the keys of the halted lanes.
func (m *Machine[K, T]) Halted() (keys []K) {
	for l := range m.troubled.All() {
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
	} else if l := m.lanes.byKey[*key]; l != nil && !l.retired {
		change(l)
		m.review(l)
	}
	m.dispatch()
}
