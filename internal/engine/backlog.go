package engine

import (
	"unsafe"

	"github.com/sheaf/sheaf/internal/container"
)

// A chunk is a batch that has not started yet.
type chunk[T any] struct {
	items []T
	bytes int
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
	open chunk[T] // the last batch, which still takes items
	load
	head       uint64 // the number of the front item
	closed     container.Deque[chunk[T]]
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
		b.open = chunk[T]{}
	}
}

// fitting returns how many of g's items from the given index fit into c, and
// their size.
func fitting[T any](c *chunk[T], g *Group[T], from int, batch Limit) (n, bytes int) {
	n = min(len(g.Items)-from, batch.Items-len(c.items))
	if len(g.Sizes) == 0 {
		return n, 0
	}
	for i, size := range g.Sizes[from : from+n] {
		if size > batch.Bytes-c.bytes-bytes {
			return i, bytes
		}
		bytes += size
	}
	return n, bytes
}

// push appends g, and counts it in shared too.
func (b *backlog[T]) push(g *Group[T], now Time, shared *load, s *storage[T]) {
	for from := 0; from < len(g.Items); {
		n, bytes := fitting(&b.open, g, from, s.cfg.Batch)
		if n == 0 {
			b.closeOpen()
			continue
		}
		if len(b.open.items) == 0 {
			b.open.since = now
		}
		b.open.items = append(s.grow(b.open.items, n, b.expected), g.Items[from:from+n]...)
		b.open.bytes += bytes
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
	items, bytes = c.items, c.bytes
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

func (b *backlog[T]) dropFrontChunk() {
	if b.closed.Len() > 0 {
		b.closed.DropFront()
	} else {
		b.open = chunk[T]{}
	}
}

// advance accounts for items that have left the front.
func (b *backlog[T]) advance(n, bytes int) {
	b.remove(n, bytes)
	b.head += uint64(n)
	for range min(n, b.stamps.Len()) {
		b.stamps.DropFront()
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
	c.bytes -= size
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
	b.open.bytes -= size
	b.remove(1, size)
	if last == 0 {
		s.recycle(b.open.items)
		b.open = chunk[T]{}
		if b.closed.Len() > 0 && !b.endsAtBoundary() {
			b.open = *b.closed.Back()
			b.closed.DropBack()
		}
	}
	return item
}

// maxGuess bounds the bytes allocated for items that have not come yet.
const maxGuess = 1 << 20

// storage provides the slices of all lanes.
type storage[T any] struct {
	cfg    *Config[T]
	spares container.Stock[[]T]
	one    [1]T // lends a lone item the form of a slice
}

// grow makes room for n more items. Batches tend to be as long as the last
// one, so in a steady flow each takes one allocation and no copying.
func (s *storage[T]) grow(items []T, n, expected int) []T {
	if items == nil {
		items = s.spares.Get()
	}
	need := len(items) + n
	if need <= cap(items) {
		return items
	}
	var item T
	guess := min(expected, maxGuess/max(int(unsafe.Sizeof(item)), 1))
	size := min(max(need, guess, 2*len(items), min(4*len(items), 256)), s.cfg.Batch.Items)
	return append(make([]T, 0, size), items...)
}

// recycle takes back a slice that nobody else holds.
func (s *storage[T]) recycle(items []T) {
	clear(items)
	s.spares.Put(items[:0], s.cfg.Spares)
}
