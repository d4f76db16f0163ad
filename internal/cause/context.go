package cause

import (
	"context"
	"errors"
	"time"
)

// Ended says why ctx ended. The result matches ctx.Err even if the context was
// given a cause of its own.
func Ended(ctx context.Context) error {
	if custom := context.Cause(ctx); !errors.Is(custom, ctx.Err()) {
		return Chain(ctx.Err(), custom)
	}
	return context.Cause(ctx)
}

// Sleep waits for d, or returns why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return Ended(ctx)
	}
}

// Await waits until done is closed or ctx ends, and reports whether done is
// closed. Work that is done counts even if the context has ended too.
func Await(ctx context.Context, done <-chan struct{}) bool {
	ended := ctx.Done()
	if ended == nil {
		<-done
		return true
	}
	select {
	case <-done:
		return true
	case <-ended:
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}
