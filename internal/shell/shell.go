// Package shell gives the engine a lock, a clock and goroutines, and runs the
// user's code outside that lock. Every batching type is a front for a [Shell].
package shell

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf/internal/alarm"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/journal"
	"github.com/sheaf/sheaf/internal/lock"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/retry"
)

// Unkeyed is the key of a shell that has no keys.
type Unkeyed struct{}

// A Handler makes one attempt at a batch.
type Handler[K comparable, T any] func(ctx context.Context, key K, batch []T) error

// Hooks are the code that a shell runs. All may be nil but Partial, and Send or Store.
type Hooks[K comparable, T any] struct {
	Send    Handler[K, T]
	SizeOf  func(T) int
	OnError func(ctx context.Context, key K, err error)

	// OnDrop gets items that were given up, with their tally, or shed, with none.
	OnDrop func(ctx context.Context, key K, items []T, lost *engine.Tally)

	// Store is set if the items are references to what it holds. Send is then nil.
	Store Store[K, T]

	Observer Observer
	Partial  marks.PartialFinder

	// Blame names a key in an error. A shell has keys if it is set.
	Blame func(key K, err error) error
}

// A Shell is one buffer. It is safe for concurrent use once Init has returned,
// and must not be copied.
type Shell[K comparable, T any] struct {
	// Fixed by Init.
	hooks     Hooks[K, T]
	policy    retry.Policy
	largest   int                // the size of the largest item allowed
	answers   bool               // each item's caller hears how it ended
	onIdle    func()             // runs under the lock
	clock     func() engine.Time // alarm.Now and work, bound once since binding allocates
	workLoop  func()
	timeout   time.Duration // the user's own, or zero
	notifying origin        // of the callbacks' contexts
	unwatch   func()        // from the observer

	node    node
	journal journal.Journal
	route   atomic.Uint32

	// The lock comes right before the machine, whose first fields the fast path uses.
	mu        lock.Mutex
	machine   engine.Machine[K, T]
	alarm     alarm.Alarm
	starting  int // workers that have yet to ask for a flight
	contexts  contextSupply
	lifelines lifelines
	shedLog   shedLog
	closure   *closure[K, T] // set by the first Close
}

// Init prepares a zero shell, or returns what is wrong with the settings.
func (s *Shell[K, T]) Init(settings Settings, hooks Hooks[K, T]) error {
	cfg, err := resolve(settings, &hooks)
	if err == nil {
		s.prepare(cfg, settings, hooks)
		s.watch()
	}
	return err
}

func (s *Shell[K, T]) prepare(cfg engine.Config[K, T], settings Settings, hooks Hooks[K, T]) {
	s.hooks, s.policy = hooks, cfg.Retry
	s.largest = min(cfg.Batch.Bytes, cfg.Backlog.Bytes)
	s.answers = cfg.Callers != nil && !cfg.Unattended
	s.alarm = alarm.New(s.ring)
	s.clock, s.workLoop = s.alarm.Now, s.work
	s.journal.Name, s.journal.Logger = "sheaf", settings.Logger
	s.route.Store(s.usualRoute())

	s.node.slots = cfg.Slots
	if cfg.Keyed {
		s.node.slots = 1 // An item needs the one slot of its key.
	}
	s.notifying = origin{context.Background(), &s.node, s.alarm.TimeOf}
	s.lifelines.model, s.lifelines.expires = s.notifying, cfg.OnFailure == engine.Keep
	if settings.Timeout != engine.NoTimeout {
		s.timeout = settings.Timeout
	}

	s.machine.Init(cfg)
}

// watch shows the shell to its observer.
func (s *Shell[K, T]) watch() {
	if observer := s.hooks.Observer; observer != nil {
		s.journal.Call("the Observer", func() { s.unwatch = observer.Watch(s.snapshot) })
	}
}

// lock takes the lock for a call into the engine, and returns the time.
func (s *Shell[K, T]) lock() engine.Time {
	now := s.alarm.Now()
	s.mu.Lock()
	return now
}

// unlock releases the lock and carries out what the engine has decided.
func (s *Shell[K, T]) unlock() {
	if !s.machine.Stirred() {
		s.mu.Unlock()
		return
	}
	var ready engine.Ready[K, T]
	s.machine.Ready(&ready)
	if ready.Idle && ready.Deadline == engine.Never {
		s.alarm.Stop()
	} else {
		s.alarm.RingBy(ready.Deadline)
	}
	if ready.Idle && s.onIdle != nil {
		s.onIdle()
	}
	// Two workers are enough to start, since each comes through here when it takes
	// a flight. With a quick handler, the others then turn out not to be needed.
	missing := max(min(ready.Flights, 2)-s.starting, 0)
	s.starting += missing
	s.mu.Unlock()

	ready.Woken.Raise()
	for range missing {
		go s.workLoop()
	}
	for _, attempt := range ready.Interrupts {
		attempt.Interrupt()
	}
	if len(ready.Alarms) > 0 {
		go s.notifyAll(ready.Alarms)
	}
}

func (s *Shell[K, T]) ring() {
	now := s.lock()
	s.alarm.Stop()
	s.machine.Tick(now)
	s.unlock()
}

// Resume ends the halt of key, or of all keys if key is nil.
func (s *Shell[K, T]) Resume(key *K) {
	s.machine.Resume(key, s.lock())
	s.unlock()
}

// Cancel removes and returns what waits under key, or under all keys if key is nil.
func (s *Shell[K, T]) Cancel(key *K) []engine.Handback[K, T] {
	removed := s.machine.Cancel(key, s.lock())
	s.unlock()
	return removed
}

// Stats returns the accounts.
func (s *Shell[K, T]) Stats() engine.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Stats()
}

// Pending reports whether any item is not yet settled.
func (s *Shell[K, T]) Pending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.machine.Idle()
}

// Halted returns the keys that are halted.
func (s *Shell[K, T]) Halted() []K {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine.Halted()
}
