package sheaf

import (
	"context"
	"time"
)

// An Observer sees inside buffers, for metrics and traces. Package otelsheaf has
// one. It is called for each attempt, never for an add, and sees no item or key.
// It must be safe for concurrent use.
type Observer interface {
	// Watch is called when a buffer is made. It may call snapshot at any time.
	// Close calls closed, unless it is nil, once the items' accounts are final.
	Watch(snapshot func() Snapshot) (closed func())

	// Attempt is called before the handler, which gets the context that it
	// returns. That must be derived from ctx. Ended, unless it is nil, gets the
	// handler's error. A panic in either is logged and affects no item.
	Attempt(ctx context.Context, a Attempt) (_ context.Context, ended func(error))
}

// A Snapshot is a buffer's state for an [Observer].
type Snapshot struct {
	Stats

	// Oldest is the age of the oldest item that is waiting or under way.
	Oldest time.Duration

	// The parts of Stats.Failed.
	Permanent int64 // given up for a permanent error
	Exhausted int64 // given up when their attempts ran out
	Abandoned int64 // left at Close
}

// An Attempt describes one call of a handler to an [Observer].
type Attempt struct {
	Items  int
	Retry  bool          // the handler has seen these items before
	Waited time.Duration // since the batch's first item was accepted
}
