package spool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/journal"
)

// A Spool is a [sheaf.Buffer] whose backlog is a file. Delivery is at least
// once: after a crash, the batches that were under way come again, each with
// the same items and the same [BatchID]. It is safe for concurrent use.
type Spool[T any] struct {
	cfg     Config[T]
	handler func(context.Context, []T) error
	writer  *writer
	feeder  feeder[T]
	journal journal.Journal

	// live batches the records as they come. replay sends the batches that were
	// under way when the file was last used, whatever the limits are now.
	live, replay *sheaf.Buffer[record[T]]

	closing     context.Context // done once Close has been called
	beginClose  context.CancelFunc
	adds        sync.RWMutex // read-locked by each add, so that Close can wait for them
	stopping    atomic.Bool  // what the buffers drop from now on stays on disk
	closeCalled atomic.Bool
	closed      chan struct{}
	unwatch     func() // from the observer
	outcome     error

	blocked   atomic.Int64 // adds waiting for room
	accepted  atomic.Int64
	refused   atomic.Int64
	givenUp   atomic.Int64
	delivered atomic.Int64
	moved     atomic.Int64 // from replay to live, and so started twice

	mu       sync.Mutex
	flushes  map[*context.CancelCauseFunc]uint64 // how to end each that is waiting, and where its records end
	lost     sheaf.UndeliveredError[T]           // all that has been given up
	reported int                                 // how much of that a flush has told of
}

// Open opens the spool at path, or makes it, and begins to send what it holds
// to handler. It reads the whole backlog first, to check it. The handler is as
// for [sheaf.New]; see also [BatchFrom].
func Open[T any](path string, handler func(ctx context.Context, batch []T) error, cfg Config[T]) (*Spool[T], error) {
	if handler == nil {
		return nil, errors.New("spool: handler is nil")
	}
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	s := &Spool[T]{cfg: cfg, handler: handler, closed: make(chan struct{}), flushes: map[*context.CancelCauseFunc]uint64{}}
	s.journal.Name, s.journal.Logger = "spool", cfg.Logger
	var observer sheaf.Observer
	relay := &relay[T]{spool: s}
	if cfg.Observer != nil {
		observer = relay
	}
	if err := s.makeBuffers(observer); err != nil {
		return nil, err
	}
	if s.writer, err = newWriter(path, int64(cfg.MaxQueuedBytes), s.feeder.wake); err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	s.closing, s.beginClose = context.WithCancel(context.Background())
	l := s.writer.snapshot()
	s.accepted.Store(int64(l.Next - l.Done.countBelow(l.Next)))
	if cfg.Observer != nil {
		s.journal.Call("the Observer", func() { s.unwatch = cfg.Observer.Watch(relay.snapshot) })
	}
	s.feeder.start(s, l)
	return s, nil
}

// Add returns nil once item is synced to disk. With an error it is not stored,
// unless the error matches sheaf.ErrInDoubt. The context bounds only the wait
// for room, which the handler and the callbacks are spared if they use theirs.
func (s *Spool[T]) Add(ctx context.Context, item T) error { return s.add(ctx, true, item) }

// TryAdd is like Add, but returns sheaf.ErrFull where Add would wait for room.
func (s *Spool[T]) TryAdd(item T) error { return s.add(context.Background(), false, item) }

// AddAll is like Add for a group, which is stored whole or not at all, and
// stays adjacent.
func (s *Spool[T]) AddAll(ctx context.Context, items ...T) error { return s.add(ctx, true, items...) }

func (s *Spool[T]) add(ctx context.Context, wait bool, items ...T) (err error) {
	defer func() {
		if err != nil {
			s.refused.Add(int64(len(items)))
		}
	}()
	records, err := s.encode(items)
	if err != nil {
		return err
	}
	if !s.adds.TryRLock() {
		return sheaf.ErrClosed
	}
	defer s.adds.RUnlock()
	if s.closing.Err() != nil {
		return sheaf.ErrClosed
	}
	if err := s.feeder.failure(); err != nil || len(items) == 0 {
		return err
	}
	size := int64(storedSize(records))
	if err := s.reserve(ctx, size, wait); err != nil {
		return err
	}
	s.accepted.Add(int64(len(items))) // before the handler can see them
	if err := s.writer.write(records, true); err != nil {
		s.accepted.Add(-int64(len(items)))
		s.writer.room.give(size)
		return err
	}
	return nil
}

func (s *Spool[T]) encode(items []T) ([][]byte, error) {
	records, limit := make([][]byte, len(items)), min(s.cfg.MaxBytes, s.cfg.MaxQueuedBytes-frameHeader, maxRecord)
	for i, item := range items {
		var err error
		if records[i], err = s.cfg.Encode(item); err != nil {
			return nil, fmt.Errorf("spool: encoding an item: %w", err)
		}
		if len(records[i]) > limit {
			return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", sheaf.ErrTooLarge, len(records[i]), limit)
		}
	}
	return records, nil
}

func (s *Spool[T]) reserve(ctx context.Context, size int64, wait bool) error {
	room := s.writer.room
	if room.tryTake(size) {
		return nil
	}
	if s.inside(ctx) {
		room.borrow(size)
		return nil
	}
	// Nothing lingers while the file is full.
	s.blocked.Add(1)
	defer s.blocked.Add(-1)
	s.live.Hurry()
	if !wait {
		return sheaf.ErrFull
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.closing, stop)()
	err := room.take(ctx, size)
	if err != nil && s.closing.Err() != nil {
		return sheaf.ErrClosed
	}
	return err
}

// Resume ends a halt, and gives the halted batch another round.
func (s *Spool[T]) Resume() {
	s.replay.Resume()
	s.live.Resume()
	s.feeder.resume()
}

// Len returns the number of items waiting, on disk or in memory.
func (s *Spool[T]) Len() int { return int(s.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (s *Spool[T]) Pending() bool {
	stats := s.Stats()
	return stats.Queued+stats.Sending > 0
}

// Stats returns the accounts since Open. What the file held then counts as
// accepted, and what it holds after Close as queued.
func (s *Spool[T]) Stats() sheaf.Stats {
	// Later stages are read first, so that no difference is negative.
	delivered, givenUp, moved := s.delivered.Load(), s.givenUp.Load(), s.moved.Load()
	live, replay := s.live.Stats(), s.replay.Stats()
	stats := sheaf.Stats{
		Accepted: s.accepted.Load(), Delivered: delivered, Failed: givenUp,
		Retries: live.Retries + replay.Retries, Refused: s.refused.Load(),
		BySize: live.BySize, ByBytes: live.ByBytes, ByFlush: live.ByFlush + replay.ByFlush, ByTime: live.ByTime + replay.ByTime,
	}
	if !s.stopping.Load() {
		started := live.Accepted - live.Queued + replay.Accepted - replay.Queued - moved
		stats.Sending = started - delivered - givenUp
	}
	stats.Queued = stats.Accepted - stats.Delivered - stats.Failed - stats.Sending
	return stats
}
