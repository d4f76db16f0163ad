package engine

// Most adds only lengthen a lane's open batch and call for no decision. Each
// step therefore ends by working out how far that batch may grow, and adds
// within that allowance go straight into it, to be counted later.

// AppendUnsized accepts an item of size zero if the allowance permits.
// Otherwise it changes nothing, and the caller goes on with Add. It is not for
// a Keyed or Stamped machine.
func (l *Lane[K, T]) AppendUnsized(item T) bool {
	n := len(l.open.items)
	if n >= l.allowance.Items || n >= cap(l.open.items) {
		return false
	}
	l.open.items = l.open.items[:n+1]
	l.open.items[n] = item
	return true
}

// AppendGroup is Append for a group. It is not for a Keyed machine.
func (l *Lane[K, T]) AppendGroup(g *Group[T]) bool {
	extent := g.extent()
	if l.stamps.Len() > 0 || extent.Items > min(l.allowance.Items, cap(l.open.items))-len(l.open.items) || extent.Bytes >= l.allowance.Bytes-l.openBytes {
		return false
	}
	l.open.items = append(l.open.items, g.Items...)
	l.openBytes += extent.Bytes
	return true
}

// Stamped reports whether the machine needs the time of each item.
func (m *Machine[K, T]) Stamped() bool { return m.cfg.Overflow == DropOldest }

// Append is AppendUnsized for any item and machine. Only a Stamped one looks
// at now.
func (m *Machine[K, T]) Append(key K, item T, size int, now Time) bool {
	l := &m.Only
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
	l.openBytes += size
	if m.Stamped() {
		*l.stamps.Push() = stamp{max(now, m.now), size, m.accepted}
	}
	if m.cfg.Keyed { // the lanes share their room, so this cannot wait
		m.room.Items--
		m.room.Bytes -= size
		l.add(1, size)
		m.load.add(1, size)
		m.accepted++
	}
	return true
}

// begin starts every call. It counts what was appended since the last one, and
// keeps time from going back when callers read the clock out of turn.
func (m *Machine[K, T]) begin(now Time) {
	m.now = max(m.now, now)
	if l := &m.Only; len(l.open.items) > m.counted.Items {
		n, bytes := len(l.open.items)-m.counted.Items, l.openBytes-m.counted.Bytes
		l.add(n, bytes)
		m.load.add(n, bytes)
		m.accepted += int64(n)
		m.counted = Limit{len(l.open.items), l.openBytes}
	}
}

// allow sets l's allowance, as far as the lane's own state goes.
func (m *Machine[K, T]) allow(l *Lane[K, T], lingering bool) {
	if len(l.open.items) == 0 || l.blocked.Len() > 0 || l.halted != nil {
		l.allowance = Limit{}
		return
	}
	l.allowance = m.cfg.Batch
	if lingering { // the item that fills a batch starts it
		l.restrict(l.room(m.cfg.Batch))
	}
	if m.cfg.Keyed {
		l.restrict(l.room(m.cfg.Lane))
	}
}

// restrict leaves the add that would use up room to the machine.
func (l *Lane[K, T]) restrict(room Limit) {
	n, bytes := len(l.open.items), l.openBytes
	l.allowance.Items = n + min(l.allowance.Items-n, max(room.Items, 0)-1)
	l.allowance.Bytes = bytes + min(l.allowance.Bytes-bytes, room.Bytes)
}

// shareRoom ends every call, by bounding the allowances with the shared limit.
func (m *Machine[K, T]) shareRoom() {
	m.room = m.load.room(m.cfg.Backlog)
	if m.closed || m.starved.Len() > 0 {
		m.room = Limit{}
	}
	if l := &m.Only; !m.cfg.Keyed {
		l.restrict(m.room)
		m.counted = Limit{len(l.open.items), l.openBytes}
	}
}
