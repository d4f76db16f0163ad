package engine

// This is the fast path. Most adds only lengthen a lane's open chunk and call
// for no decision. Each step therefore ends by working out how far that chunk
// may grow, and adds within that allowance go straight into it.

// AppendPlain accepts an item if the allowance permits. Otherwise it changes
// nothing, and the caller goes on with Admit. It is only for a machine that is
// neither Keyed nor Sized, and is small enough to be inlined.
func (m *Machine[K, T]) AppendPlain(item T) bool {
	n := len(m.only.open.items)
	if n >= m.only.allowance.Items || n >= cap(m.only.open.items) {
		return false
	}
	m.only.open.items = m.only.open.items[:n+1]
	m.only.open.items[n] = item
	return true
}

// Append is AppendPlain for any machine.
func (m *Machine[K, T]) Append(key K, item T, size int) bool {
	l := &m.only
	if m.cfg.Keyed {
		if l = m.lanes.byKey[key]; l == nil || m.room.Items <= 1 || size >= m.room.Bytes {
			return false
		}
	}
	n := len(l.open.items)
	if n >= l.allowance.Items || size >= l.allowance.Bytes-l.openBytes {
		return false
	}
	if n == cap(l.open.items) {
		l.open.items = m.storage.grow(l.open.items, 1, 0)
	}
	l.open.items = l.open.items[:n+1]
	l.open.items[n] = item
	if l.sized {
		l.openBytes += size
		l.sizes.push(size)
	}
	if m.cfg.Keyed { // The lanes share their room, so counting cannot wait.
		if l.stamps.Len() > 0 {
			*l.stamps.Push() = stamp{1, m.now, m.accepted}
		}
		m.room.Items--
		m.room.Bytes -= size
		l.add(1, size)
		m.load.add(1, size)
		m.accepted++
	}
	return true
}

// appendGroup is Append for a group. One that is due needs no decision either,
// as long as its lane could not start a batch.
func (m *Machine[K, T]) appendGroup(g *Group[T], extent Limit, how Manner[K, T]) bool {
	l := &m.only
	room := Limit{min(l.allowance.Items, cap(l.open.items)) - len(l.open.items), l.allowance.Bytes - l.openBytes}
	if m.cfg.Keyed || extent.Items > room.Items || extent.Bytes >= room.Bytes || how.Delivery != nil || how.Due && m.couldStartDue(l) {
		return false
	}
	l.open.items = append(l.open.items, g.Items...)
	if l.sized {
		l.openBytes += extent.Bytes
		for i := range g.Items {
			l.sizes.push(g.size(i))
		}
	}
	if how.Due {
		m.countAppended()
		l.hurried = l.tail()
	}
	return true
}

// Filling returns the length of the open chunk of a machine that is not Keyed,
// and how long that chunk is likely to get.
func (m *Machine[K, T]) Filling() (filled, expected int) {
	return len(m.only.open.items), m.only.expected
}

// countAppended brings into the accounts what the fast path has added.
func (m *Machine[K, T]) countAppended() {
	l := &m.only
	n := len(l.open.items) - m.counted.Items
	if n <= 0 {
		return
	}
	bytes := l.openBytes - m.counted.Bytes
	l.add(n, bytes)
	m.load.add(n, bytes)
	m.accepted += int64(n)
	m.counted = Limit{len(l.open.items), l.openBytes}
	if l.stamps.Len() > 0 {
		l.stamps.Back().items += n
	}
}

// allow sets l's allowance, as far as the lane's own state goes.
func (m *Machine[K, T]) allow(l *Lane[K, T], couldStart bool) {
	if len(l.open.items) == 0 || l.blocked.Len() > 0 || l.halted != nil || l.health == failing {
		l.allowance = Limit{}
		return
	}
	l.allowance = m.cfg.Batch
	if couldStart { // The item that fills a batch starts it.
		l.restrict(l.room(m.cfg.Batch))
	}
	if m.cfg.Keyed {
		l.restrict(l.room(m.cfg.Lane))
	}
}

// restrict leaves the add that would use up room to Admit.
func (l *Lane[K, T]) restrict(room Limit) {
	n, bytes := len(l.open.items), l.openBytes
	l.allowance.Items = n + min(l.allowance.Items-n, max(room.Items, 0)-1)
	l.allowance.Bytes = bytes + min(l.allowance.Bytes-bytes, room.Bytes)
}

// shareRoom ends every call, by bounding the allowances with the shared limit.
func (m *Machine[K, T]) shareRoom() {
	m.room = m.load.room(m.sharedLimit())
	if m.closing != nil || m.starved[healthy].Len() > 0 || m.datesEachAdd() {
		m.room = Limit{}
	}
	if l := &m.only; !m.cfg.Keyed {
		l.restrict(m.room)
		m.counted = Limit{len(l.open.items), l.openBytes}
	}
}
