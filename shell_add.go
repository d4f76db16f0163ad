package sheaf

import (
	"context"
	"fmt"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// noWait is the context by which TryAdd is an Add.
var noWait context.Context = impatient{context.Background()}

type impatient struct{ context.Context }

func (s *shell[K, T]) allows(size int) bool { return uint(size) <= uint(s.largest) }

// refuse counts n items that are turned away before they reach the engine.
func (s *shell[K, T]) refuse(n int, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine.Refuse(n)
	return err
}

// refuseSize refuses n items because one of them has the given size.
func (s *shell[K, T]) refuseSize(size, n int) error {
	if size < 0 {
		return s.refuse(n, fmt.Errorf("sheaf: SizeOf returned %d", size))
	}
	return s.refuse(n, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, s.largest))
}

func (s *shell[K, T]) addAll(ctx context.Context, key K, items []T, sizeOf func(T) int) error {
	var sizes []int
	if sizeOf != nil {
		sizes = make([]int, 0, 128) // on the stack
		for _, item := range items {
			size := sizeOf(item)
			if !s.allows(size) {
				return s.refuseSize(size, len(items))
			}
			sizes = append(sizes, size)
		}
	}
	g := &engine.Group[T]{Items: items, Sizes: sizes}
	if s.keyed && !s.sheds && len(items) > 1 && g.Exceeds(s.keyLimit) && !s.inside(ctx) {
		return s.refuse(len(items), fmt.Errorf("%w: the group is over MaxQueuedPerKey or MaxQueuedBytesPerKey", ErrTooLarge))
	}
	s.lockPatiently()
	if s.machine.Only.AppendGroup(g) {
		s.mu.Unlock()
		return nil
	}
	return s.add(ctx, key, g)
}

// lockToAdd takes the lock, and returns the time if Append needs it.
func (s *shell[K, T]) lockToAdd() (now engine.Time) {
	if s.timed {
		now = s.alarm.Now()
	}
	if !s.mu.TryLock() {
		s.mu.LockPatiently()
	}
	return now
}

func (s *shell[K, T]) lockPatiently() {
	if !s.mu.TryLock() {
		s.mu.LockPatiently()
	}
}

// addOne is add for a single item.
func (s *shell[K, T]) addOne(ctx context.Context, key K, item T, size int) error {
	g := engine.Group[T]{Items: []T{item}}
	if size > 0 {
		g.Sizes = []int{size}
	}
	return s.add(ctx, key, &g)
}

// add takes g through the engine. It is called with the lock, and releases it.
func (s *shell[K, T]) add(ctx context.Context, key K, g *engine.Group[T]) error {
	_, trying := ctx.(impatient)
	switch jammed := s.machine.Jammed(key, g); {
	case jammed && trying && !s.sheds:
		s.machine.Refuse(len(g.Items))
		s.mu.Unlock()
		return ErrFull
	case jammed:
		s.mu.Unlock()
	default:
		accepted, err := s.machine.Add(s.machine.Lane(key), g, false, s.alarm.Now())
		if s.leave(); accepted || err != nil {
			return err
		}
	}
	switch {
	case s.inside(ctx):
		now := s.enter()
		_, err := s.machine.Add(s.machine.Lane(key), g, true, now)
		s.leave()
		return err
	case s.sheds:
		return s.addShedding(key, g)
	}
	return s.addWaiting(ctx, key, g, trying)
}

func (s *shell[K, T]) addShedding(key K, g *engine.Group[T]) error {
	now := s.alarm.Now()
	s.lockPatiently()
	shed, notices, err := s.machine.AddShedding(s.machine.Lane(key), g, now)
	unlogged := 0
	if s.onDrop == nil && !s.answers {
		unlogged = s.shedLog.count(shed, now)
	}
	s.callbacks.Add(len(notices))
	s.leave()
	s.logShed(unlogged)
	s.notifyAll(notices)
	return err
}

func (s *shell[K, T]) addWaiting(ctx context.Context, key K, g *engine.Group[T], trying bool) error {
	w, ok := s.waiters.Get().(*engine.Waiter[K, T])
	if !ok {
		w = &engine.Waiter[K, T]{Signal: engine.Signal{C: make(chan struct{}, 1), Reused: true}}
	}
	// Holding the caller's slice instead would move every variadic call to the heap.
	w.Items, w.Sizes = append(w.Items, g.Items...), append(w.Sizes, g.Sizes...)
	defer func() {
		clear(w.Items)
		w.Items, w.Sizes, w.Err = w.Items[:0], w.Sizes[:0], nil
		s.waiters.Put(w)
	}()

	now := s.enter()
	s.machine.Enqueue(s.machine.Lane(key), w, now)
	if trying {
		s.machine.Withdraw(w, ErrFull, now)
	}
	s.leave()
	select {
	case <-w.C:
	case <-ctx.Done():
		err := cause.Ended(ctx)
		s.machine.Withdraw(w, err, s.enter())
		s.leave()
		<-w.C
	}
	return w.Err
}
