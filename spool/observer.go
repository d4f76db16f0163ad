package spool

import (
	"context"
	"sync"
	"time"

	"github.com/sheaf/sheaf"
)

// A relay observes a spool's two buffers, and tells the user's observer about
// the spool as a whole, the backlog on disk included.
type relay[T any] struct {
	spool   *Spool[T]
	buffers []func() sheaf.Snapshot

	reading sync.RWMutex // held for each read, since the file is closed after the buffers
	closed  int          // how many of the buffers are

	mu   sync.Mutex
	last sheaf.Snapshot
}

func (r *relay[T]) Watch(snapshot func() sheaf.Snapshot) (closed func()) {
	r.buffers = append(r.buffers, snapshot)
	return func() {
		r.reading.Lock()
		defer r.reading.Unlock()
		r.closed++
	}
}

// Attempt adds the time that the batch spent on disk. A new batch has not yet
// claimed its records, so it begins with the first that no other batch has.
func (r *relay[T]) Attempt(ctx context.Context, a sheaf.Attempt) (context.Context, func(error)) {
	l := r.spool.writer.snapshot()
	first := l.oldest()
	if !a.Retry && !r.spool.replay.Pending() {
		first = firstUnclaimed(&l)
	}
	a.Waited = max(a.Waited, r.age(&l, first))
	return r.spool.cfg.Observer.Attempt(ctx, a)
}

func firstUnclaimed(l *ledger) uint64 {
	first, before := l.oldest(), l.Next
	skip := func(taken set) {
		for _, s := range taken {
			if s[0] <= first && first < s[1] {
				first = s[1]
			}
		}
	}
	for first != before {
		before = first
		skip(l.Done)
		for _, c := range l.Claims {
			skip(c.Records)
		}
	}
	return first
}

// snapshot never reports a count lower than it has before, which a metrics
// system would take for a restart.
func (r *relay[T]) snapshot() sheaf.Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.spool.writer.snapshot()
	now := sheaf.Snapshot{Stats: r.spool.Stats(), Oldest: r.age(&l, l.oldest())}
	now.Accepted = max(now.Accepted, r.last.Accepted) // An add takes its count back if the disk fails.

	// The buffers count a failure before OnDrop and the spool after it, so only
	// the spool's new failures are shared out.
	for _, snapshot := range r.buffers {
		now.Permanent += snapshot().Permanent
	}
	now.Permanent = min(now.Permanent, now.Failed-r.last.Exhausted)
	now.Exhausted = now.Failed - now.Permanent
	r.last = now
	return now
}

// age returns how long ago a record was stored, or zero if it cannot be read.
func (r *relay[T]) age(l *ledger, number uint64) (age time.Duration) {
	r.reading.RLock()
	defer r.reading.RUnlock()
	if number >= l.Next || r.closed == len(r.buffers) {
		return 0
	}
	_ = r.spool.writer.file.read(number, l.Next, func(f frame) bool { // The feeder reports damage.
		age = max(time.Since(time.Unix(0, f.stored)), 0)
		return false
	})
	return age
}
