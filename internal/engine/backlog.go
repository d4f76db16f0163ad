package engine

import (
	"github.com/sheaf/sheaf/internal/container"
)

// A chunk is a batch that has not started yet.
type chunk[T any] struct {
	items []T
	since Time // when its first item was accepted
}

// A stamp is what DropOldest must know of each item, since shedding can bring
// any of them to the front.
type stamp struct {
	at    Time
	size  int
	order int64 // among the items of all lanes
}

// A backlog holds one lane's waiting items, already cut into batches, so that
// starting one copies nothing. Items are numbered in order of acceptance.
type backlog[T any] struct {
	open      chunk[T] // the last batch, which still takes items
	openBytes int
	load
	head       uint64 // the number of the front item
	closed     container.Deque[chunk[T]]
	weights    container.Deque[int]    // the sizes of the closed chunks, from the first that has any
	boundaries container.Deque[uint64] // where flushes were called; no batch spans one
	stamps     container.Deque[stamp]
	expected   int // how long the next batch is likely to get
}

func (b *backlog[T]) tail() uint64 { return b.head + uint64(b.items) }

func (b *backlog[T]) front() *chunk[T] {
	if b.closed.Len() > 0 {
		return b.closed.Front()
	}
	return &b.open
}

// flushed reports whether a flush covers the front item.
func (b *backlog[T]) flushed() bool { return b.boundaries.Len() > 0 }

func (b *backlog[T]) endsAtBoundary() bool { return b.flushed() && *b.boundaries.Back() == b.tail() }

func (b *backlog[T]) markBoundary() {
	if b.items > 0 && !b.endsAtBoundary() {
		*b.boundaries.Push() = b.tail()
		b.closeOpen()
	}
}

func (b *backlog[T]) closeOpen() {
	if len(b.open.items) > 0 {
		b.expected = len(b.open.items)
		*b.closed.Push() = b.open
		if b.openBytes > 0 || b.weights.Len() > 0 {
			*b.weights.Push() = b.openBytes
		}
		b.open, b.openBytes = chunk[T]{}, 0
	}
}

// fitting returns how many of g's items from the given index fit into the open
// batch, and their size.
func (b *backlog[T]) fitting(g *Group[T], from int, batch Limit) (n, bytes int) {
	n = min(len(g.Items)-from, batch.Items-len(b.open.items))
	if len(g.Sizes) == 0 {
		return n, 0
	}
	for i, size := range g.Sizes[from : from+n] {
		if size > batch.Bytes-b.openBytes-bytes {
			return i, bytes
		}
		bytes += size
	}
	return n, bytes
}

// push appends g, and counts it in shared too.
func (b *backlog[T]) push(g *Group[T], now Time, shared *load, s *storage[T]) {
	for from := 0; from < len(g.Items); {
		n, bytes := b.fitting(g, from, s.cfg.Batch)
		if n == 0 {
			b.closeOpen()
			continue
		}
		if len(b.open.items) == 0 {
			b.open.since = now
		}
		b.open.items = append(s.grow(b.open.items, n, b.expected), g.Items[from:from+n]...)
		b.openBytes += bytes
		b.add(n, bytes)
		shared.add(n, bytes)
		from += n
	}
}

// take removes the next batch, of which there must be one.
func (b *backlog[T]) take(batch Limit) (items []T, bytes int) {
	end := b.tail()
	if b.flushed() {
		end = *b.boundaries.Front()
	}
	c := b.front()
	items = c.items
	if weight := b.frontWeight(); weight != nil {
		bytes = *weight
	}
	if c == &b.open {
		b.expected = len(items)
	}
	b.dropFrontChunk()
	b.advance(len(items), bytes)

	// Shedding from the front leaves short chunks: top up from the next one.
	for b.stamps.Len() > 0 && b.head < end && len(items) < batch.Items && b.stamps.Front().size <= batch.Bytes-bytes {
		item, size := b.popFront()
		items, bytes = append(items, item), bytes+size
	}
	return items, bytes
}

// frontWeight returns the size of the front chunk. Nil stands for zero.
func (b *backlog[T]) frontWeight() *int {
	switch b.closed.Len() {
	case 0:
		return &b.openBytes
	case b.weights.Len():
		return b.weights.Front()
	}
	return nil
}

func (b *backlog[T]) dropFrontChunk() {
	switch b.closed.Len() {
	case 0:
		b.open, b.openBytes = chunk[T]{}, 0
		return
	case b.weights.Len():
		b.weights.DropFront()
	}
	b.closed.DropFront()
}

// advance accounts for items that have left the front.
func (b *backlog[T]) advance(n, bytes int) {
	b.remove(n, bytes)
	b.head += uint64(n)
	if b.stamps.Len() > 0 {
		b.stamps.Skip(n)
	}
	if b.flushed() && *b.boundaries.Front() == b.head {
		b.boundaries.DropFront()
	}
}

// popFront removes the first item, which must have a stamp.
func (b *backlog[T]) popFront() (item T, size int) {
	c, size := b.front(), b.stamps.Front().size
	item, c.items[0] = c.items[0], item
	c.items = c.items[1:]
	if size > 0 {
		*b.frontWeight() -= size
	}
	if len(c.items) == 0 {
		b.dropFrontChunk()
	}
	b.advance(1, size)
	if b.items > 0 {
		b.front().since = b.stamps.Front().at
	}
	return item, size
}

// popBack undoes the push of the last item, which has the given size.
func (b *backlog[T]) popBack(size int, s *storage[T]) (item T) {
	last := len(b.open.items) - 1
	item, b.open.items[last] = b.open.items[last], item
	b.open.items = b.open.items[:last]
	b.openBytes -= size
	b.remove(1, size)
	if last == 0 {
		s.recycle(b.open.items)
		b.open = chunk[T]{}
		if b.closed.Len() > 0 && !b.endsAtBoundary() {
			b.open = *b.closed.Back()
			b.closed.DropBack()
			if b.weights.Len() > 0 {
				b.openBytes = *b.weights.Back()
				b.weights.DropBack()
			}
		}
	}
	return item
}
