// Package spool provides a buffer that survives a crash. Add returns once its
// item is synced to disk, and the item stays there until the handler has
// confirmed it.
package spool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/fields"
)

// Errors of a spool's file. None of them causes anything to be deleted.
var (
	// ErrInUse means that another spool, in this process or another, has the file open.
	ErrInUse = errors.New("spool: the file is in use")

	// ErrFormat means that the file is no spool, or is in a newer format.
	ErrFormat = errors.New("spool: unknown format")

	// ErrDamaged means that a record or the file's structure fails its checks.
	// See [Salvage].
	ErrDamaged = errors.New("spool: the file is damaged")
)

// Config holds the settings of a [Spool]. The zero Config is ready to use. A
// field without a comment is as in [sheaf.Config].
type Config[T any] struct {
	// Encode and Decode, set together, turn items into records and back. Nil
	// means JSON, which replaces the bytes of a string that are not UTF-8.
	// Encode must not reuse the record's memory, and Decode may keep it.
	Encode func(item T) ([]byte, error)
	Decode func(record []byte) (T, error)

	MaxSize int
	MaxWait time.Duration

	// MaxBytes is the most bytes of records in a batch, and so in one record.
	// Zero means 8 MiB. A few batches are in memory at a time.
	MaxBytes int

	// MaxQueuedBytes bounds the records on disk, with 10 bytes on top of each;
	// past it, Add waits. Zero means 1 GiB.
	MaxQueuedBytes int

	MaxInFlight int
	Timeout     time.Duration
	Retry       backoff.Policy

	// FailurePolicy is Keep by default. An item that is given up leaves the
	// file. Halt stops only the delivery: adds go on to disk.
	FailurePolicy sheaf.FailurePolicy

	// OnError also hears of failures of the file.
	OnError func(ctx context.Context, err error)

	// OnDrop gets the items that are given up, before they leave the file.
	// What is left at Close stays there, and does not come here.
	OnDrop func(ctx context.Context, items []T, reason error)

	Logger   *slog.Logger
	Observer sheaf.Observer
}

const (
	defaultMaxSize        = 100
	defaultMaxBytes       = 8 << 20
	defaultMaxQueuedBytes = 1 << 30
)

// resolve checks what package sheaf will not, and fills in the defaults.
func (c Config[T]) resolve() (Config[T], error) {
	switch {
	case (c.Encode == nil) != (c.Decode == nil):
		return c, errors.New("spool: Encode and Decode must be set together")
	case c.MaxQueuedBytes < 0:
		return c, fmt.Errorf("spool: MaxQueuedBytes is negative: %d", c.MaxQueuedBytes)
	case c.Timeout < 0:
		return c, fmt.Errorf("spool: Timeout is negative: %v", c.Timeout)
	case c.Encode == nil:
		c.Encode = func(item T) ([]byte, error) { return json.Marshal(&item) }
		c.Decode = func(record []byte) (item T, err error) {
			err = json.Unmarshal(record, &item)
			return item, err
		}
	}
	c.MaxSize = cmp.Or(c.MaxSize, defaultMaxSize)
	c.MaxBytes = cmp.Or(c.MaxBytes, defaultMaxBytes)
	c.MaxQueuedBytes = cmp.Or(c.MaxQueuedBytes, defaultMaxQueuedBytes)
	return c, nil
}

// batching returns the settings for the buffers between the file and the handler.
func (c Config[T]) batching() sheaf.Config[record[T]] {
	cfg := fields.Copy[sheaf.Config[record[T]]](c)
	cfg.SizeOf, cfg.ReuseBatches = func(r record[T]) int { return r.size }, true
	cfg.MaxQueued, cfg.MaxQueuedBytes = sheaf.Unlimited, sheaf.Unlimited // The feeder bounds them.
	if c.Timeout != 0 {
		cfg.Timeout = sheaf.NoTimeout // It is deliver that applies it, so as not to count the disk's time.
	}
	return cfg
}
