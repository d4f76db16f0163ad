package container

// maxPage is just short of a power of two, to leave room for the allocator's header.
const maxPage = 255

// A Deque is a queue of values that can also be shortened from the back. It
// grows by pages, so it never copies and has little slack at any size.
type Deque[E any] struct {
	first, last *page[E]
	spare       *page[E] // saves an allocation when the queue moves on by a page
	len         int
}

type page[E any] struct {
	prev, next *page[E]
	values     []E
	head       int
}

// Len returns the number of values.
func (d *Deque[E]) Len() int { return d.len }

// Front returns the first value, which must exist.
func (d *Deque[E]) Front() *E { return &d.first.values[d.first.head] }

// Back returns the last value, which must exist.
func (d *Deque[E]) Back() *E { return &d.last.values[len(d.last.values)-1] }

// Push adds a zero value at the back, and returns it to be filled in.
func (d *Deque[E]) Push() *E {
	if d.last == nil || len(d.last.values) == cap(d.last.values) {
		d.addPage()
	}
	d.last.values = d.last.values[:len(d.last.values)+1]
	d.len++
	return d.Back()
}

// DropFront removes the first value, which must exist.
func (d *Deque[E]) DropFront() {
	var zero E
	*d.Front() = zero
	d.first.head++
	d.shortened(d.first, 1)
}

// Skip removes the first n values, which must exist.
func (d *Deque[E]) Skip(n int) {
	for n > 0 {
		p := d.first
		some := min(n, len(p.values)-p.head)
		clear(p.values[p.head : p.head+some])
		p.head += some
		n -= some
		d.shortened(p, some)
	}
}

// DropBack removes the last value, which must exist.
func (d *Deque[E]) DropBack() {
	var zero E
	*d.Back() = zero
	d.last.values = d.last.values[:len(d.last.values)-1]
	d.shortened(d.last, 1)
}

func (d *Deque[E]) shortened(p *page[E], by int) {
	if d.len -= by; p.head == len(p.values) {
		d.dropPage(p)
	}
}

func (d *Deque[E]) addPage() {
	p, size := d.spare, min(max(2*d.len, 2), maxPage)
	if p == nil || cap(p.values) < size/2 {
		p = &page[E]{values: make([]E, 0, size)}
	}
	if p.prev = d.last; p.prev == nil {
		d.first = p
	} else {
		p.prev.next = p
	}
	d.last, d.spare = p, nil
}

func (d *Deque[E]) dropPage(p *page[E]) {
	if p.prev == nil {
		d.first = p.next
	} else {
		p.prev.next = p.next
	}
	if p.next == nil {
		d.last = p.prev
	} else {
		p.next.prev = p.prev
	}
	if d.spare == nil || cap(d.spare.values) < cap(p.values) {
		*p = page[E]{values: p.values[:0]}
		d.spare = p
	}
}
