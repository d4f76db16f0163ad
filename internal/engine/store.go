package engine

// A machine with a Store keeps no items. It has a shelf of labels in place of each
// backlog, and its flights carry references, which the shell loads for each attempt.
// Scheduling, retries and flushes are as for any other machine. Three things differ:
//
//   - An add has two steps. Admit only reserves its room, and Commit accepts it once
//     it is stored.
//   - An item uses room from then until it is settled, and not just while it waits.
//   - A halt refuses no add, and Close gives nothing up, since the store keeps it all.

// A Store holds the items of a machine, which has only references to them. Its
// methods run inside the machine's own.
type Store[K comparable, T any] interface {
	// Label returns an item's number in the store, and the room that it takes there.
	Label(item T) (number uint64, bytes int)

	// Item is the reverse of Label.
	Item(number uint64, bytes int) T

	// Remove is told of items that are delivered, or given up without DropHook.
	Remove(key K, items []T)
}

// A Run is stored items of one key, in order.
type Run[K comparable, T any] struct {
	Key   K
	Items []T

	// Framing is how much of each item's room does not count toward a batch.
	Framing int
}

// storing is the machine's state for its Store.
type storing struct {
	held      load // reserved, waiting or under way
	holders   int  // lanes with a share of that
	reserved  int  // items between Admit and Commit
	sealed    bool
	afterSeal *Signal // raised once none are reserved
	left      int     // in the store, by Abort
}

// stock is a lane's share of the same.
type stock struct {
	shelf
	held    load
	framing int
	repeats []repeat // in order
}

// sizeOf returns how much an item that takes so much room counts toward a batch.
func (s *stock) sizeOf(room int) int { return max(room-s.framing, 0) }

// A repeat is waiting items that must go as one batch, since they did before.
type repeat struct{ first, end uint64 }

// usage returns what counts against l's own limit.
func (l *Lane[K, T]) usage() *load {
	if l.stock != nil {
		return &l.stock.held
	}
	return &l.load
}

// usage returns what counts against the shared limit.
func (m *Machine[K, T]) usage() *load {
	if m.cfg.Store != nil {
		return &m.held
	}
	return &m.load
}

// crowdedOut reports whether l would be one lane too many. A limit on bytes in
// the store does not bound the memory that lanes take.
func (m *Machine[K, T]) crowdedOut(l *Lane[K, T]) bool {
	return l.stock != nil && l.stock.held.items == 0 && m.holders >= m.cfg.MaxLanes
}

func (m *Machine[K, T]) hold(l *Lane[K, T], extent Limit) {
	if l.stock.held.items == 0 && extent.Items > 0 {
		m.holders++
	}
	l.stock.held.add(extent.Items, extent.Bytes)
	m.held.add(extent.Items, extent.Bytes)
}

func (m *Machine[K, T]) reserve(l *Lane[K, T], extent Limit) {
	m.hold(l, extent)
	m.reserved += extent.Items
}

// reserveQuietly admits an add that fits if that calls for no further step, and
// reports whether it did. Commit reviews the lane soon enough.
func (m *Machine[K, T]) reserveQuietly(l *Lane[K, T], extent Limit) bool {
	if l.stock == nil || extent.Items == 0 || l.health == failing || l.blocked.Len() > 0 {
		return false
	}
	m.reserve(l, extent)
	return true
}

// release frees the room of items, of which there is at least one.
func (m *Machine[K, T]) release(l *Lane[K, T], items []T) {
	total := 0
	for _, item := range items {
		_, bytes := m.cfg.Store.Label(item)
		total += bytes
	}
	l.stock.held.remove(len(items), total)
	m.held.remove(len(items), total)
	if l.stock.held.items == 0 {
		m.holders--
	}
}

// Commit ends adds that Admit has let in. It accepts them if they are stored, and
// otherwise refuses them.
func (m *Machine[K, T]) Commit(adds []Run[K, T], stored bool, now Time) {
	m.begin(now)
	for i := range adds {
		add := &adds[i]
		l := m.laneOf(add.Key)
		m.reserved -= len(add.Items)
		if stored {
			m.shelve(l, add, m.now)
		} else {
			m.Refuse(len(add.Items))
			m.release(l, add.Items)
		}
		// More items change nothing for a healthy lane that only waits for a slot.
		if stored && l.health == healthy && (l.inReady.Linked() || l.running >= m.laneSlots) {
			m.touched.Push(l, &l.inTouched)
		} else {
			m.review(l)
		}
	}
	m.dispatch()
	m.wakeAfterSeal()
}

