package shell

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf/internal/engine"
)

// An origin is what the contexts of several calls of a handler or callback share.
type origin struct {
	context.Context
	node   *node
	timeOf func(engine.Time) time.Time
}

// A callContext is given to one call of a handler or callback. Until that call
// returns, a shell that is passed it can tell who is calling.
type callContext struct {
	*origin
	deadline engine.Time // the engine enforces it, through a lifeline
	over     atomic.Bool // the call has returned
}

type callKey struct{}

// callOf returns the running call that ctx was given to, or nil. It runs user code.
func callOf(ctx context.Context) *callContext {
	call, _ := ctx.Value(callKey{}).(*callContext)
	return call
}

func (c *callContext) Value(key any) any {
	if _, ok := key.(callKey); ok && !c.over.Load() {
		return c
	}
	return c.origin.Value(key)
}

func (c *callContext) Deadline() (time.Time, bool) {
	if c.deadline == engine.Never || c.over.Load() {
		return time.Time{}, false
	}
	return c.timeOf(c.deadline), true
}

// A contextSupply allocates call contexts many at a time. They cannot be
// recycled, since user code may keep them.
type contextSupply struct {
	unused []callContext
	issued int
}

func (s *contextSupply) next(o *origin, deadline engine.Time) *callContext {
	if len(s.unused) == 0 {
		s.issued = min(2*s.issued+1, 255)
		s.unused = make([]callContext, s.issued)
	}
	c := &s.unused[0]
	c.origin, c.deadline, s.unused = o, deadline, s.unused[1:]
	return c
}
