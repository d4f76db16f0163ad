package shell

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf/internal/engine"
)

// An origin is what the contexts of one shell's handler, or of its callbacks, have in common.
type origin struct {
	parent        context.Context
	node          *node
	clock         func() engine.Time
	interruptible bool
}

// A callContext is given to one call of a handler or callback. Until that call
// returns, a shell that is passed it can tell who is calling.
//
// A context with a deadline costs a timer and several allocations, which is as
// much as a whole batch of adds. So the standard one behind this is made only
// when it is needed, as it is by a handler that waits on Done.
type callContext struct {
	origin   *origin
	deadline engine.Time
	standard atomic.Pointer[standardContext]
	returned atomic.Bool
}

type standardContext struct {
	context.Context
	cancel context.CancelFunc
	reason context.CancelCauseFunc // if it has no deadline
}

type callKey struct{}

// callOf returns the running call that ctx was given to, or nil. It runs user code.
func callOf(ctx context.Context) *callContext {
	call, _ := ctx.Value(callKey{}).(*callContext)
	return call
}

func (c *callContext) Value(key any) any {
	if _, ok := key.(callKey); ok && !c.returned.Load() {
		return c
	}
	if standard := c.standard.Load(); standard != nil {
		return standard.Value(key)
	}
	return c.origin.parent.Value(key)
}

func (c *callContext) Deadline() (time.Time, bool) {
	if c.deadline == engine.Never {
		return time.Time{}, false
	}
	return c.behind().Deadline()
}

func (c *callContext) Done() <-chan struct{} { return c.behind().Done() }

func (c *callContext) Err() error {
	alive := c.standard.Load() == nil && !c.returned.Load() && c.origin.parent.Err() == nil &&
		(c.deadline == engine.Never || c.origin.clock() < c.deadline)
	if alive {
		return nil
	}
	return c.behind().Err()
}

// behind returns the context that c stands for, making it if need be.
func (c *callContext) behind() context.Context {
	if c.deadline == engine.Never && !c.origin.interruptible {
		return c.origin.parent
	}
	if standard := c.standard.Load(); standard != nil {
		return standard.Context
	}
	made := new(standardContext)
	if c.deadline == engine.Never {
		made.Context, made.reason = context.WithCancelCause(c.origin.parent)
	} else {
		made.Context, made.cancel = context.WithTimeout(c.origin.parent, time.Duration(c.deadline-c.origin.clock()))
	}
	// This stores and then looks at returned, and end does the reverse. So if
	// they race, at least one of them sees the other, and stops the context.
	if !c.standard.CompareAndSwap(nil, made) || c.returned.Load() {
		made.stop(nil)
	}
	return c.standard.Load().Context
}

func (s *standardContext) stop(reason error) {
	if s.cancel != nil {
		s.cancel()
	} else {
		s.reason(reason)
	}
}

// end is called when the call returns.
func (c *callContext) end() {
	c.returned.Store(true)
	if standard := c.standard.Load(); standard != nil {
		standard.stop(nil)
	}
}

var errDeserted = errors.New("sheaf: the attempt is overdue, and all its callers have left")

// Interrupt implements engine.Interrupter.
func (c *callContext) Interrupt() {
	c.behind()
	c.standard.Load().stop(errDeserted)
}

// A contextSupply allocates call contexts many at a time. They cannot be
// recycled, since user code may keep them.
type contextSupply struct {
	unused []callContext
	issued int
}

func (s *contextSupply) next(o *origin, deadline engine.Time) *callContext {
	if len(s.unused) == 0 {
		s.issued = min(2*s.issued+1, 127)
		s.unused = make([]callContext, s.issued)
	}
	c := &s.unused[0]
	c.origin, c.deadline, s.unused = o, deadline, s.unused[1:]
	return c
}
