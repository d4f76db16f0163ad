package stream

import (
	"context"
)

// A Store keeps streams by name. It is safe for concurrent use, and makes one
// attempt at each call: its callers retry, unless the error matches one of this
// package's refusals or is marked by backoff.Permanent.
//
// Package streamtest checks an implementation.
type Store interface {
	// Append adds all of a's records to the stream or none, making the stream
	// if need be, and returns the offset of the last. It first applies
	// [Append.Check] and then, atomically with the write, [Append.Admit].
	// It does not keep a's memory.
	Append(ctx context.Context, name string, a Append) (last int64, err error)

	// Read describes the stream, or returns ErrNotFound. If the record at from
	// exists and limit is positive, the page holds it and up to limit records
	// in all; the store may give fewer, to bound their size.
	Read(ctx context.Context, name string, from int64, limit int) (Page, error)

	// Watch returns a channel that receives soon after each append to the
	// stream, which need not exist yet, until ctx ends. Signals may be merged or
	// spurious. If watching begins late or is interrupted, one is due when it
	// begins. Followers also poll, so a lost signal only delays them.
	Watch(ctx context.Context, name string) <-chan struct{}

	// Limits returns the bounds of one append.
	Limits() Limits
}

// Limits bound one append. All are positive.
type Limits struct {
	Records     int // how many
	RecordBytes int // the size of each
	Bytes       int // their sum; no less than RecordBytes
}

// A Page is a stream's state at one moment, with some of its records.
type Page struct {
	// ID tells this stream from others that have had or will have its name.
	ID string

	// First and Last are the offsets of the records kept. With none, First is Last+1.
	First, Last int64

	Sealed bool

	// Records begin at the offset that was asked for. They are the caller's to keep.
	Records [][]byte
}
