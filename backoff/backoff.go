// Package backoff says when to try again. A [Policy] configures the retries of
// every type in Sheaf, and [Do] applies one to a single call.
package backoff

import (
	"context"
	"fmt"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/retry"
)

// NoJitter is the Jitter that asks for exact pauses.
const NoJitter = retry.NoJitter

// A Policy describes one round of attempts. The zero Policy makes five, with
// pauses of about 100, 200, 400 and 800 ms between them.
type Policy struct {
	// Attempts is the number of attempts in a round, the first included.
	// Zero means 5.
	Attempts int

	// Initial is the first pause. Each later one is twice as long.
	// Zero means 100 ms.
	Initial time.Duration

	// Max caps a pause, jitter included. Zero means 30 s, or Initial if that
	// is longer.
	Max time.Duration

	// Jitter is the share, up to 1, by which a pause varies either way.
	// Zero means 0.25; see NoJitter.
	Jitter float64

	// RetryIf, if set, is asked about each error. False makes the error
	// permanent. The first attempt is number 1.
	RetryIf func(err error, attempt int) bool
}

// Do calls f until it succeeds, fails permanently or has used p's attempts,
// and returns what the last call returned. If ctx ends first, the error
// matches both the context's error and f's last one. Do does not call f with a
// context that has already ended.
func Do[T any](ctx context.Context, p Policy, f func(context.Context) (T, error)) (T, error) {
	var result T
	policy, err := retry.Policy(p).Resolve()
	if err != nil {
		return result, fmt.Errorf("backoff: Policy.%w", err)
	}
	for attempt := 1; ctx.Err() == nil; attempt++ {
		result, err = f(ctx)
		if err == nil || policy.Hopeless(err, attempt) || attempt == policy.Attempts {
			return result, err
		}
		_ = cause.Sleep(ctx, max(policy.Pause(attempt), marks.Read(err).Pause)) // The loop sees an end.
	}
	return result, cause.Chain(cause.Ended(ctx), err)
}

// Permanent marks err as a refusal that another attempt cannot change. The mark
// is found through wrapping. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return marks.Permanent(err)
}

// IsPermanent reports whether err carries the mark of Permanent.
func IsPermanent(err error) bool { return marks.Read(err).Permanent }

// RetryAfter marks err with a pause that the destination asked for. No attempt
// starts sooner, at this batch or any other of the buffer or key, whatever the
// Policy's Max and whoever flushes. The mark is found through wrapping.
// RetryAfter(d, nil) is nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return marks.After(d, err)
}
