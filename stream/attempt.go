package stream

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/retry"
)

// patience is the account of the attempts at one call to a store. It only says
// when to stop; the engine, or backoff.Do, makes the pauses.
type patience struct {
	cfg      *Config
	began    time.Time
	attempts int
	spent    time.Duration
	counted  time.Time     // up to when
	asked    time.Duration // the last failure's RetryAfter
}

// pacing is the policy for whoever makes the pauses.
func (c *Config) pacing() backoff.Policy {
	return backoff.Policy{Attempts: sheaf.Unlimited, Initial: c.Retry.Initial, Max: c.Retry.Max, Jitter: c.Retry.Jitter}
}

// attempt runs call. Its error is marked permanent if there is to be no other.
func (p *patience) attempt(ctx context.Context, call func(context.Context) error) error {
	if p.attempts++; p.attempts == 1 {
		p.began = time.Now()
		p.counted = p.began
	}
	ctx, stop := context.WithTimeout(ctx, p.cfg.Timeout)
	defer stop()
	err := call(ctx)
	if err != nil && (isRefusal(err) || retry.Policy(p.cfg.Retry).Hopeless(err, p.attempts) ||
		p.attempts == p.cfg.Retry.Attempts || p.runsOut(err)) {
		return backoff.Permanent(err)
	}
	return err
}

// runsOut counts the time up to the end of a failed attempt, and reports whether
// that is all. An attempt and the pause before it count for no more than they are
// allowed. Any longer, and it was this process that stood still, and not the store.
func (p *patience) runsOut(err error) bool {
	now := time.Now()
	elapsed, pause := now.Sub(p.counted), max(p.cfg.Retry.Max, p.asked)
	if elapsed-pause > p.cfg.Timeout {
		elapsed = pause + p.cfg.Timeout
	}
	p.spent, p.counted, p.asked = p.spent+elapsed, now, marks.Read(err).Pause
	return p.spent >= p.cfg.RetryFor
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

// prepare makes a the next append, in the producer's name.
func (p *producer) prepare(a Append) {
	a.Producer, a.Epoch, a.Nonce = p.cfg.Producer, p.cfg.Epoch, rand.Uint64()
	p.next, p.patience, p.inDoubt = a, patience{cfg: p.cfg}, false
}

// aside returns a producer of the same name that is ready to send a. It shares
// no state with p, which the handler may be using.
func (p *producer) aside(a Append) *producer {
	other := &producer{store: p.store, name: p.name, cfg: p.cfg}
	other.prepare(a)
	return other
}

// insist makes attempts at the next append until it is written or given up.
func (p *producer) insist(ctx context.Context) (last int64, err error) {
	return backoff.Do(ctx, p.cfg.pacing(), p.send)
}

var errOutrun = fmt.Errorf("%w: more producers wrote meanwhile than the store remembers", ErrNotWritten)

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
		if errors.Is(err, ErrForgotten) && !earlier && !errors.Is(err, sheaf.ErrInDoubt) {
			// No copy can have landed, so it may go again as an append that begins now.
			p.next.NotBefore, p.endAt, err = 0, time.Time{}, errOutrun
		}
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
