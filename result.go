package sheaf

import (
	"context"

	"github.com/sheaf/sheaf/internal/shell"
)

// A Result is the answer to one item of a [Batcher], now or later. It resolves
// exactly once, however the item ends. It may be copied, shared between
// goroutines, read many times or ignored.
type Result[Out any] struct {
	place shell.Result[Out]
}

// Wait returns the item's answer, or why there is none. The error matches
// ErrInDoubt if the item may have landed all the same. That is so if ctx ends
// first, since the item goes on. Wait returns ErrReentrant where a handler or
// callback would have to wait for itself.
func (r Result[Out]) Wait(ctx context.Context) (Out, error) { return r.place.Wait(ctx) }

// Done returns a channel for a select, which is closed when Wait would return
// at once.
func (r Result[Out]) Done() <-chan struct{} { return r.place.Done() }
