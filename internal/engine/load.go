package engine

import "math/bits"

// A load is a number of items and their total size. Sizes come from the user,
// so the total has 128 bits.
type load struct {
	items               int
	bytesLow, bytesHigh uint64
}

func (l *load) add(items, bytes int) {
	var carry uint64
	l.items += items
	l.bytesLow, carry = bits.Add64(l.bytesLow, uint64(bytes), 0)
	l.bytesHigh += carry
}

func (l *load) remove(items, bytes int) {
	var borrow uint64
	l.items -= items
	l.bytesLow, borrow = bits.Sub64(l.bytesLow, uint64(bytes), 0)
	l.bytesHigh -= borrow
}

// replace takes one share out of l and puts another in.
func (l *load) replace(old, current load) {
	l.items += current.items - old.items
	var borrow, carry uint64
	l.bytesLow, borrow = bits.Sub64(l.bytesLow, old.bytesLow, 0)
	l.bytesLow, carry = bits.Add64(l.bytesLow, current.bytesLow, 0)
	l.bytesHigh += current.bytesHigh - old.bytesHigh + carry - borrow
}

// bytes returns the total size, which stops at Unlimited.
func (l *load) bytes() int {
	if l.bytesHigh > 0 {
		return Unlimited
	}
	return int(min(l.bytesLow, Unlimited))
}

// room returns what is left of limit, which is negative past it.
func (l *load) room(limit Limit) Limit {
	switch {
	case limit.Bytes == Unlimited:
	case l.bytesHigh > 0 || l.bytesLow > uint64(limit.Bytes):
		limit.Bytes = -1
	default:
		limit.Bytes -= int(l.bytesLow)
	}
	limit.Items -= l.items
	return limit
}

// full reports whether limit has been reached.
func (l *load) full(limit Limit) bool {
	room := l.room(limit)
	return room.Items <= 0 || room.Bytes <= 0
}

// over reports whether limit has been passed. A lone item is never too much.
func (l *load) over(limit Limit) bool {
	room := l.room(limit)
	return l.items > 1 && (room.Items < 0 || room.Bytes < 0)
}

func (l *load) fits(group, limit Limit) bool {
	room := l.room(limit)
	return group.Items <= room.Items && group.Bytes <= room.Bytes
}

// admits reports whether a group need wait no longer. One that is larger than
// the whole limit never fits, so an empty load admits anything.
func (l *load) admits(group, limit Limit) bool { return l.items == 0 || l.fits(group, limit) }

// A Group is the items of one add.
type Group[T any] struct {
	Items []T
	Sizes []int // one for each item, or none
}

func (g *Group[T]) size(i int) int {
	if len(g.Sizes) == 0 {
		return 0
	}
	return g.Sizes[i]
}

// extent returns the group's count and size. The size stops at Unlimited.
func (g *Group[T]) extent() Limit {
	extent := Limit{Items: len(g.Items)}
	for _, size := range g.Sizes {
		extent.Bytes += min(size, Unlimited-extent.Bytes)
	}
	return extent
}

// fitting returns how many of the items from the given index on fit into room,
// and their size.
func (g *Group[T]) fitting(from int, room Limit) (n, bytes int) {
	n = max(min(len(g.Items)-from, room.Items), 0)
	if len(g.Sizes) == 0 {
		return n, 0
	}
	for i, size := range g.Sizes[from : from+n] {
		if size > room.Bytes-bytes {
			return i, bytes
		}
		bytes += size
	}
	return n, bytes
}
