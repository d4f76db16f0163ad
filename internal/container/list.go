// Package container has the collections that the engine is built from. Their
// zero values are empty, none is safe for concurrent use, and each gives its
// memory back as it drains.
package container

import "iter"

// A Link is a field of an E that lets it be in one List at a time.
type Link[E any] struct {
	prev, next *Link[E]
	owner      *E // nil while in no list
}

// Linked reports whether the element is in a list.
func (l *Link[E]) Linked() bool { return l.owner != nil }

// A List is a queue that never allocates, and that can be left from any place.
type List[E any] struct {
	first, last *Link[E]
	len         int
}

// Len returns the number of elements.
func (l *List[E]) Len() int { return l.len }

// Front returns the first element, or nil.
func (l *List[E]) Front() *E {
	if l.first == nil {
		return nil
	}
	return l.first.owner
}

// Back returns the last element, or nil.
func (l *List[E]) Back() *E {
	if l.last == nil {
		return nil
	}
	return l.last.owner
}

// Push adds e at the back, unless it is in the list already.
func (l *List[E]) Push(e *E, link *Link[E]) {
	if link.owner != nil {
		return
	}
	link.owner, link.prev = e, l.last
	if l.last == nil {
		l.first = link
	} else {
		l.last.next = link
	}
	l.last = link
	l.len++
}

// Remove takes the link's element out, if it is in the list.
func (l *List[E]) Remove(link *Link[E]) {
	if link.owner != nil {
		l.unlink(link)
	}
}

func (l *List[E]) unlink(link *Link[E]) {
	if link.prev == nil {
		l.first = link.next
	} else {
		link.prev.next = link.next
	}
	if link.next == nil {
		l.last = link.prev
	} else {
		link.next.prev = link.prev
	}
	*link = Link[E]{}
	l.len--
}

// Set pushes or removes e.
func (l *List[E]) Set(e *E, link *Link[E], member bool) {
	if member {
		l.Push(e, link)
	} else {
		l.Remove(link)
	}
}

// All yields the elements in order. The loop may remove the current one.
func (l *List[E]) All() iter.Seq[*E] {
	return func(yield func(*E) bool) {
		for link := l.first; link != nil; {
			next := link.next
			if !yield(link.owner) {
				return
			}
			link = next
		}
	}
}
