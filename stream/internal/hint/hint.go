// Package hint tells a store what it may do to make a call cheaper. Hints travel
// in the context, so that the call still passes through whatever wraps the store.
package hint

import "context"

// A Hint is a liberty that a store may take.
type Hint int

const (
	// Following allows a read to be answered with what the process has lately
	// heard of the stream. The reader is watching it.
	Following Hint = iota

	// Unhurried allows an append to wait a few milliseconds for those of other streams.
	Unhurried
)

// Give returns a context that carries h.
func (h Hint) Give(ctx context.Context) context.Context { return context.WithValue(ctx, h, true) }

// Given reports whether ctx carries h.
func (h Hint) Given(ctx context.Context) bool { return ctx.Value(h) != nil }
