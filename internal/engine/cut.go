package engine

// cut removes the next batch from l, which must have an item, into p and returns
// its size. The batch is as long as limit allows now, whatever the limit was when
// its items came.
func (m *Machine[K, T]) cut(l *Lane[K, T], limit Limit, p *part[T]) (bytes int) {
	p.first, p.era = l.head, l.frontEra(m.era)
	if l.stock != nil {
		return m.cutFromShelf(l, limit, p)
	}
	if l.frontChunkIsBatch(limit) {
		p.items, bytes = l.takeFrontChunk()
		m.load.remove(len(p.items), bytes)
		return bytes
	}

	end := l.tail()
	if l.flushed() {
		end = l.boundaries[0].end
	}
	p.items = m.storage.grow(nil, min(l.reach(limit), 2*len(l.front().items)), l.expected)
	for l.head < end && len(p.items) < limit.Items && (len(p.items) == 0 || l.frontSize() <= limit.Bytes-bytes) {
		item, size := m.takeFront(l)
		p.items, bytes = append(p.items, item), bytes+size
	}
	return bytes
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
