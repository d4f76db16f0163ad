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

	// Sealed is set once the stream has ended. If an abort ended it, so is
	// Aborted, and Reason is the abort's.
	Sealed, Aborted bool
	Reason          string

	// Records begin at the offset that was asked for. They are the caller's to keep.
	Records [][]byte

	// Runs, oldest first, cover Records and the offset before them. With no
	// records they still cover that offset, if it is from First-1 to Last and the
	// limit is positive. A store that never uses an offset twice needs none.
	Runs []Run
}

// A Run is the records from First up to the next run. Its Tag tells them from
// others that have had or will have their offsets, as after a failover: two
// records with the same offset and tag are the same, and so are all before them.
// A record's tag never changes. Before the first run it is 0.
type Run struct {
	First int64
	Tag   uint64
}
