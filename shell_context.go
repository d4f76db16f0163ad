package sheaf

import (
	"context"
	"sync/atomic"
)

// An origin is where the contexts that one shell gives to user code come from.
type origin struct {
	context.Context
	owner *origin // the same for all origins of one shell
}

// A callContext is given to one call of a handler or callback. Until that call
// returns, it tells its shell that waiting would be a deadlock.
type callContext struct {
	*origin
	returned atomic.Bool
}

func (c *callContext) Value(key any) any {
	if owner, ok := key.(*origin); ok && owner == c.owner && !c.returned.Load() {
		return c
	}
	return c.origin.Value(key)
}

// issued reports whether ctx is that of a running call from o's shell. It runs
// user code.
func (o *origin) issued(ctx context.Context) bool { return ctx.Value(o.owner) != nil }

// inside reports whether ctx is that of a running handler or callback of s.
func (s *shell[K, T]) inside(ctx context.Context) bool { return s.notifying.issued(ctx) }

// A contextSupply allocates call contexts many at a time. They cannot be
// recycled, since user code may keep them.
type contextSupply struct {
	unused []callContext
	issued int
}

func (s *contextSupply) next(o *origin) *callContext {
	if len(s.unused) == 0 {
		s.issued = min(2*s.issued+1, 255)
		s.unused = make([]callContext, s.issued)
	}
	c := &s.unused[0]
	c.origin, s.unused = o, s.unused[1:]
	return c
}
