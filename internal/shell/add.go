package shell

import (
	"context"
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// NoWait is the context with which an add returns ErrFull where it would wait.
var NoWait context.Context = impatient{context.Background()}

type impatient struct{ context.Context }

// A route is the way in that the next add should try first. It is only a hint.
const (
	plainRoute    = iota // no size and no key
	measuredRoute        // the general fast path
	fullRoute            // the last add found no room, so the fast path would be a wasted lock
)

func (s *Shell[K, T]) usualRoute() uint32 {
	if s.hooks.SizeOf == nil && s.hooks.Blame == nil {
		return plainRoute
	}
	return measuredRoute
}

// Add accepts item, or returns an error and does not.
func (s *Shell[K, T]) Add(ctx context.Context, key K, item T) error {
	// This is the common case of AddMeasured, kept free of calls and of values that
	// outlive one: either would add a third to its cost.
	if s.route.Load() != plainRoute || !s.mu.TryLock() {
		return s.AddMeasured(ctx, key, item)
	}
	if !s.machine.AppendPlain(item) {
		return s.unlockAndAdmit(ctx, key, item, 0)
	}
	s.mu.Unlock()
	return nil
}

// AddMeasured is Add, without the short cut for items that have no size or key.
func (s *Shell[K, T]) AddMeasured(ctx context.Context, key K, item T) error {
	size := 0
	if s.hooks.SizeOf != nil {
		if size = s.hooks.SizeOf(item); !s.allows(size) {
			return s.refuseSize(size, 1)
		}
	}
	if s.route.Load() == fullRoute {
		return s.admitOne(ctx, key, item, size, engine.Manner[K, T]{})
	}
	if !s.mu.TryLock() {
		s.mu.StandBack()
	}
	if !s.machine.Append(key, item, size) {
		return s.unlockAndAdmit(ctx, key, item, size)
	}
	s.mu.Unlock()
	return nil
}

// unlockAndAdmit follows a fast path that has failed. It lets go of the lock
// first, since looking into ctx runs user code.
func (s *Shell[K, T]) unlockAndAdmit(ctx context.Context, key K, item T, size int) error {
	s.mu.Unlock()
	return s.admitOne(ctx, key, item, size, engine.Manner[K, T]{})
}

func (s *Shell[K, T]) admitOne(ctx context.Context, key K, item T, size int, how engine.Manner[K, T]) error {
	g := engine.Group[T]{Items: []T{item}}
	if size > 0 {
		g.Sizes = []int{size}
	}
	return s.admit(ctx, key, &g, how)
}

// AddAll is Add for a group, which is accepted whole or not at all.
func (s *Shell[K, T]) AddAll(ctx context.Context, key K, items []T) error {
	return s.addAll(ctx, key, items, engine.Manner[K, T]{})
}

func (s *Shell[K, T]) addAll(ctx context.Context, key K, items []T, how engine.Manner[K, T]) error {
	var sizes []int
	if s.hooks.SizeOf != nil {
		sizes = make([]int, 0, 128) // on the stack
		for _, item := range items {
			size := s.hooks.SizeOf(item)
			if !s.allows(size) {
				return s.refuseSize(size, len(items))
			}
			sizes = append(sizes, size)
		}
	}
	return s.admit(ctx, key, &engine.Group[T]{Items: items, Sizes: sizes}, how)
}

// Hurry makes what waits under key due.
func (s *Shell[K, T]) Hurry(key K) {
	_ = s.admit(NoWait, key, &engine.Group[T]{}, engine.Manner[K, T]{Due: true}) // It has no item to refuse.
}

// admit puts an add to the engine, and acts on the verdict.
func (s *Shell[K, T]) admit(ctx context.Context, key K, g *engine.Group[T], how engine.Manner[K, T]) error {
	var caller *callContext
	if _, how.Impatient = ctx.(impatient); !how.Impatient {
		caller = callOf(ctx)
		how.Exempt = caller != nil && caller.node == &s.node
	}
	var a engine.Admission[K, T]
	s.mu.LockBriefly()
	s.machine.Admit(key, g, how, s.clock, &a)
	firstShed := a.Verdict == engine.Shed && s.shedLog.begin(s.hooks.OnDrop == nil && !s.answers)
	s.unlock()

	route := s.usualRoute()
	if a.Verdict == engine.Shed || a.Verdict == engine.Refused {
		route = fullRoute
	}
	if s.route.Load() != route {
		s.route.Store(route)
	}
	switch {
	case a.Verdict == engine.Wait:
		return s.awaitRoom(ctx, caller, a.Waiter)
	case firstShed:
		s.logShed()
	case len(a.Notices) > 0:
		s.notifyAll(a.Notices)
	}
	return a.Err
}

func (s *Shell[K, T]) awaitRoom(ctx context.Context, caller *callContext, w *engine.Waiter[K, T]) error {
	if caller != nil {
		if caller.beginWait(&s.node, s.node.slots) {
			defer caller.endWait(&s.node)
		} else { // No room can come until the caller returns, as if it were our own handler.
			s.machine.EndWait(w, nil, s.lock())
			s.unlock()
		}
	}
	select {
	case <-w.C:
	case <-ctx.Done():
		// The add may have got in meanwhile. Either way it is woken exactly once.
		err := cause.Ended(ctx)
		s.machine.EndWait(w, err, s.lock())
		s.unlock()
		<-w.C
	}
	return w.Result()
}

func (s *Shell[K, T]) allows(size int) bool { return uint(size) <= uint(s.largest) }

// Refuse counts n items that are turned away before they reach the engine, and returns err.
func (s *Shell[K, T]) Refuse(n int, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine.Refuse(n)
	return err
}

// refuseSize refuses n items because one of them has the given size.
func (s *Shell[K, T]) refuseSize(size, n int) error {
	if size < 0 {
		return s.Refuse(n, fmt.Errorf("sheaf: SizeOf returned %d", size))
	}
	return s.Refuse(n, fmt.Errorf("%w: %d bytes, and the limit is %d", cause.ErrTooLarge, size, s.largest))
}
