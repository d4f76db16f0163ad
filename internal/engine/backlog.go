package engine

import (
	"sort"

	"github.com/sheaf/sheaf/internal/container"
)

// A backlog holds one lane's waiting items, numbered in order of acceptance.
// They are stored in chunks of a batch each, so that as a rule the next batch is
// simply the front chunk, and starting it copies nothing.
type backlog[T any] struct {
	open      chunk[T] // the last chunk, which still takes items
	openBytes int
	load

	head   uint64 // the number of the front item
	closed container.Deque[chunk[T]]

	sized      bool
	sizes      sizes // if sized
	stamps     container.Deque[stamp]
	boundaries []boundary

	withdrawn int // items that are still in a chunk, but no longer in the load
	expected  int // how long the next batch is likely to get
}

type chunk[T any] struct {
	items []T
	since Time // when its first item was accepted
}

// A stamp dates a run of items. DropOldest needs that, since shedding can bring
// any item to the front.
type stamp struct {
	items int
	at    Time
	order int64 // of the first of them, among the items of all lanes
}

// A boundary is where a flush was called. No batch spans one.
type boundary struct {
	end uint64 // the number of the first item after it
	era era    // of the items before it
}

func (b *backlog[T]) tail() uint64 { return b.head + uint64(b.items+b.withdrawn) }

func (b *backlog[T]) front() *chunk[T] {
	if b.closed.Len() > 0 {
		return b.closed.Front()
	}
	return &b.open
}

// flushed reports whether a flush covers the front item.
func (b *backlog[T]) flushed() bool { return len(b.boundaries) > 0 }

// frontEra returns the era of the front item, which is current unless a flush covers it.
func (b *backlog[T]) frontEra(current era) era {
	if b.flushed() {
		return b.boundaries[0].era
	}
	return current
}

// coveredBy returns how many items a flush of the given era covers.
func (b *backlog[T]) coveredBy(flush era) int {
	n := sort.Search(len(b.boundaries), func(i int) bool { return b.boundaries[i].era > flush })
	if n == 0 {
		return 0
	}
	return int(b.boundaries[n-1].end - b.head)
}

func (b *backlog[T]) endsAtBoundary() bool {
	return b.flushed() && b.boundaries[len(b.boundaries)-1].end == b.tail()
}

func (b *backlog[T]) markBoundary(ending era) {
	if b.items > 0 && !b.endsAtBoundary() {
		b.boundaries = append(b.boundaries, boundary{b.tail(), ending})
		b.closeOpen()
	}
}

func (b *backlog[T]) closeOpen() {
	if len(b.open.items) > 0 {
		b.expected = len(b.open.items)
		*b.closed.Push() = b.open
		b.open, b.openBytes = chunk[T]{}, 0
	}
}

// push appends g, and counts it in shared too.
func (b *backlog[T]) push(g *Group[T], batch Limit, now Time, shared *load, s *storage[T]) {
	for from := 0; from < len(g.Items); {
		n, bytes := g.fitting(from, Limit{batch.Items - len(b.open.items), batch.Bytes - b.openBytes})
		if len(b.open.items) == 0 {
			b.open.since = now
			if n == 0 { // The limit has fallen below this item's size.
				n, bytes = 1, g.size(from)
			}
		} else if n == 0 {
			b.closeOpen()
			continue
		}
		b.open.items = append(s.grow(b.open.items, n, b.expected), g.Items[from:from+n]...)
		b.openBytes += bytes
		b.add(n, bytes)
		shared.add(n, bytes)
		from += n
	}
	if b.sized {
		for i := range g.Items {
			b.sizes.push(g.size(i))
		}
	}
}

// reach returns how many items the next batch could have, whatever their size.
func (b *backlog[T]) reach(batch Limit) int {
	if b.flushed() {
		return min(b.items, batch.Items, int(b.boundaries[0].end-b.head))
	}
	return min(b.items, batch.Items)
}

// frontChunkIsBatch reports whether the front chunk has just the items that fit
// into the next batch.
func (b *backlog[T]) frontChunkIsBatch(batch Limit) bool {
	n, reach := len(b.front().items), b.reach(batch)
	if b.withdrawn > 0 || n > reach {
		return false
	}
	if !b.sized {
		return n == reach
	}
	limit := uint64(batch.Bytes)
	return b.sizes.sum(n) <= limit && (n == reach || b.sizes.sum(n+1) > limit)
}

// takeFrontChunk removes the front chunk, and returns its items and their size.
func (b *backlog[T]) takeFrontChunk() (items []T, bytes int) {
	items = b.front().items
	if b.sized {
		bytes = int(b.sizes.sum(len(items)))
	}
	if b.closed.Len() == 0 {
		b.expected = len(items)
	}
	b.dropFrontChunk()
	b.remove(len(items), bytes)
	b.advance(len(items))
	return items, bytes
}

func (b *backlog[T]) dropFrontChunk() {
	if b.closed.Len() == 0 {
		b.open, b.openBytes = chunk[T]{}, 0
	} else {
		b.closed.DropFront()
	}
}

func (b *backlog[T]) frontSize() int {
	if b.sized {
		return int(b.sizes.sum(1))
	}
	return 0
}

// popFront removes the first item. Taking it out of the load is up to the caller.
func (b *backlog[T]) popFront() (item T, size int) {
	c, size := b.front(), b.frontSize()
	item, c.items[0] = c.items[0], item
	c.items = c.items[1:]
	if c == &b.open {
		b.openBytes -= size
	}
	if len(c.items) == 0 {
		b.dropFrontChunk()
	}
	b.advance(1)
	return item, size
}

// advance forgets all that was known of n items that have left the front.
func (b *backlog[T]) advance(n int) {
	b.head += uint64(n)
	if b.sized {
		b.sizes.dropFront(n)
	}
	switch {
	case !b.flushed() || b.boundaries[0].end != b.head:
	case len(b.boundaries) == 1:
		b.boundaries = b.boundaries[:0] // keeps its room for the next flush
	default:
		b.boundaries = b.boundaries[1:]
	}
	for b.stamps.Len() > 0 {
		s := b.stamps.Front()
		if n < s.items {
			s.items, s.order = s.items-n, s.order+int64(n)
			c := b.front()
			c.since = max(c.since, s.at)
			break
		}
		n -= s.items
		b.stamps.DropFront()
	}
}

// popBack undoes the push of the last item. It is not for a backlog with stamps.
func (b *backlog[T]) popBack(s *storage[T]) (item T, size int) {
	if len(b.open.items) == 0 {
		b.open = *b.closed.Back()
		b.closed.DropBack()
	}
	last := len(b.open.items) - 1
	item, b.open.items[last] = b.open.items[last], item
	b.open.items = b.open.items[:last]
	if b.sized {
		size = b.sizes.sumOfLast(1)
		b.sizes.dropBack()
		b.openBytes = b.sizes.sumOfLast(last)
	}
	b.remove(1, size)
	if last == 0 {
		s.recycle(b.open.items)
		b.open, b.openBytes = chunk[T]{}, 0
	}
	return item, size
}
