package engine

import (
	"slices"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
)

// acceptAndShed accepts g, starts what it can, and sheds the excess.
func (m *Machine[K, T]) acceptAndShed(l *Lane[K, T], g *Group[T], how Manner[K, T], a *Admission[K, T]) {
	// Lanes that have just begun to fail can be far over their half. An add then
	// sheds only what it brings, or one failed attempt would cost them all the rest.
	half := m.failingLimit()
	s := shedding[K, T]{m: m, failingLimit: Limit{max(half.Items, m.failingLoad.items), max(half.Bytes, m.failingLoad.bytes())}}
	m.accept(l, g, how)
	m.review(l)
	// Once flights alone fill the limit, each new key that fails would add another.
	if !m.chargedLoad.full(m.sharedLimit()) {
		m.dispatch()
	}
	if m.cfg.Overflow == DropNewest {
		s.newest(l, len(g.Items), how.Delivery)
	} else {
		s.oldest(l)
	}
	m.dispatch()
	if s.count > 0 {
		a.Verdict, a.Notices = Shed, s.notices
	}
}

// shedQuietly is acceptAndShed for one item in a jammed lane, where there is
// nobody to tell and the lane's standing cannot change. Otherwise it does nothing.
func (m *Machine[K, T]) shedQuietly(l *Lane[K, T], g *Group[T], how Manner[K, T]) bool {
	if len(g.Items) != 1 || m.cfg.DropHook || m.cfg.Callers != nil || how.Due || l.items == 0 {
		return false
	}
	if m.cfg.Overflow == DropNewest {
		m.accepted++
		m.stats.Dropped++
		return true
	}

	// A new chunk would need the time, and a flush or delivery may be waiting for the front item.
	size, n := g.size(0), len(l.open.items)
	if m.cfg.Keyed || m.datesEachAdd() || l.flushed() || l.deliveries.Len() > 0 ||
		n == 0 || n >= min(cap(l.open.items), m.cfg.Batch.Items) || size > m.cfg.Batch.Bytes-l.openBytes {
		return false
	}
	l.open.items = append(l.open.items, g.Items[0])
	if l.sized {
		l.openBytes += size
		l.sizes.push(size)
	}
	m.countAppended()
	for m.load.over(m.cfg.Backlog) {
		m.takeFront(l)
		m.stats.Dropped++
	}
	l.allowance, m.counted = Limit{}, Limit{len(l.open.items), l.openBytes}
	return true
}

// shedding collects what one add sheds.
type shedding[K comparable, T any] struct {
	m            *Machine[K, T]
	failingLimit Limit
	count        int
	notices      []*Notice[K, T]
	byLane       map[*Lane[K, T]]*Notice[K, T] // for all but the first notice
}

// newest sheds as much as need be of the last n items of l, which d may be following.
func (s *shedding[K, T]) newest(l *Lane[K, T], n int, d *Delivery[K, T]) {
	m := s.m
	for ; n > 0 && l.items > 0 && (l.over(m.cfg.Lane) || m.load.over(m.sharedLimit()) || s.overFailingLimit(l)); n-- {
		item, size := l.popBack(&m.storage)
		m.load.remove(1, size)
		s.shed(l, item, l.tail(), m.era)
		if d != nil {
			d.end = l.tail() // The next add gets this number again.
		}
		l.hurried = min(l.hurried, l.tail())
		m.reviewHealth(l)
	}
	for _, n := range s.notices {
		slices.Reverse(n.Items)
	}
	if s.count > 0 {
		m.review(l)
	}
}

// oldest sheds from l while that is over its own limit, and then from whichever
// lane has the oldest item, so that a stuck key cannot crowd out the others.
func (s *shedding[K, T]) oldest(l *Lane[K, T]) {
	m := s.m
	for victim := s.victim(l); victim != nil; victim = s.victim(l) {
		number, era := victim.head, victim.frontEra(m.era)
		item, _ := m.takeFront(victim)
		s.shed(victim, item, number, era)
		m.review(victim)
	}
}

// victim returns the lane that DropOldest must shed from after an add to l, or nil.
func (s *shedding[K, T]) victim(l *Lane[K, T]) *Lane[K, T] {
	m := s.m
	switch {
	case l.over(m.cfg.Lane):
		return l
	case !m.cfg.Keyed && m.load.over(m.cfg.Backlog) && l.items > 0:
		return l
	}
	failingLane, failingOrder := m.byAge[failing].First()
	if failingLane != nil && (s.overFailingLimit(l) || m.load.over(m.cfg.Backlog) && m.failingLoad.over(m.failingLimit())) {
		return failingLane
	}
	if !m.load.over(m.sharedLimit()) {
		return nil
	}
	if healthyLane, order := m.byAge[healthy].First(); healthyLane != nil && (failingLane == nil || order < failingOrder) {
		return healthyLane
	}
	return failingLane
}

func (s *shedding[K, T]) overFailingLimit(l *Lane[K, T]) bool {
	return l.health == failing && s.m.failingLoad.over(s.failingLimit)
}

func (s *shedding[K, T]) shed(l *Lane[K, T], item T, number uint64, era era) {
	m := s.m
	s.count++
	m.storage.one[0] = item
	m.settle(l, &m.stats.Dropped, &part[T]{items: m.storage.one[:], first: number}, cause.ErrFull, nil)
	clear(m.storage.one[:])
	if m.cfg.DropHook {
		n := s.noticeFor(l, era)
		n.Items = append(n.Items, item)
	}
}

func (s *shedding[K, T]) noticeFor(l *Lane[K, T], era era) *Notice[K, T] {
	if len(s.notices) > 0 && s.notices[0].lane == l {
		return s.notices[0]
	}
	n := s.byLane[l]
	if n == nil {
		n = s.m.post(l, era)
		if s.notices = append(s.notices, n); len(s.notices) > 1 {
			if s.byLane == nil {
				s.byLane = make(map[*Lane[K, T]]*Notice[K, T])
			}
			s.byLane[l] = n
		}
	}
	return n
}

// A burst counts the items of the last moment, to tell a flood from a trickle.
type burst struct {
	since    Time
	accepted int64 // the machine's count at that time
	flood    bool
}

// More than floodItems in a floodSpan are a flood.
const (
	floodItems = 64
	floodSpan  = time.Millisecond
)

// stampAdd dates the n items that l has just accepted.
func (m *Machine[K, T]) stampAdd(l *Lane[K, T], n int) {
	if m.cfg.Keyed || m.cfg.MaxWait > 0 {
		*l.stamps.Push() = stamp{n, m.now, m.accepted}
	}
	b := &m.burst
	spans := (m.now - b.since) / Time(floodSpan)
	b.flood = b.flood && spans == 0 || m.accepted-b.accepted >= floodItems*max(spans, 1)
	if spans > 0 {
		b.since, b.accepted = m.now, m.accepted
	}
}

// datesEachAdd reports whether each add must read the clock, so that an item
// which shedding brings to the front has its own deadline. In a flood that would
// double the cost of an add. Items then share the date of one just before them,
// which can make a batch early, and never late.
func (m *Machine[K, T]) datesEachAdd() bool {
	return m.cfg.Overflow == DropOldest && m.cfg.MaxWait > 0 && !m.burst.flood
}
