package sheaf

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sheaf/sheaf/internal/alarm"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/lock"
	"github.com/sheaf/sheaf/internal/retry"
)

// unkeyed is the key of the only lane of a Buffer or Batcher.
type unkeyed struct{}

// A shell gives the engine a lock, a clock and goroutines, and runs the user's
// code outside that lock. Every type in this package is a front for one.
type shell[K comparable, T any] struct {
	// Fixed by init.
	hooks[K, T]
	keyed     bool
	largest   int          // the size of the largest item allowed
	keyLimit  engine.Limit // for a group that is not shed
	stamped   bool         // each item has a stamp
	timed     bool         // with the time in it
	sheds     bool
	answers   bool   // each item's caller hears how it ended
	workLoop  func() // s.work, bound once so that starting it allocates nothing
	handling  origin // of the handler's contexts
	notifying origin // of the callbacks' contexts
	interrupt context.CancelCauseFunc
	unwatch   func() // from the observer

	waiters   sync.Pool
	callbacks sync.WaitGroup

	mu       lock.Mutex
	machine  engine.Machine[K, T]
	alarm    alarm.Alarm
	starting int // workers that have yet to ask for a flight
	contexts contextSupply
	shedLog  shedLog
	closure  *closure[K, T] // set by the first Close
}

// hooks are the user's code and the settings for running it.
type hooks[K comparable, T any] struct {
	send     func(ctx context.Context, key K, batch []T) error
	onError  func(ctx context.Context, key K, err error)
	onDrop   func(ctx context.Context, n *engine.Notice[K, T])
	onIdle   func() // internal: it runs under the lock
	policy   retry.Policy
	timeout  time.Duration
	logger   *slog.Logger
	observer Observer
}

// unkeyedHooks adapts cfg to a shell that stores its items as S.
func unkeyedHooks[S, T any](cfg Config[T], send func(context.Context, unkeyed, []S) error, unwrap func([]S) []T) hooks[unkeyed, S] {
	h := hooks[unkeyed, S]{send: send, timeout: cfg.Timeout, logger: cfg.Logger, observer: cfg.Observer}
	if cfg.OnError != nil {
		h.onError = func(ctx context.Context, _ unkeyed, err error) { cfg.OnError(ctx, err) }
	}
	if cfg.OnDrop != nil {
		h.onDrop = func(ctx context.Context, n *engine.Notice[unkeyed, S]) {
			items := unwrap(n.Items)
			cfg.OnDrop(ctx, items, dropReason(n, items))
		}
	}
	return h
}

func (s *shell[K, T]) init(cfg engine.Config[T], h hooks[K, T]) error {
	if cfg.Overflow != engine.Block && cfg.Backlog == unlimited && cfg.Lane == unlimited {
		return errors.New("sheaf: Overflow would never shed, since MaxQueued is Unlimited")
	}
	s.hooks = h
	s.policy = cfg.Retry
	s.largest = min(cfg.Batch.Bytes, cfg.Backlog.Bytes)
	s.keyed = cfg.Keyed
	s.stamped = cfg.Overflow == engine.DropOldest
	s.keyLimit = cfg.Lane
	s.timed = s.stamped && cfg.MaxWait > 0
	s.sheds = cfg.Overflow != engine.Block
	s.answers = cfg.Settled != nil
	s.workLoop = s.work
	s.notifying = origin{context.Background(), &s.notifying}
	s.handling.owner = &s.notifying
	s.handling.Context, s.interrupt = context.WithCancelCause(context.Background())
	s.machine.Init(cfg)
	s.alarm = alarm.New(s.ring)
	if s.observer != nil {
		s.observe(func() { s.unwatch = s.observer.Watch(s.snapshot) })
	}
	return nil
}

// enter takes the lock for a call into the engine, and returns the time.
func (s *shell[K, T]) enter() engine.Time {
	now := s.alarm.Now()
	s.mu.Lock()
	return now
}

// leave releases the lock and carries out what the engine has decided.
func (s *shell[K, T]) leave() {
	m := &s.machine
	if m.Idle() {
		s.alarm.Stop()
		if s.onIdle != nil {
			s.onIdle()
		}
	} else {
		s.alarm.RingBy(m.Deadline())
	}
	// Each new worker starts further ones if they are still needed, which with
	// a quick handler they are not.
	missing := max(min(m.Runnable(), 2)-s.starting, 0)
	s.starting += missing
	woken := m.Woken()
	s.mu.Unlock()

	woken.Raise()
	for range missing {
		go s.workLoop()
	}
}

func (s *shell[K, T]) ring() {
	now := s.enter()
	s.alarm.Stop()
	s.machine.Tick(now)
	s.leave()
}

func (s *shell[K, T]) hurry() {
	s.machine.Hurry(s.enter())
	s.leave()
}

func (s *shell[K, T]) resume(key *K) {
	s.machine.Resume(key, s.enter())
	s.leave()
}

// cancel returns the items that it removes from s, as export presents them.
func cancel[K comparable, S, T any](s *shell[K, S], key *K, export func(K, S) T) (all []T) {
	s.machine.Cancel(key, s.enter(), func(key K, items []S) {
		all = appendExported(all, key, items, export)
	})
	s.leave()
	return all
}

func appendExported[K comparable, S, T any](all []T, key K, items []S, export func(K, S) T) []T {
	for _, item := range items {
		all = append(all, export(key, item))
	}
	return all
}

func (s *shell[K, T]) stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats(s.machine.Stats())
}

func (s *shell[K, T]) pending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.machine.Idle()
}
