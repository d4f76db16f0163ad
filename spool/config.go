// Package spool provides buffers that survive a crash. An add returns once its
// item is synced to disk, and the item stays there until the handler has
// confirmed it. A [Spool] is one queue, and a [Keyed] has one for each key.
package spool

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/codec"
	"github.com/sheaf/sheaf/internal/fields"
	"github.com/sheaf/sheaf/internal/shell"
	"github.com/sheaf/sheaf/spool/internal/store"
)

// Errors of a spool's file.
var (
	// ErrInUse means that another spool, in this process or another, has the file open.
	ErrInUse = store.ErrInUse

	// ErrFormat means that the file is no spool, is in a newer format, or has keys
	// where none are expected or the reverse. It is left unchanged.
	ErrFormat = store.ErrFormat

	// ErrDamaged means that a record or the file's structure fails its checks.
	// Opening the file recovers what is intact, and reports the rest with this error.
	ErrDamaged = store.ErrDamaged
)

// Config holds the settings of a [Spool]. The zero Config is ready to use. A
// field without a comment is as in [sheaf.Config].
type Config[T any] struct {
	// Encode and Decode, set together, turn items into records and back. Nil
	// means JSON, and an add is then refused if JSON would lose any of its data.
	// Encode must not reuse the record's memory, and Decode may keep it.
	//
	// Decode runs for each attempt, and may run on several goroutines at once. A
	// record that it fails on is reported, and stays in the file for the next Open.
	Encode func(item T) ([]byte, error)
	Decode func(record []byte) (T, error)

	MaxSize int
	MaxWait time.Duration

	// MaxBytes is the most bytes of records in a batch, and so in one record.
	// Zero means 8 MiB. Only the batches that a handler is working on are in memory.
	MaxBytes int

	// MaxQueuedBytes bounds the records that are waiting or under way, with 10
	// bytes on top of each; past it, Add waits. Zero means 1 GiB.
	MaxQueuedBytes int

	MaxInFlight int
	Timeout     time.Duration
	Retry       backoff.Policy

	// FailurePolicy is Keep by default. An item that is given up leaves the
	// file. Halt stops only the delivery: adds go on to disk.
	FailurePolicy sheaf.FailurePolicy

	// OnError also hears of damage, of records that are set aside, and of other
	// failures of the file, whether or not a flush is waiting.
	OnError func(ctx context.Context, err error)

	// OnDrop gets the items that are given up, before they leave the file.
	// What is left at Close stays there, and does not come here.
	OnDrop func(ctx context.Context, items []T, reason error)

	Logger   *slog.Logger
	Observer sheaf.Observer
}

// KeyedConfig holds the settings of a [Keyed] spool. A field without a comment
// is as in [Config], and applies to each key's batches.
type KeyedConfig[K comparable, T any] struct {
	Encode func(item T) ([]byte, error)
	Decode func(record []byte) (T, error)

	MaxSize  int
	MaxWait  time.Duration
	MaxBytes int

	// MaxQueuedBytes bounds the records of all keys together, each with its key
	// and 11 bytes on top. Once the keys that are failing hold half, only their
	// adds wait. Zero means 1 GiB.
	MaxQueuedBytes int

	// MaxQueuedBytesPerKey bounds those of one key. Zero means a tenth of
	// MaxQueuedBytes, or MaxBytes if that is more, but at most half.
	MaxQueuedBytesPerKey int

	// MaxInFlight is as in [sheaf.KeyedConfig].
	MaxInFlight int

	Timeout time.Duration
	Retry   backoff.Policy

	// FailurePolicy applies to each key alone: Halt halts only the key that failed.
	FailurePolicy sheaf.FailurePolicy

	// OnError gets the zero key with a failure of the file that concerns no one key.
	OnError func(ctx context.Context, key K, err error)

	OnDrop   func(ctx context.Context, key K, items []T, reason error)
	Logger   *slog.Logger
	Observer sheaf.Observer
}

// withOneKey returns c as the settings of a spool whose items all have the same key.
func (c Config[T]) withOneKey() KeyedConfig[shell.Unkeyed, T] {
	keyed := fields.Copy[KeyedConfig[shell.Unkeyed, T]](c)
	if c.OnError != nil {
		keyed.OnError = func(ctx context.Context, _ shell.Unkeyed, err error) { c.OnError(ctx, err) }
	}
	if c.OnDrop != nil {
		keyed.OnDrop = func(ctx context.Context, _ shell.Unkeyed, items []T, reason error) { c.OnDrop(ctx, items, reason) }
	}
	return keyed
}

// resolve fills in the defaults that are a spool's own. The shell sees to the rest.
func (c KeyedConfig[K, T]) resolve() (KeyedConfig[K, T], error) {
	if (c.Encode == nil) != (c.Decode == nil) {
		return c, errors.New("spool: Encode and Decode must be set together")
	}
	if c.Encode == nil {
		c.Encode, c.Decode = codec.JSON[T]()
	}
	c.MaxBytes = cmp.Or(c.MaxBytes, 8<<20)
	c.MaxQueuedBytes = cmp.Or(c.MaxQueuedBytes, 1<<30)
	return c, nil
}

func (c KeyedConfig[K, T]) settings() shell.Settings {
	settings := fields.Copy[shell.Settings](c)
	settings.MaxQueued = sheaf.Unlimited // Only bytes count.
	return settings
}
