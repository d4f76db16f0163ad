package engine

// Callers is the machine's view of items whose callers wait for an answer. Its
// methods run inside the machine's own, and may call only Wake.
type Callers[T any] interface {
	// Started is told of items that have left the backlog for a flight.
	Started(items []T)

	// Settled is told how items ended, once for each. That counts as reporting a
	// loss, unless Unattended. It returns how many of their callers will call Returned.
	Settled(items []T, err error, inDoubt bool) (returning int)

	// Left reports whether the caller of item has stopped waiting for it.
	Left(item T) bool

	// Waits reports whether the caller of item is still in the call that added it.
	Waits(item T) bool
}

// callersHearAll reports whether telling Callers of a loss is enough.
func (m *Machine[K, T]) callersHearAll() bool { return m.cfg.Callers != nil && !m.cfg.Unattended }

// unawaited returns the items of p whose callers may never learn how they ended.
func (m *Machine[K, T]) unawaited(p *part[T]) (rest part[T]) {
	for i, item := range p.items {
		if !m.cfg.Callers.Waits(item) {
			rest.extend(p.slice(i, i+1))
		}
	}
	return rest
}

// Withdraw cancels a waiting item of the given size, for which Left has just
// become true. The caller answers it.
//
// Finding the item would take a search, so it stays in its chunk and only leaves
// the load. It is skipped when it reaches the front.
func (m *Machine[K, T]) Withdraw(size int, now Time) {
	m.begin(now)
	l := &m.only
	l.remove(1, size)
	m.load.remove(1, size)
	l.withdrawn++
	m.stats.Canceled++
	m.skipWithdrawn(l)

	// Behind a caller who stays, they would pile up for as long as a stall lasts.
	const tolerated = 64
	if l.withdrawn > l.items+tolerated {
		m.compact(l)
	}
	m.step(l)
}

// skipWithdrawn keeps the rule that the front item is never a withdrawn one.
func (m *Machine[K, T]) skipWithdrawn(l *Lane[K, T]) {
	for l.withdrawn > 0 && m.cfg.Callers.Left(l.front().items[0]) {
		l.popFront()
		l.withdrawn--
	}
}

// compact rebuilds l's backlog without the withdrawn items, and so renumbers the rest.
func (m *Machine[K, T]) compact(l *Lane[K, T]) {
	old, hurried := l.backlog, l.hurried
	l.backlog = backlog[T]{head: old.head, sized: old.sized, expected: old.expected}
	var alreadyShared load
	for range old.items + old.withdrawn {
		since, era, stamped := old.front().since, old.frontEra(m.era), old.stamps.Len() > 0
		item, size := old.popFront()
		if !m.cfg.Callers.Left(item) {
			l.push(&Group[T]{[]T{item}, []int{size}}, m.cfg.Batch, since, &alreadyShared, &m.storage)
			if stamped {
				*l.stamps.Push() = stamp{items: 1, at: since}
			}
		}
		if old.frontEra(m.era) != era {
			l.markBoundary(era)
		}
		if old.head == hurried {
			l.hurried = l.tail()
		}
	}
}

// Deserted is called when Left has become true for an item that is under way.
func (m *Machine[K, T]) Deserted(now Time) {
	m.begin(now)
	for f := range m.only.flights.All() {
		m.interruptIfDeserted(f)
	}
}

// interruptIfDeserted cancels an attempt that has no timeout, is overdue, and
// would answer nobody. It holds a slot that new callers need.
func (m *Machine[K, T]) interruptIfDeserted(f *Flight[K, T]) {
	if m.cfg.Callers == nil || f.phase != running || !f.overdue {
		return
	}
	// Callers never come back, so each is looked at only once.
	for f.deserters < len(f.Items) && m.cfg.Callers.Left(f.Items[f.deserters]) {
		f.deserters++
	}
	if f.deserters == len(f.Items) {
		m.interrupt(f)
	}
}

// AwaitsCallers reports whether callers whose adds are Due must call Returned. They
// need not where their add may have to run OnDrop first, which can take any time.
func (m *Machine[K, T]) AwaitsCallers() bool { return m.cfg.Overflow == Block || !m.cfg.DropHook }

// Returned is called by a caller whose add was Due, once it has woken to its answer.
//
// Such callers tend to come straight back with their next items. If the first
// one back could start a batch, it would have that to itself, and the others
// would wait a whole attempt behind it. So no batch starts merely for being due
// while any of them has yet to wake.
//
// A lane's count of them rises as their items are settled, and falls only here. No
// user code may run in between, since every due batch of the lane would wait for it.
func (m *Machine[K, T]) Returned(clock func() Time) { m.returned(&m.only, clock) }

func (m *Machine[K, T]) returned(l *Lane[K, T], clock func() Time) {
	l.returning--
	if l.returning == 0 && (l.items > 0 || m.cfg.Keyed) {
		m.begin(clock())
		m.step(l)
	}
}
