package container

import "slices"

// An Entry is a field of an E that lets it be in one Agenda at a time.
type Entry[E any] struct {
	owner *E // nil while in no agenda
	rank  int64
	index int // in the heap, from 1; 0 while in the sorted list
	link  Link[Entry[E]]
}

// An Agenda yields its elements by rising rank. Deadlines mostly arrive in
// order, and those take constant time; only the others go through a heap.
type Agenda[E any] struct {
	sorted List[Entry[E]]
	heap   []*Entry[E]
}

// First returns the element of lowest rank and that rank, or nil.
func (a *Agenda[E]) First() (*E, int64) {
	first := a.sorted.Front()
	if len(a.heap) > 0 && (first == nil || a.heap[0].rank < first.rank) {
		first = a.heap[0]
	}
	if first == nil {
		return nil, 0
	}
	return first.owner, first.rank
}

// Put adds e, or moves it to a new rank.
func (a *Agenda[E]) Put(e *E, entry *Entry[E], rank int64) {
	if entry.owner != nil && entry.rank == rank {
		return
	}
	a.Remove(entry)
	entry.owner, entry.rank = e, rank
	if last := a.sorted.last; last == nil || last.owner.rank <= rank {
		a.sorted.Push(entry, &entry.link)
		return
	}
	a.heap = append(a.heap, entry)
	a.place(entry, len(a.heap))
}

// Remove takes the entry's element out, if it is in the agenda.
func (a *Agenda[E]) Remove(entry *Entry[E]) {
	if entry.owner != nil {
		a.remove(entry)
	}
}

func (a *Agenda[E]) remove(entry *Entry[E]) {
	a.sorted.Remove(&entry.link)
	if entry.index > 0 {
		n := len(a.heap) - 1
		last := a.heap[n]
		a.heap[n], a.heap = nil, a.heap[:n]
		if last != entry {
			a.place(last, entry.index)
		}
		if cap(a.heap) > 64 && n < cap(a.heap)/4 {
			a.heap = slices.Clone(a.heap)
		}
	}
	entry.owner, entry.index = nil, 0
}

// place moves the hole at index i to where entry belongs, and fills it.
func (a *Agenda[E]) place(entry *Entry[E], i int) {
	at := func(i int) *Entry[E] { return a.heap[i-1] }
	fill := func(e *Entry[E]) { a.heap[i-1], e.index = e, i }
	for ; i > 1 && at(i/2).rank > entry.rank; i /= 2 {
		fill(at(i / 2))
	}
	for child := 2 * i; child <= len(a.heap); i, child = child, 2*child {
		if child < len(a.heap) && at(child+1).rank < at(child).rank {
			child++
		}
		if at(child).rank >= entry.rank {
			break
		}
		fill(at(child))
	}
	fill(entry)
}
