package stream

import (
	"context"
	"errors"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/retry"
)

// patience is the account of the attempts at one call to a store. It only says
// when to stop; the engine, or backoff.Do, makes the pauses.
type patience struct {
	cfg      *Config
	began    time.Time
	attempts int
}

// pacing is the policy for whoever makes the pauses.
func (c *Config) pacing() backoff.Policy {
	return backoff.Policy{Attempts: sheaf.Unlimited, Initial: c.Retry.Initial, Max: c.Retry.Max, Jitter: c.Retry.Jitter}
}

// attempt runs call. Its error is marked permanent if there is to be no other.
func (p *patience) attempt(ctx context.Context, call func(context.Context) error) error {
	if p.attempts++; p.attempts == 1 {
		p.began = time.Now()
	}
	ctx, stop := context.WithTimeout(ctx, p.cfg.Timeout)
	defer stop()
	err := call(ctx)
	if err != nil && (isRefusal(err) || retry.Policy(p.cfg.Retry).Hopeless(err, p.attempts) ||
		p.attempts == p.cfg.Retry.Attempts || time.Since(p.began) >= p.cfg.RetryFor) {
		return backoff.Permanent(err)
	}
	return err
}

// A producer makes one writer's appends, one at a time.
type producer struct {
	store Store
	name  string
	cfg   *Config

	next     Append // fixed from its first attempt until it is written
	patience patience
	inDoubt  bool // an attempt at next may have landed

	end   int64     // an offset that the stream had reached...
	endAt time.Time // ...at this time
}

// staleEnd is when a producer looks at the stream's end again before it writes.
// An old one would make a store that has forgotten the producer refuse it.
const staleEnd = 5 * time.Second

// prepare makes the next append of records, or a seal if there are none.
func (p *producer) prepare(records [][]byte, previous int64) {
	p.next = Append{
		Producer: p.cfg.Producer, Epoch: p.cfg.Epoch, Sequence: p.next.Sequence + 1,
		Records: records, Seal: len(records) == 0, Previous: previous,
	}
	p.patience, p.inDoubt = patience{cfg: p.cfg}, false
}

// send makes one attempt at the next append.
func (p *producer) send(ctx context.Context) (last int64, err error) {
	err = p.patience.attempt(ctx, func(ctx context.Context) error {
		if p.next.NotBefore == 0 {
			if err := p.findEnd(ctx); err != nil {
				return err
			}
			p.next.NotBefore = p.end + 1
		}
		earlier := p.inDoubt
		p.inDoubt = true // in case the store panics
		last, err = p.store.Append(ctx, p.name, p.next)
		p.inDoubt = mayHaveLanded(err, earlier)
		return err
	})
	if err == nil && p.patience.attempts == 1 {
		p.end, p.endAt = last, p.patience.began
	}
	return last, err
}

func (p *producer) findEnd(ctx context.Context) error {
	if time.Since(p.endAt) < staleEnd {
		return nil
	}
	page, err := p.store.Read(ctx, p.name, 1, 0)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	p.end, p.endAt = page.Last, time.Now()
	return nil
}

// mayHaveLanded tells from an attempt's error whether it, or an earlier one,
// could have written.
func mayHaveLanded(err error, earlier bool) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, sheaf.ErrInDoubt) || errors.Is(err, ErrForgotten):
		return true
	case errors.Is(err, ErrSealed): // a repeat would have been recognised first
		return false
	}
	return earlier || !isRefusal(err) && !errors.Is(err, ErrNotWritten)
}
