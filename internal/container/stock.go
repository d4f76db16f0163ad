package container

import "weak"

// A Stock keeps spare values for reuse. After Release, they last only until
// the garbage collector finds them unused.
type Stock[E any] struct {
	held     *[]E
	released weak.Pointer[[]E]
}

// Get returns a spare value, or the zero value.
func (s *Stock[E]) Get() (e E) {
	if s.reclaim() && len(*s.held) > 0 {
		spares := *s.held
		n := len(spares) - 1
		e, spares[n] = spares[n], e
		*s.held = spares[:n]
	}
	return e
}

// Put keeps e, unless the stock already has limit values.
func (s *Stock[E]) Put(e E, limit int) {
	if !s.reclaim() {
		s.held = new([]E)
		s.released = weak.Make(s.held)
	}
	if len(*s.held) < limit {
		*s.held = append(*s.held, e)
	}
}

// Release lets the garbage collector have the spares.
func (s *Stock[E]) Release() { s.held = nil }

func (s *Stock[E]) reclaim() bool {
	if s.held == nil {
		s.held = s.released.Value()
	}
	return s.held != nil
}
