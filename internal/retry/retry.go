// Package retry holds the arithmetic that package backoff and the engine share.
package retry

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/sheaf/sheaf/internal/marks"
)

// NoJitter is the Jitter that asks for exact pauses.
const NoJitter = -1

// Policy mirrors backoff.Policy, which documents it.
type Policy struct {
	Attempts int
	Initial  time.Duration
	Max      time.Duration
	Jitter   float64
	RetryIf  func(err error, attempt int) bool
}

// Resolve checks p and fills in its defaults. An error starts with the name of
// the field at fault.
func (p Policy) Resolve() (Policy, error) {
	switch {
	case p.Attempts < 0:
		return p, fmt.Errorf("%s is negative: %d", "Attempts", p.Attempts)
	case p.Initial < 0:
		return p, fmt.Errorf("%s is negative: %v", "Initial", p.Initial)
	case p.Max < 0:
		return p, fmt.Errorf("%s is negative: %v", "Max", p.Max)
	case p.Max > 0 && p.Initial > p.Max:
		return p, fmt.Errorf("%s (%v) is longer than Max (%v)", "Initial", p.Initial, p.Max)
	case p.Jitter != NoJitter && (p.Jitter < 0 || p.Jitter > 1 || math.IsNaN(p.Jitter)):
		return p, fmt.Errorf("%s is %v, not NoJitter or between 0 and 1", "Jitter", p.Jitter)
	}
	p.Attempts = cmp.Or(p.Attempts, 5)
	p.Initial = cmp.Or(p.Initial, 100*time.Millisecond)
	p.Max = cmp.Or(p.Max, max(30*time.Second, p.Initial))
	p.Jitter = max(cmp.Or(p.Jitter, 0.25), 0)
	return p, nil
}

// Pause returns the nth pause of a resolved policy, counting from 1.
func (p Policy) Pause(n int) time.Duration {
	pause := p.Max
	if doublings := n - 1; p.Initial <= p.Max>>doublings {
		pause = p.Initial << doublings
	}
	// Cutting the range at Max, not the result, keeps clients spread out there.
	spread := min(time.Duration(float64(pause/2)*p.Jitter)*2, pause)
	if spread <= 0 {
		return pause
	}
	return pause - spread + time.Duration(rand.Uint64N(uint64(spread)+uint64(min(spread, p.Max-pause))))
}

// Declines reports whether RetryIf makes err, from the given attempt,
// permanent. It runs user code.
func (p Policy) Declines(err error, attempt int) bool {
	return p.RetryIf != nil && !p.RetryIf(err, attempt)
}

// Hopeless reports whether err, from the given attempt, must not be retried.
// It runs user code.
func (p Policy) Hopeless(err error, attempt int) bool {
	return marks.Read(err).Permanent || p.Declines(err, attempt)
}

// IsZero reports whether p sets nothing.
func (p Policy) IsZero() bool {
	return p.Attempts == 0 && p.Initial == 0 && p.Max == 0 && p.Jitter == 0 && p.RetryIf == nil
}
