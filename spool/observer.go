package spool

import (
	"context"
	"time"

	"github.com/sheaf/sheaf"
)

// A relay observes a spool's two buffers, and tells the user's observer about
// the spool as a whole, the backlog on disk included.
type relay[T any] struct {
	spool   *Spool[T]
	buffers []func() sheaf.Snapshot
}

func (r *relay[T]) Watch(snapshot func() sheaf.Snapshot) (closed func()) {
	r.buffers = append(r.buffers, snapshot)
	return nil
}

func (r *relay[T]) Attempt(ctx context.Context, a sheaf.Attempt) (context.Context, func(error)) {
	a.Waited = max(a.Waited, r.oldest())
	return r.spool.cfg.Observer.Attempt(ctx, a)
}

func (r *relay[T]) snapshot() sheaf.Snapshot {
	whole := sheaf.Snapshot{Stats: r.spool.Stats(), Oldest: r.oldest()}
	for _, snapshot := range r.buffers {
		whole.Permanent += snapshot().Permanent
	}
	whole.Permanent = min(whole.Permanent, whole.Failed) // which follows once OnDrop has returned
	whole.Exhausted = whole.Failed - whole.Permanent
	return whole
}

// oldest returns the age of the oldest record, or zero if there is none to read.
func (r *relay[T]) oldest() (age time.Duration) {
	w := r.spool.writer
	l := w.snapshot()
	_ = w.file.read(l.oldest(), l.Next, func(f frame) bool {
		age = max(time.Since(time.Unix(0, f.stored)), 0)
		return false
	})
	return age
}
