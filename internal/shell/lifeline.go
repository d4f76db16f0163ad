package shell

import (
	"context"
	"errors"
	"time"

	"github.com/sheaf/sheaf/internal/container"
)

// A lifeline is the means to cancel an attempt.
//
// A context with a timeout of its own would cost each attempt a timer and several
// allocations, as much as a whole batch of adds. So the engine keeps the time, and
// one attempt after another uses the same lifeline, until one of them is cut off.
type lifeline struct {
	origin
	expiry  expiry
	cancel  context.CancelCauseFunc
	expires bool // Interrupt means a timeout
	link    container.Link[lifeline]
}

var errDeserted = errors.New("sheaf: the attempt is overdue, and all its callers have left")

// Interrupt implements engine.Interrupter.
func (l *lifeline) Interrupt() {
	if l.expires {
		l.expiry.expire()
	} else {
		l.cancel(errDeserted)
	}
}

// lifelines holds those of one shell, under its lock. There are as many as it has
// had workers at once.
type lifelines struct {
	model   origin
	expires bool
	intact  container.List[lifeline]
	unused  []*lifeline
}

func (s *lifelines) take() *lifeline {
	if n := len(s.unused); n > 0 {
		l := s.unused[n-1]
		s.unused = s.unused[:n-1]
		return l
	}
	l := &lifeline{origin: s.model, expiry: expiry{done: make(chan struct{})}, expires: s.expires}
	l.Context, l.cancel = context.WithCancelCause(&l.expiry)
	s.intact.Push(l, &l.link)
	return l
}

// giveBack takes a lifeline whose attempt has ended. If that attempt was
// interrupted, the cut may still be on its way, and must not hit the next one.
func (s *lifelines) giveBack(l *lifeline, interrupted bool) {
	if interrupted {
		s.intact.Remove(&l.link)
	} else {
		s.unused = append(s.unused, l)
	}
}

// cancelers returns the means to cancel them all, outside the lock.
func (s *lifelines) cancelers() (all []context.CancelCauseFunc) {
	for l := range s.intact.All() {
		all = append(all, l.cancel)
	}
	return all
}

// An expiry is a context that runs out when it is told to. It is the parent of a
// lifeline's, since a parent's error is the only way to make that context, and all
// that are derived from it, end with DeadlineExceeded.
type expiry struct {
	done  chan struct{}
	child func()
}

func (e *expiry) expire() {
	close(e.done)
	e.child()
}

// AfterFunc is how package context attaches the one child, with no goroutine.
func (e *expiry) AfterFunc(child func()) (stop func() bool) {
	e.child = child
	return func() bool { return false } // To tell a cancelled child does no harm.
}

func (e *expiry) Done() <-chan struct{}       { return e.done }
func (e *expiry) Deadline() (time.Time, bool) { return time.Time{}, false }
func (e *expiry) Value(any) any               { return nil }

func (e *expiry) Err() error {
	select {
	case <-e.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
