// Package following tells a store that a read is a follower's. It does so in the
// context, so that the read still passes through whatever wraps the store.
package following

import "context"

type key struct{}

// Mark returns a context for reads that may be answered with what the process has
// lately heard of the stream. The reader must be watching it.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// IsMarked reports whether ctx comes from Mark.
func IsMarked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
