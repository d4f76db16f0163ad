package spool

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// room shares out the bytes that the file may hold, first come first served.
type room struct {
	limit int64
	free  *semaphore.Weighted

	mu   sync.Mutex
	debt int64 // held beyond the limit
}

func newRoom(limit, used int64) *room {
	r := &room{limit: limit, free: semaphore.NewWeighted(limit)}
	r.free.TryAcquire(min(used, limit))
	r.debt = max(used-limit, 0)
	return r
}

func (r *room) tryTake(n int64) bool { return r.free.TryAcquire(n) }

// take waits for n bytes. More than the whole limit is given once the file is empty.
func (r *room) take(ctx context.Context, n int64) error {
	err := r.free.Acquire(ctx, min(n, r.limit))
	if err == nil {
		r.borrow(max(n-r.limit, 0))
	}
	return err
}

// borrow takes n bytes past the limit.
func (r *room) borrow(n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.debt += n
}

func (r *room) give(n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	repaid := min(n, r.debt)
	r.debt -= repaid
	r.free.Release(n - repaid)
}
