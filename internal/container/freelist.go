package container

import "weak"

// A FreeList keeps spare values for reuse. After Release, they last only until
// the garbage collector finds them unused.
type FreeList[E any] struct {
	held     *[]E
	released weak.Pointer[[]E]
}

// Get returns a spare value, or the zero value.
func (l *FreeList[E]) Get() (e E) {
	if l.reclaim() && len(*l.held) > 0 {
		spares := *l.held
		n := len(spares) - 1
		e, spares[n] = spares[n], e
		*l.held = spares[:n]
	}
	return e
}

// Put keeps e, unless the list already has limit values.
func (l *FreeList[E]) Put(e E, limit int) {
	if !l.reclaim() {
		l.held = new([]E)
		l.released = weak.Make(l.held)
	}
	if len(*l.held) < limit {
		*l.held = append(*l.held, e)
	}
}

// Release lets the garbage collector have the spares.
func (l *FreeList[E]) Release() { l.held = nil }

func (l *FreeList[E]) reclaim() bool {
	if l.held == nil {
		l.held = l.released.Value()
	}
	return l.held != nil
}
