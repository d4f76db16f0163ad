package container

import (
	"math"
	"slices"
)

// An Entry is a field of an E that lets it be in one PriorityQueue at a time.
type Entry[E any] struct {
	owner *E // nil while in no queue
	rank  int64
	index int // in the heap, from 1; 0 while in the sorted list
	link  Link[Entry[E]]
}

// Queued reports whether the element is in a queue.
func (e *Entry[E]) Queued() bool { return e.owner != nil }

// A PriorityQueue yields its elements by rising rank. Deadlines mostly arrive in
// order, and those take constant time; only the others go through a heap.
type PriorityQueue[E any] struct {
	sorted List[Entry[E]]
	heap   []*Entry[E]
}

// First returns the element of lowest rank and that rank, or nil.
func (q *PriorityQueue[E]) First() (*E, int64) {
	first := q.sorted.Front()
	if len(q.heap) > 0 && (first == nil || q.heap[0].rank < first.rank) {
		first = q.heap[0]
	}
	if first == nil {
		return nil, 0
	}
	return first.owner, first.rank
}

// LowestRank returns the rank of the first element, or math.MaxInt64.
func (q *PriorityQueue[E]) LowestRank() int64 {
	lowest := int64(math.MaxInt64)
	if first := q.sorted.first; first != nil {
		lowest = first.owner.rank
	}
	if len(q.heap) > 0 {
		lowest = min(lowest, q.heap[0].rank)
	}
	return lowest
}

// Set puts e in at the given rank, or removes it.
func (q *PriorityQueue[E]) Set(e *E, entry *Entry[E], rank int64, member bool) {
	if member {
		q.Put(e, entry, rank)
	} else {
		q.Remove(entry)
	}
}

// Put adds e, or moves it to a new rank.
func (q *PriorityQueue[E]) Put(e *E, entry *Entry[E], rank int64) {
	if entry.owner != nil && entry.rank == rank {
		return
	}
	q.Remove(entry)
	entry.owner, entry.rank = e, rank
	if last := q.sorted.last; last == nil || last.owner.rank <= rank {
		q.sorted.Push(entry, &entry.link)
		return
	}
	q.heap = append(q.heap, entry)
	q.place(entry, len(q.heap))
}

// Remove takes the entry's element out, if it is in the queue.
func (q *PriorityQueue[E]) Remove(entry *Entry[E]) {
	if entry.owner != nil {
		q.remove(entry)
	}
}

func (q *PriorityQueue[E]) remove(entry *Entry[E]) {
	q.sorted.Remove(&entry.link)
	if entry.index > 0 {
		n := len(q.heap) - 1
		last := q.heap[n]
		q.heap[n], q.heap = nil, q.heap[:n]
		if last != entry {
			q.place(last, entry.index)
		}
		if cap(q.heap) > 64 && n < cap(q.heap)/4 {
			q.heap = slices.Clone(q.heap)
		}
	}
	entry.owner, entry.index = nil, 0
}

// place moves the hole at index i to where entry belongs, and fills it.
func (q *PriorityQueue[E]) place(entry *Entry[E], i int) {
	at := func(i int) *Entry[E] { return q.heap[i-1] }
	fill := func(e *Entry[E]) { q.heap[i-1], e.index = e, i }
	for ; i > 1 && at(i/2).rank > entry.rank; i /= 2 {
		fill(at(i / 2))
	}
	for child := 2 * i; child <= len(q.heap); i, child = child, 2*child {
		if child < len(q.heap) && at(child+1).rank < at(child).rank {
			child++
		}
		if at(child).rank >= entry.rank {
			break
		}
		fill(at(child))
	}
	fill(entry)
}
