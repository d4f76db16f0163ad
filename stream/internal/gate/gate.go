// Package gate bounds the calls that a store has in progress.
package gate

import (
	"context"

	"github.com/sheaf/sheaf/internal/cause"
)

// A Gate lets in as many callers as its capacity, in the order they came.
type Gate chan struct{}

// Enter waits for a place, or returns why ctx ended.
func (g Gate) Enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return cause.Ended(ctx)
	}
}

// Release gives a place back.
func (g Gate) Release() { <-g }
