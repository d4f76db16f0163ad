package engine

import (
	"time"

	"github.com/sheaf/sheaf/internal/container"
)

// A Notice is work for the user's callbacks, or else for the log. What it
// concerns is not settled until the caller has passed it to Noticed.
type Notice[K comparable, T any] struct {
	Key     K
	Failure error         // of a round that no flush was waiting for
	Kept    int           // items that the round left under way
	Overdue time.Duration // if not zero, an attempt has run for this long
	Trouble error         // of the Store; Lost counts the items that it has cost

	Lost    int   // items given up that no caller has heard of
	Items   []T   // under DropHook, the undelivered items
	InDoubt int   // of those
	Cause   error // why they were given up; nil if they were shed

	lane    *Lane[K, T]
	era     era
	number  uint64
	hasSlot bool
	link    container.Link[Notice[K, T]]
}

// post makes a notice about items of the given era.
func (m *Machine[K, T]) post(l *Lane[K, T], era era) *Notice[K, T] {
	m.notices++
	m.lastNotice++
	n := &Notice[K, T]{Key: l.key, lane: l, era: era, number: m.lastNotice}
	l.notices.Push(n, &n.link)
	return n
}

// Noticed records that the callbacks for n have returned.
func (m *Machine[K, T]) Noticed(n *Notice[K, T], now Time) {
	m.begin(now)
	n.lane.notices.Remove(&n.link)
	m.notices--
	if n.hasSlot {
		m.freeSlot(n.lane)
	}
	m.step(n.lane)
	m.wakeAfterNotices()
}

// AwaitNotices has s woken once no notice is left. It is for after Abort, when
// no more can come.
func (m *Machine[K, T]) AwaitNotices(s *Signal) {
	m.afterNotice = s
	m.wakeAfterNotices()
}

func (m *Machine[K, T]) wakeAfterNotices() {
	if m.notices == 0 && m.afterNotice != nil {
		m.Wake(m.afterNotice)
		m.afterNotice = nil
	}
}

// casualties are items of one batch that have just been given up.
type casualties[T any] struct {
	all     part[T]
	unheard part[T] // those that no Delivery was waiting for
	bytes   int     // no less than their size
	cause   error
}

// report tells the waiting flushes of a failure and of what it lost, and returns
// a notice for what is left to tell, or nil.
func (m *Machine[K, T]) report(l *Lane[K, T], era era, failure error, lost casualties[T]) *Notice[K, T] {
	awaited := m.latestFlush(l) >= era
	if awaited {
		failure = nil
	}
	count := len(lost.all.items)
	if count > 0 {
		m.recordLoss(l, lost, awaited)
	}
	handOver := count > 0 && m.cfg.DropHook
	unheard := !awaited && !m.callersHearAll() && len(lost.unheard.items) > 0
	if failure == nil && !handOver && !unheard {
		return nil
	}
	n := m.post(l, era)
	n.Failure, n.Cause = failure, lost.cause
	if handOver {
		n.Items, n.InDoubt = lost.all.items, lost.all.loss(nil).inDoubt
	} else if unheard {
		n.Lost = len(lost.unheard.items)
	}
	return n
}
