// Package pace makes a function run less often than it is called. A [Debouncer]
// waits for the calls to stop, and a [Throttler] keeps its runs apart. Both keep
// only the latest argument; to keep them all, use a sheaf.Buffer.
//
// For a plain func(), [Debounce] and [Throttle] take one line.
package pace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/internal/engine"
)

// Edge says at which end of a burst of calls the function runs.
type Edge int

const (
	// Leading runs the first call at once, on the caller's goroutine, and
	// ignores the rest.
	Leading Edge = iota + 1

	// Trailing runs the last call, later, on a goroutine of its own.
	Trailing

	// Both runs the first call at once and, if there was another, the last later.
	Both
)

// DebounceConfig holds the settings of a [Debouncer].
type DebounceConfig struct {
	// Wait is the silence that ends a burst. It is required.
	Wait time.Duration

	// MaxWait is the longest that a burst can put off its first pending call.
	// With Leading, a call that comes this long after the last run runs too.
	// Zero means no limit.
	MaxWait time.Duration

	// Edge defaults to Trailing.
	Edge Edge

	// Logger gets the panics that no caller does. Nil means slog.Default().
	Logger *slog.Logger
}

// A Debouncer runs a function once for each burst of calls.
type Debouncer[In, Out any] struct{ pacer pacer[In, Out] }

// NewDebouncer returns a debouncer for f. Runs of f never overlap. The function
// may use Call, Cancel and Pending, but not Flush or Close, which would wait for it.
func NewDebouncer[In, Out any](f func(In) Out, cfg DebounceConfig) (*Debouncer[In, Out], error) {
	switch {
	case cfg.Wait <= 0:
		return nil, fmt.Errorf("pace: Wait is %v, and must be positive", cfg.Wait)
	case cfg.MaxWait != 0 && cfg.MaxWait < cfg.Wait:
		return nil, fmt.Errorf("pace: MaxWait (%v) is shorter than Wait (%v)", cfg.MaxWait, cfg.Wait)
	}
	d := new(Debouncer[In, Out])
	t := timing{Window: cfg.Wait, MaxWait: cmp.Or(cfg.MaxWait, time.Duration(engine.Never)), Debounce: true}
	if err := d.pacer.init(f, t, cmp.Or(cfg.Edge, Trailing), cfg.Logger); err != nil {
		return nil, err
	}
	return d, nil
}

// Call asks for a run with in, and returns the result of the latest run that
// has ended, or the zero value. On a leading edge that is this call's own run,
// and a panic reaches the caller. If the function is still running then, the
// call runs after it instead. After Close, Call runs nothing.
func (d *Debouncer[In, Out]) Call(in In) Out { return d.pacer.Call(in) }

// Flush waits for a run in progress, then runs the pending call, if there is
// one, on the caller's goroutine. It returns the latest result.
func (d *Debouncer[In, Out]) Flush() Out { return d.pacer.Flush() }

// Cancel drops the pending call. Later calls work as usual.
func (d *Debouncer[In, Out]) Cancel() { d.pacer.Cancel() }

// Pending reports whether a call is waiting to run.
func (d *Debouncer[In, Out]) Pending() bool { return d.pacer.Pending() }

// Close runs the pending call, and waits for it and for a run in progress. It
// returns that call's panic as an error. If ctx ends first, Close returns the
// context's error and the call still runs.
func (d *Debouncer[In, Out]) Close(ctx context.Context) error { return d.pacer.Close(ctx) }

// ThrottleConfig holds the settings of a [Throttler].
type ThrottleConfig struct {
	// Interval is the least time between the starts of two runs, unless the
	// second is flushed. It is required.
	Interval time.Duration

	// Edge defaults to Both.
	Edge Edge

	// Logger gets the panics that no caller does. Nil means slog.Default().
	Logger *slog.Logger
}

// A Throttler runs a function at most once in an interval.
type Throttler[In, Out any] struct{ pacer pacer[In, Out] }

// NewThrottler returns a throttler for f, which is as for [NewDebouncer].
func NewThrottler[In, Out any](f func(In) Out, cfg ThrottleConfig) (*Throttler[In, Out], error) {
	if cfg.Interval <= 0 {
		return nil, fmt.Errorf("pace: Interval is %v, and must be positive", cfg.Interval)
	}
	t := new(Throttler[In, Out])
	if err := t.pacer.init(f, timing{Window: cfg.Interval}, cmp.Or(cfg.Edge, Both), cfg.Logger); err != nil {
		return nil, err
	}
	return t, nil
}

// Call is like [Debouncer.Call].
func (t *Throttler[In, Out]) Call(in In) Out { return t.pacer.Call(in) }

// Flush is like [Debouncer.Flush].
func (t *Throttler[In, Out]) Flush() Out { return t.pacer.Flush() }

// Cancel drops the pending call. It does not shorten the interval.
func (t *Throttler[In, Out]) Cancel() { t.pacer.Cancel() }

// Pending reports whether a call is waiting to run.
func (t *Throttler[In, Out]) Pending() bool { return t.pacer.Pending() }

// Close is like [Debouncer.Close].
func (t *Throttler[In, Out]) Close(ctx context.Context) error { return t.pacer.Close(ctx) }

var errNilFunc = errors.New("pace: f is nil")

// A Func is a debounced or throttled func().
type Func struct{ pacer *pacer[none, none] }

type none struct{}

// Debounce returns f debounced with the default settings. A wait of zero or
// less means the shortest possible. It panics if f is nil.
func Debounce(wait time.Duration, f func()) *Func {
	d, err := NewDebouncer(adapt(f), DebounceConfig{Wait: max(wait, 1)})
	if err != nil {
		panic(err)
	}
	return &Func{&d.pacer}
}

// Throttle is like [Debounce] for a throttler.
func Throttle(interval time.Duration, f func()) *Func {
	t, err := NewThrottler(adapt(f), ThrottleConfig{Interval: max(interval, 1)})
	if err != nil {
		panic(err)
	}
	return &Func{&t.pacer}
}

func adapt(f func()) func(none) none {
	if f == nil {
		return nil
	}
	return func(none) none {
		f()
		return none{}
	}
}

// Call asks for a run.
func (f *Func) Call() { f.pacer.Call(none{}) }

// Flush is like [Debouncer.Flush].
func (f *Func) Flush() { f.pacer.Flush() }

// Cancel drops the pending call.
func (f *Func) Cancel() { f.pacer.Cancel() }

// Pending reports whether a call is waiting to run.
func (f *Func) Pending() bool { return f.pacer.Pending() }

// Close is like [Debouncer.Close].
func (f *Func) Close(ctx context.Context) error { return f.pacer.Close(ctx) }
