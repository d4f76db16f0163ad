package engine

import (
	"github.com/sheaf/sheaf/internal/container"
)

// A Lane holds the items of one key, in order.
type Lane[K comparable, T any] struct {
	allowance Limit // for the open chunk; see append.go
	backlog[T]

	stock       *stock // nil without a Store
	key         K
	halted      error  // the cause, while the lane is halted
	pausedUntil Time   // no attempt starts before; from RetryAfter
	hurried     uint64 // items numbered below this are due
	returning   int    // see Returned
	running     int    // slots in use by attempts and their callbacks
	turn        uint64 // when it became ready, among all lanes

	record   record
	standing // among the keys
	evidence[K, T]
	lastBlame

	flights    container.List[Flight[K, T]] // in the order they started
	retries    container.List[Flight[K, T]] // need only a slot
	blocked    container.List[Waiter[K, T]]
	notices    container.List[Notice[K, T]]
	flushes    container.List[Flush[K, T]] // of this lane alone
	deliveries container.List[Delivery[K, T]]
	spoiled    container.List[Delivery[K, T]] // see reviewDeliveries
	ledger     *ledger[T]                     // nil unless there is a loss to report

	inIndex, inReady, inStarved               container.Link[Lane[K, T]]
	inTouched, inTroubled, inReleased         container.Link[Lane[K, T]]
	inLingering, inPaused, inByAge, inHolding container.Entry[Lane[K, T]]
}

// review derives, from the state of l alone, where it stands in the machine.
func (m *Machine[K, T]) review(l *Lane[K, T]) {
	if m.cfg.Keyed {
		m.reviewHealth(l)
		m.reviewClass(l)
		if m.cfg.Overflow == DropOldest {
			m.reviewAge(l)
		}
	}
	m.reviewSchedule(l)
	first := l.blocked.Front()
	m.starved[l.health].Set(l, &l.inStarved, first != nil && l.usage().admits(first.extent, m.cfg.Lane))
	if l.deliveries.Len()+l.spoiled.Len() > 0 {
		m.reviewDeliveries(l)
	}
	m.reviewFlushes(l)
	if m.cfg.Keyed && l.idle() {
		m.retire(l)
	}
}

func (m *Machine[K, T]) reviewAge(l *Lane[K, T]) {
	if l.stamps.Len() > 0 {
		m.byAge[l.health].Put(l, &l.inByAge, l.stamps.Front().order)
	} else {
		m.byAge[l.health].Remove(&l.inByAge)
	}
}

func (l *Lane[K, T]) idle() bool {
	return l.usage().items == 0 && l.flights.Len() == 0 && l.running == 0 && l.halted == nil && l.returning == 0 &&
		l.blocked.Len() == 0 && l.notices.Len() == 0 && l.flushes.Len() == 0
}
