package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/fields"
	"github.com/sheaf/sheaf/internal/retry"
)

// NoWait is the MaxWait that writes each value as soon as the store is free.
const NoWait time.Duration = -1

// Config holds the settings of a [Publisher]. The zero Config is ready to use.
type Config struct {
	// MaxSize is the most values in a batch. Zero means 1000.
	MaxSize int

	// MaxWait is how long a value waits for company. Zero means 100 ms; see NoWait.
	MaxWait time.Duration

	// MaxQueued is the most values waiting; past it, Push blocks. Zero means
	// 10000, or four full batches if that is more.
	MaxQueued int

	// RetryFor is how long an append is sent again after storage errors, from
	// its first attempt. Zero means two minutes, which outlasts a failover.
	RetryFor time.Duration

	// Retry paces those attempts. Here a zero Attempts means as many as there
	// is time for, a zero Initial 50 ms and a zero Max 1 s.
	Retry backoff.Policy

	// Timeout bounds one attempt. Zero means 5 s.
	Timeout time.Duration

	// Producer and Epoch, given together, name the writer. Each new publisher of
	// that name needs a higher Epoch, and its first append fences the earlier
	// ones. By default a publisher is a new, anonymous producer.
	Producer string
	Epoch    int64

	// OnError is told of a failure that no Flush or Close is waiting to hear
	// of. It runs on a goroutine of its own, and may use the publisher. If it
	// is nil, the failure is logged.
	OnError func(ctx context.Context, err error)

	// Logger is where that goes. Nil means slog.Default().
	Logger *slog.Logger

	// Observer, if set, gets metrics and traces: see package otelsheaf.
	Observer sheaf.Observer
}

const (
	defaultMaxSize  = 1000
	defaultMaxWait  = 100 * time.Millisecond
	defaultRetryFor = 2 * time.Minute
	defaultTimeout  = 5 * time.Second
	firstPause      = 50 * time.Millisecond
	longestPause    = time.Second
)

// resolve checks what package sheaf will not, and fills in the defaults.
func (c Config) resolve() (Config, error) {
	switch {
	case c.RetryFor < 0:
		return c, fmt.Errorf("stream: RetryFor is negative: %v", c.RetryFor)
	case c.Timeout < 0:
		return c, fmt.Errorf("stream: Timeout is negative: %v", c.Timeout)
	case c.Producer == "" && c.Epoch != 0:
		return c, errors.New("stream: Epoch needs a Producer")
	case c.Producer != "" && c.Epoch < 1:
		return c, fmt.Errorf("stream: Producer needs an Epoch of 1 or more, not %d", c.Epoch)
	case c.Producer == "":
		c.Producer, c.Epoch = rand.Text(), 1
	}
	if _, err := retry.Policy(c.Retry).Resolve(); err != nil {
		return c, fmt.Errorf("stream: Retry.%w", err)
	}
	c.MaxSize = cmp.Or(c.MaxSize, defaultMaxSize)
	if c.MaxWait = cmp.Or(c.MaxWait, defaultMaxWait); c.MaxWait == NoWait {
		c.MaxWait = 0
	}
	c.RetryFor = cmp.Or(c.RetryFor, defaultRetryFor)
	c.Timeout = cmp.Or(c.Timeout, defaultTimeout)
	c.Retry.Max = cmp.Or(c.Retry.Max, max(longestPause, c.Retry.Initial))
	c.Retry.Initial = cmp.Or(c.Retry.Initial, min(firstPause, c.Retry.Max))
	return c, checkName("producer", c.Producer)
}

// batching returns the settings for the buffer of a publisher.
func batching[T any](c Config) sheaf.Config[T] {
	settings := fields.Copy[sheaf.Config[T]](c)
	settings.Retry, settings.FailurePolicy = c.pacing(), sheaf.Halt
	settings.Timeout = sheaf.NoTimeout // Ours is for each call to the store, and a pump may take its time.
	return settings
}
