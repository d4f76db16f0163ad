package engine

// cut removes the next batch from l, which must have an item. The batch is as
// long as limit allows now, whatever the limit was when its items came.
func (m *Machine[K, T]) cut(l *Lane[K, T], limit Limit) (p part[T], bytes int) {
	p = part[T]{first: l.head, era: l.frontEra(m.era)}
	n, bytes := l.measure(limit)
	if l.withdrawn == 0 && n == len(l.front().items) {
		p.items = l.takeFrontChunk(bytes)
		m.load.remove(n, bytes)
		return p, bytes
	}

	end := l.tail()
	if l.flushed() {
		end = l.boundaries[0].end
	}
	p.items, bytes = m.storage.grow(nil, n, 0), 0
	for l.head < end && len(p.items) < limit.Items && (len(p.items) == 0 || l.frontSize() <= limit.Bytes-bytes) {
		item, size := m.takeFront(l)
		p.items, bytes = append(p.items, item), bytes+size
	}
	return p, bytes
}

// takeFront removes l's first item.
func (m *Machine[K, T]) takeFront(l *Lane[K, T]) (item T, size int) {
	item, size = l.popFront()
	l.remove(1, size)
	m.load.remove(1, size)
	if l.withdrawn > 0 {
		m.skipWithdrawn(l)
	}
	return item, size
}