// Restore accepts, past the limits, items that the store has held since before the
// machine was made. With sent, they were under way as one batch, and so go again as
// one, at once. Nothing starts until Restored.
func (m *Machine[K, T]) Restore(run *Run[K, T], since Time, sent bool) {
	l := m.laneOf(run.Key)
	first := l.tail()
	m.hold(l, Limit{len(run.Items), m.shelve(l, run, since)})
	if sent {
		l.stock.repeats = append(l.stock.repeats, repeat{first, l.tail()})
		l.hurried = l.tail()
	}
}

// Restored follows the last call of Restore.
func (m *Machine[K, T]) Restored(now Time) {
	m.begin(now)
	m.each(nil, func(*Lane[K, T]) {})
}

// shelve makes a run the end of l's backlog, and returns the room that it takes.
func (m *Machine[K, T]) shelve(l *Lane[K, T], run *Run[K, T], since Time) (room int) {
	s, n, size := l.stock, len(run.Items), 0
	if s.len == 0 { // An item must leave the load with the size that it came in with.
		s.framing = run.Framing
	}
	for _, item := range run.Items {
		number, bytes := m.cfg.Store.Label(item)
		s.push(label{number, bytes, since})
		room, size = room+bytes, size+s.sizeOf(bytes)
	}
	l.open.since = s.front.since
	l.add(n, size)
	m.load.add(n, size)
	m.accepted += int64(n)
	return room
}

// cutFromShelf is cut for a lane with a stock.
func (m *Machine[K, T]) cutFromShelf(l *Lane[K, T], limit Limit, p *part[T]) (bytes int) {
	s, n := l.stock, l.reach(limit)
	if len(s.repeats) > 0 {
		if r := s.repeats[0]; r.first > l.head {
			n = min(n, int(r.first-l.head))
		} else {
			n, limit.Bytes, p.inDoubt = int(r.end-r.first), Unlimited, true
			s.repeats = s.repeats[1:]
		}
	}
	const mostAhead = 1 << 12 // The limit on bytes may end the batch much sooner.
	p.items = make([]T, 0, min(n, mostAhead))
	for len(p.items) < n && (len(p.items) == 0 || s.sizeOf(s.front.bytes) <= limit.Bytes-bytes) {
		p.items = append(p.items, m.cfg.Store.Item(s.front.number, s.front.bytes))
		bytes += s.sizeOf(s.front.bytes)
		s.dropFront()
	}
	l.open.since = s.front.since
	l.remove(len(p.items), bytes)
	m.load.remove(len(p.items), bytes)
	l.advance(len(p.items))
	return bytes
}

// waitingInDoubt returns how far into l's backlog items may have landed already.
func (l *Lane[K, T]) waitingInDoubt() int {
	if l.stock == nil || len(l.stock.repeats) == 0 {
		return 0
	}
	return int(l.stock.repeats[len(l.stock.repeats)-1].end - l.head)
}

// Seal refuses adds from now on, and has s woken once those that were admitted
// have come to Commit. It goes before Close, which must cover them.
func (m *Machine[K, T]) Seal(s *Signal, now Time) {
	m.begin(now)
	m.sealed, m.afterSeal = true, s
	m.each(nil, m.refuseBlocked)
	m.wakeAfterSeal()
}

func (m *Machine[K, T]) wakeAfterSeal() {
	if m.reserved == 0 {
		m.Wake(m.afterSeal)
		m.afterSeal = nil
	}
}

// leaveInStore is how Abort empties a lane with a stock. The items still count as queued.
func (m *Machine[K, T]) leaveInStore(l *Lane[K, T]) {
	for f := range l.flights.All() {
		for _, p := range m.recall(f) {
			m.left += len(p.items)
		}
	}
	m.left += l.items
	m.load.replace(l.load, load{})
	l.backlog, l.stock = backlog[T]{}, new(stock)
}
