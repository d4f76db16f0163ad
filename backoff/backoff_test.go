package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf/backoff"
)

const ms = time.Millisecond

var (
	errDown     = errors.New("server is down")
	errRejected = errors.New("request rejected")
)

// run calls Do on a virtual clock. Each attempt returns the next verdict, and the last one repeats.
func run(t *testing.T, p backoff.Policy, verdicts ...error) (pauses []time.Duration, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		attempts, last := 0, time.Now()
		_, err = backoff.Do(t.Context(), p, func(context.Context) (int, error) {
			if attempts > 0 {
				pauses = append(pauses, time.Since(last))
			}
			attempts, last = attempts+1, time.Now()
			return 0, verdicts[min(attempts, len(verdicts))-1]
		})
		if idle := time.Since(last); idle != 0 {
			t.Errorf("Do paused for %v after its last attempt", idle)
		}
	})
	return pauses, err
}

func TestPausesAndOutcome(t *testing.T) {
	exact := backoff.Policy{Jitter: backoff.NoJitter}
	wrap := func(err error) error { return fmt.Errorf("wrapped: %w", err) }
	for name, tc := range map[string]struct {
		policy   backoff.Policy
		verdicts []error
		pauses   []time.Duration
		want     error
	}{
		"success at once":    {exact, []error{nil}, nil, nil},
		"success on a retry": {exact, []error{errDown, errDown, nil}, []time.Duration{100 * ms, 200 * ms}, nil},
		"five attempts by default, and the last cause": {
			exact, []error{errDown, errRejected}, []time.Duration{100 * ms, 200 * ms, 400 * ms, 800 * ms}, errRejected,
		},
		"one attempt": {backoff.Policy{Attempts: 1}, []error{errDown}, nil, errDown},
		"capped by Max": {
			backoff.Policy{Initial: 3 * ms, Max: 10 * ms, Jitter: backoff.NoJitter},
			[]error{errDown}, []time.Duration{3 * ms, 6 * ms, 10 * ms, 10 * ms}, errDown,
		},
		"capped at 30 s by default": {
			backoff.Policy{Attempts: 3, Initial: 20 * time.Second, Jitter: backoff.NoJitter},
			[]error{errDown}, []time.Duration{20 * time.Second, 30 * time.Second}, errDown,
		},
		"permanent": {exact, []error{errDown, wrap(backoff.Permanent(errRejected))}, []time.Duration{100 * ms}, errRejected},
		"RetryAfter beats Max and jitter": {
			backoff.Policy{Attempts: 3, Max: time.Second, Jitter: 1},
			[]error{wrap(backoff.RetryAfter(time.Hour, errDown))}, []time.Duration{time.Hour, time.Hour}, errDown,
		},
		"permanent beats RetryAfter": {exact, []error{backoff.RetryAfter(time.Hour, backoff.Permanent(errRejected))}, nil, errRejected},
	} {
		t.Run(name, func(t *testing.T) {
			pauses, err := run(t, tc.policy, tc.verdicts...)
			if !slices.Equal(pauses, tc.pauses) || !errors.Is(err, tc.want) {
				t.Errorf("got %v after pauses %v, want %v after %v", err, pauses, tc.want, tc.pauses)
			}
		})
	}
}

func TestRetryIfSeesEachFailureAndCanEndTheRound(t *testing.T) {
	var seen []int
	_, err := run(t, backoff.Policy{RetryIf: func(err error, attempt int) bool {
		seen = append(seen, attempt)
		return errors.Is(err, errDown)
	}}, errDown, errDown, errRejected)
	if !errors.Is(err, errRejected) || !slices.Equal(seen, []int{1, 2, 3}) {
		t.Errorf("got %v after attempts %v, want the rejection after 1, 2 and 3", err, seen)
	}
}

