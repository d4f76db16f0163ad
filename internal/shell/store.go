package shell

import (
	"context"
	"errors"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// A Store holds the items of a shell, which has only references to them.
type Store[K comparable, T any] interface {
	engine.Store[K, T]

	// Load prepares an attempt, and returns the handler for it. If it cannot, it
	// returns an error, and with that one for each item if some are unreadable.
	// Pressing says that something is waiting for the attempt.
	Load(key K, batch []T, pressing bool) (_ Handler[K, T], unreadable []error, err error)

	// Sync returns once the store will not forget what it has been told. After
	// Close it returns ErrClosed.
	Sync() error

	// Close ends with a Sync. Nothing but Load and Sync is called after it.
	Close() error
}

// A Restorer takes what a Store held before its shell was made: see [engine.Machine.Restore].
type Restorer[K comparable, T any] func(run *engine.Run[K, T], age time.Duration, sent bool)

// mostStoredKeys bounds the keys that have items in a Store, and so their memory.
const mostStoredKeys = 100_000

// InitStored is Init for a shell with a Store. It calls open once the settings
// have proved good, and starts on what that has restored.
func (s *Shell[K, T]) InitStored(name string, settings Settings, hooks Hooks[K, T], open func(Restorer[K, T]) error) error {
	cfg, err := resolve(settings, &hooks)
	if err != nil {
		return err
	}
	cfg.Store, cfg.MaxLanes, cfg.Sized = hooks.Store, mostStoredKeys, false
	s.prepare(cfg, settings, hooks)
	s.journal.Name = name
	s.largest = engine.Unlimited // Only the store can tell an item from its framing.

	// No other goroutine has the shell yet, so this needs no lock.
	err = open(func(run *engine.Run[K, T], age time.Duration, sent bool) {
		s.machine.Restore(run, -engine.Time(age), sent)
	})
	if err != nil {
		return err
	}
	s.watch()
	s.machine.Restored(s.lock())
	s.unlock()
	return nil
}

// Reserve is AddAll for a shell with a Store. It only takes room for the items, and
// must be followed by Commit.
func (s *Shell[K, T]) Reserve(ctx context.Context, key K, items []T) error {
	if len(items) == 1 { // as is usual, and then it needs no list of sizes
		return s.admitOne(ctx, key, items[0], s.hooks.SizeOf(items[0]), engine.Manner[K, T]{})
	}
	return s.AddAll(ctx, key, items)
}

// Commit accepts adds that have room if they are stored, and otherwise refuses them.
func (s *Shell[K, T]) Commit(adds []engine.Run[K, T], stored bool) {
	s.machine.Commit(adds, stored, s.lock())
	s.unlock()
}

// Trouble reports a fault of the store, which has cost so many items that the shell never had.
func (s *Shell[K, T]) Trouble(err error, lost int) {
	s.machine.Trouble(err, lost, s.lock())
	s.unlock()
}

// load returns the handler for f's attempt, or why there can be none.
func (s *Shell[K, T]) load(ctx context.Context, f *engine.Flight[K, T]) (Handler[K, T], *engine.Failure) {
	handler, unreadable, err := s.hooks.Store.Load(f.Key, f.Items, f.Pressing)
	if err == nil && errors.Is(context.Cause(ctx), cause.ErrClosed) {
		err = cause.ErrClosed // The batch now belongs to whoever opens the store next.
	}
	if err == nil {
		return handler, nil
	}
	failure := &engine.Failure{Unsent: true, Err: err}
	for _, err := range unreadable {
		failure.Fates = append(failure.Fates, engine.Fate{Err: err})
	}
	return nil, failure
}

// seal refuses further adds, and waits for those that are being stored. It is
// called with the lock, and returns with it and the time.
func (s *Shell[K, T]) seal(now engine.Time) engine.Time {
	committed := engine.NewSignal()
	s.machine.Seal(&committed, now)
	s.unlock()
	<-committed.C
	return s.lock()
}

// syncStore makes sure that no crash brings back what a flush has waited for.
func (s *Shell[K, T]) syncStore() error {
	err := s.hooks.Store.Sync()
	if !errors.Is(err, cause.ErrClosed) {
		return err
	}
	s.mu.Lock()
	c := s.closure
	s.mu.Unlock()
	<-c.done // It has only the store left to close.
	return c.err
}
