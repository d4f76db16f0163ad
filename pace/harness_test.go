package pace_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf/pace"
)

const ms = time.Millisecond

// paced is what a Debouncer and a Throttler have in common.
type paced[T any] interface {
	Call(T) T
	Flush() T
	Cancel()
	Pending() bool
	Close(context.Context) error
}

// settings describes a debouncer, or a throttler if it has an interval.
type settings struct {
	wait, maxWait, interval time.Duration
	edge                    pace.Edge
	logger                  *slog.Logger
}

func open[T any](t *testing.T, s settings, f func(T) T) (p paced[T]) {
	t.Helper()
	var err error
	if s.interval != 0 {
		p, err = pace.NewThrottler(f, pace.ThrottleConfig{Interval: s.interval, Edge: s.edge, Logger: s.logger})
	} else {
		p, err = pace.NewDebouncer(f, pace.DebounceConfig{Wait: s.wait, MaxWait: s.maxWait, Edge: s.edge, Logger: s.logger})
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

var (
	edgeNames = map[pace.Edge]string{pace.Leading: "Leading", pace.Trailing: "Trailing", pace.Both: "Both"}
	everyEdge = []pace.Edge{pace.Leading, pace.Trailing, pace.Both}
	lastEdges = []pace.Edge{pace.Trailing, pace.Both}
)

// eachKind runs test for a debouncer and a throttler with each of the edges.
func eachKind(t *testing.T, window time.Duration, edges []pace.Edge, test func(*testing.T, settings)) {
	for _, edge := range edges {
		t.Run("debounce,"+edgeNames[edge], func(t *testing.T) { test(t, settings{wait: window, edge: edge}) })
		t.Run("throttle,"+edgeNames[edge], func(t *testing.T) { test(t, settings{interval: window, edge: edge}) })
	}
}

// eachTimeline is eachKind on a virtual clock, with a window of 100 ms.
func eachTimeline(t *testing.T, edges []pace.Edge, test func(*testing.T, settings)) {
	eachKind(t, 100*ms, edges, func(t *testing.T, s settings) {
		synctest.Test(t, func(t *testing.T) { test(t, s) })
	})
}

// pass moves the virtual clock, and lets whatever comes due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func matches(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func identity[T any](in T) T { return in }

// A journal is a list that several goroutines can append to.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

type logBook struct{ journal[string] }

func (l *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBook) Write(record []byte) (int, error) {
	l.add(string(record))
	return len(record), nil
}

// alone wraps f so that the test fails if two runs overlap.
func alone[T any](t *testing.T, f func(T) T) func(T) T {
	var running atomic.Int32
	return func(in T) T {
		if running.Add(1) > 1 {
			t.Errorf("the run for %v overlaps another", in)
		}
		defer running.Add(-1)
		return f(in)
	}
}

// play follows a script such as "a@0 b@10 flush@20", with times in milliseconds, and returns the
// starts of the runs in the same form. A word other than flush, cancel or close is a call. The run
// for "a:50" takes 50 ms. A timer goes before a step of the same instant.
func play(t *testing.T, s settings, script string) string {
	start := time.Now()
	var runs journal[string]
	p := open(t, s, alone(t, func(in string) string {
		name, digits, _ := strings.Cut(in, ":")
		runs.add(name + "@" + strconv.FormatInt(time.Since(start).Milliseconds(), 10))
		if digits != "" {
			time.Sleep(millis(t, digits))
		}
		return in
	}))
	for step := range strings.FieldsSeq(script) {
		word, at, _ := strings.Cut(step, "@")
		pass(millis(t, at) - time.Since(start))
		go func() {
			switch word {
			case "flush":
				p.Flush()
			case "cancel":
				p.Cancel()
			case "close":
				matches(t, "Close", p.Close(t.Context()), nil)
			default:
				p.Call(word)
			}
		}()
		synctest.Wait()
	}
	pass(time.Hour)
	equal(t, "Pending at the end", p.Pending(), false)
	return strings.Join(runs.all(), " ")
}

func millis(t *testing.T, digits string) time.Duration {
	n, err := strconv.Atoi(digits)
	if err != nil {
		t.Errorf("bad time in the script: %v", err)
	}
	return time.Duration(n) * ms
}