func TestJitterSpreadsAPauseBothWaysWithinItsShare(t *testing.T) {
	for jitter, spread := range map[float64]time.Duration{0: 25 * ms, 0.5: 50 * ms, 1: 100 * ms} {
		var firsts []time.Duration
		for range 500 {
			pauses, _ := run(t, backoff.Policy{Attempts: 2, Jitter: jitter}, errDown)
			firsts = append(firsts, pauses[0])
		}
		for _, reach := range []time.Duration{100*ms - slices.Min(firsts), slices.Max(firsts) - 100*ms} {
			if reach > spread || reach < spread*8/10 {
				t.Errorf("Jitter %v: pauses run from %v to %v, want 100ms ± %v", jitter, slices.Min(firsts), slices.Max(firsts), spread)
			}
		}
	}
}

func TestNoPauseOverflowsOrPassesMax(t *testing.T) {
	pauses, _ := run(t, backoff.Policy{Attempts: 2000, Max: time.Minute}, errDown)
	late := pauses[20:]
	if low, high := slices.Min(late), slices.Max(late); low < 45*time.Second || high > time.Minute || low == high {
		t.Errorf("late pauses run from %v to %v, want a spread between 45s and 1m", low, high)
	}
}

func TestLongestPauseDoesNotWrapAround(t *testing.T) {
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			attempts := 0
			_, err := backoff.Do(ctx, backoff.Policy{Initial: math.MaxInt64, Max: math.MaxInt64}, func(context.Context) (int, error) {
				attempts++
				return 0, errDown
			})
			if attempts != 1 || !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("got %v after %d attempts, want the deadline after one", err, attempts)
			}
		})
	}
}

func TestEndOfTheContextCutsAPauseShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(150*ms, cancel)
		start := time.Now()
		_, err := backoff.Do(ctx, backoff.Policy{}, func(context.Context) (int, error) { return 0, errDown })
		if !errors.Is(err, context.Canceled) || !errors.Is(err, errDown) || time.Since(start) != 150*ms {
			t.Errorf("got %v after %v, want the cancellation and the cause after 150ms", err, time.Since(start))
		}
	})
}

func TestDoPassesTheContextInAndTheValueOut(t *testing.T) {
	type key struct{}
	got, err := backoff.Do(context.WithValue(t.Context(), key{}, "value"), backoff.Policy{}, func(ctx context.Context) (string, error) {
		return fmt.Sprint(ctx.Value(key{})), nil
	})
	if got != "value" || err != nil {
		t.Errorf(`got %q, %v; want "value", nil`, got, err)
	}
}

func TestInvalidPolicyIsRefusedByName(t *testing.T) {
	for _, tc := range []struct {
		field  string
		policy backoff.Policy
	}{
		{"Attempts", backoff.Policy{Attempts: -1}},
		{"Initial", backoff.Policy{Initial: -1}},
		{"Initial", backoff.Policy{Initial: time.Minute, Max: time.Second}},
		{"Max", backoff.Policy{Max: -1}},
		{"Jitter", backoff.Policy{Jitter: 1.01}},
		{"Jitter", backoff.Policy{Jitter: -0.3}},
		{"Jitter", backoff.Policy{Jitter: math.NaN()}},
	} {
		// An attempt would succeed, so an error shows that none was made.
		if _, err := run(t, tc.policy, nil); err == nil || !strings.Contains(err.Error(), tc.field) {
			t.Errorf("%+v: got %v, want an error that names %s", tc.policy, err, tc.field)
		}
	}
}

func TestMarksKeepTheCauseAndLeaveNilAlone(t *testing.T) {
	for name, mark := range map[string]func(error) error{
		"Permanent":  backoff.Permanent,
		"RetryAfter": func(err error) error { return backoff.RetryAfter(time.Second, err) },
	} {
		if err := mark(errDown); !errors.Is(err, errDown) || !strings.Contains(err.Error(), errDown.Error()) {
			t.Errorf("%s hides its cause: %v", name, err)
		}
		if err := mark(nil); err != nil {
			t.Errorf("%s of nil = %v", name, err)
		}
	}
}
