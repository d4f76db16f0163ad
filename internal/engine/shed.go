package engine

import "slices"

// AddShedding accepts g, starts what it can and sheds the excess. It returns
// how many items it shed and, under DropHook, a notice for each lane that lost
// some.
func (m *Machine[K, T]) AddShedding(l *Lane[K, T], g *Group[T], now Time) (shed int, notices []*Notice[K, T], err error) {
	m.begin(now)
	if err := m.refusal(l); err != nil {
		m.Refuse(len(g.Items))
		m.step(l)
		return 0, nil, err
	}
	m.accept(l, g)
	m.review(l)
	if !m.charged.full(m.cfg.Backlog) { // or each new key that fails would add to it
		m.dispatch()
	}
	s := shedding[K, T]{m: m}
	if m.cfg.Overflow == DropNewest {
		s.newest(l, g)
	} else {
		s.oldest(l)
	}
	m.dispatch()
	return s.count, s.notices, nil
}

// shedding collects what one add sheds.
type shedding[K comparable, T any] struct {
	m       *Machine[K, T]
	count   int
	notices []*Notice[K, T]
	byLane  map[*Lane[K, T]]*Notice[K, T] // for all but the first notice
}

func (s *shedding[K, T]) newest(l *Lane[K, T], g *Group[T]) {
	m := s.m
	for i := len(g.Items) - 1; i >= 0 && l.items > 0 && (l.over(m.cfg.Lane) || m.load.over(m.cfg.Backlog)); i-- {
		item := l.popBack(g.size(i), &m.storage)
		s.shed(l, l.tail(), item, g.size(i))
	}
	for _, n := range s.notices {
		slices.Reverse(n.Items)
	}
	m.review(l)
}

// oldest sheds from l while that is over its own limit, and then from whichever
// lane has the oldest item, so that a stuck key cannot crowd out the others.
func (s *shedding[K, T]) oldest(l *Lane[K, T]) {
	m := s.m
	from := func(l *Lane[K, T]) {
		item, size := l.popFront()
		s.shed(l, l.head-1, item, size)
		m.review(l)
	}
	for l.over(m.cfg.Lane) {
		from(l)
	}
	for l, _ := m.byAge.First(); l != nil && m.load.over(m.cfg.Backlog); l, _ = m.byAge.First() {
		from(l)
	}
}

func (s *shedding[K, T]) shed(l *Lane[K, T], number uint64, item T, size int) {
	m := s.m
	s.count++
	m.load.remove(1, size)
	m.storage.one[0] = item
	m.settle(&m.stats.Dropped, m.storage.one[:], ErrFull)
	clear(m.storage.one[:])
	if m.cfg.DropHook {
		n := s.noticeFor(l, number)
		n.Items = append(n.Items, item)
	}
}

func (s *shedding[K, T]) noticeFor(l *Lane[K, T], number uint64) *Notice[K, T] {
	if len(s.notices) > 0 && s.notices[0].lane == l {
		return s.notices[0]
	}
	n := s.byLane[l]
	if n == nil {
		n = s.m.post(l, number)
		if s.notices = append(s.notices, n); len(s.notices) > 1 {
			if s.byLane == nil {
				s.byLane = make(map[*Lane[K, T]]*Notice[K, T])
			}
			s.byLane[l] = n
		}
	}
	return n
}
