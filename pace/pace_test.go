package pace_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf/pace"
)

var errBoom = errors.New("boom")

func explodeOnBad(in string) string {
	if in == "bad" {
		panic(errBoom)
	}
	return in
}

func panicOf(f func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	f()
	return nil
}

// leavePending makes in the pending call, past a leading edge if there is one.
func leavePending(p paced[string], in string) {
	p.Call("first")
	p.Call(in)
}

func TestBadSettingsNameTheField(t *testing.T) {
	debounce := func(f func(int) int, cfg pace.DebounceConfig) error {
		_, err := pace.NewDebouncer(f, cfg)
		return err
	}
	throttle := func(f func(int) int, cfg pace.ThrottleConfig) error {
		_, err := pace.NewThrottler(f, cfg)
		return err
	}
	for i, tc := range []struct {
		field string
		err   error
	}{
		{"f", debounce(nil, pace.DebounceConfig{Wait: ms})},
		{"Wait", debounce(identity, pace.DebounceConfig{})},
		{"Wait", debounce(identity, pace.DebounceConfig{Wait: -1})},
		{"MaxWait", debounce(identity, pace.DebounceConfig{Wait: ms, MaxWait: -1})},
		{"MaxWait", debounce(identity, pace.DebounceConfig{Wait: ms, MaxWait: ms - 1})},
		{"Edge", debounce(identity, pace.DebounceConfig{Wait: ms, Edge: -1})},
		{"Edge", debounce(identity, pace.DebounceConfig{Wait: ms, Edge: pace.Both + 1})},
		{"f", throttle(nil, pace.ThrottleConfig{Interval: ms})},
		{"Interval", throttle(identity, pace.ThrottleConfig{})},
		{"Interval", throttle(identity, pace.ThrottleConfig{Interval: -1})},
		{"Edge", throttle(identity, pace.ThrottleConfig{Interval: ms, Edge: pace.Both + 1})},
	} {
		if tc.err == nil || !strings.Contains(tc.err.Error(), " "+tc.field+" ") {
			t.Errorf("case %d: got %v, want an error that names %s", i, tc.err, tc.field)
		}
	}
}

func TestCallReturnsTheLatestResult(t *testing.T) {
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		p := open(t, s, strings.ToUpper)
		var results []string
		for _, in := range []string{"a", "b", "c"} {
			results = append(results, p.Call(in))
		}
		pass(time.Second)
		results = append(results, p.Call("d"), p.Flush(), p.Flush())
		matches(t, "Close", p.Close(t.Context()), nil)
		results = append(results, p.Call("e"))
		equal(t, "results", strings.Join(results, ","), map[pace.Edge]string{
			pace.Leading: "A,A,A,D,D,D,D", pace.Trailing: ",,,C,D,D,D", pace.Both: "A,A,A,D,D,D,D",
		}[s.edge])
	})
}

func TestPendingFollowsACall(t *testing.T) {
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		p := open(t, s, identity[string])
		for name, end := range map[string]func(){
			"the timer": func() { pass(100 * ms) }, "Flush": func() { p.Flush() }, "Cancel": p.Cancel,
		} {
			p.Call("a")
			equal(t, "Pending after one call", p.Pending(), s.edge == pace.Trailing)
			p.Call("b")
			equal(t, "Pending after two calls", p.Pending(), s.edge != pace.Leading)
			end()
			equal(t, "Pending after "+name, p.Pending(), false)
			pass(time.Second)
		}
	})
}

func TestFunctionMayUseItsOwnPacer(t *testing.T) {
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		var p paced[int]
		p = open(t, s, alone(t, func(n int) int {
			if p.Cancel(); n < 3 {
				p.Call(n + 1)
			}
			return n
		}))
		p.Call(1)
		pass(time.Second)
		want := 3
		if s.edge == pace.Leading && s.interval != 0 {
			want = 1 // the inner call falls inside the interval
		}
		equal(t, "Pending", p.Pending(), false)
		equal(t, "the last run", p.Flush(), want)
	})
}

func TestPanicOnALeadingEdgeReachesTheCaller(t *testing.T) {
	eachTimeline(t, []pace.Edge{pace.Leading, pace.Both}, func(t *testing.T, s settings) {
		p := open(t, s, explodeOnBad)
		matches(t, "panic", panicOf(func() { p.Call("bad") }), errBoom)
		pass(100 * ms)
		equal(t, "the next result", p.Call("a"), "a")
	})
}

func TestPanicInAFlushedRunReachesTheCallerAndKeepsTheResult(t *testing.T) {
	eachTimeline(t, lastEdges, func(t *testing.T, s settings) {
		p := open(t, s, explodeOnBad)
		p.Call("a")
		pass(100 * ms)
		p.Call("a")
		p.Call("bad")
		matches(t, "panic", panicOf(func() { p.Flush() }), errBoom)
		equal(t, "the latest result", p.Flush(), "a")
	})
}

func TestPanicOnATimerIsLogged(t *testing.T) {
	eachTimeline(t, lastEdges, func(t *testing.T, s settings) {
		var log logBook
		s.logger = log.logger()
		p := open(t, s, explodeOnBad)
		leavePending(p, "bad")
		pass(time.Second)
		if got := log.all(); len(got) != 1 || !strings.Contains(got[0], "boom") || !strings.Contains(got[0], "explodeOnBad") {
			t.Errorf("logged %q, want one record with the value and the stack", got)
		}
		leavePending(p, "a")
		pass(time.Second)
		equal(t, "the next result", p.Flush(), "a")
	})
}

func TestGoexitOnATimerLeavesThePacerUsable(t *testing.T) {
	eachTimeline(t, lastEdges, func(t *testing.T, s settings) {
		s.logger = slog.New(slog.DiscardHandler)
		p := open(t, s, func(in string) string {
			if in == "exit" {
				runtime.Goexit()
			}
			return in
		})
		leavePending(p, "exit")
		pass(time.Second)
		leavePending(p, "a")
		equal(t, "the next result", p.Flush(), "a")
	})
}

func TestCloseReturnsThePanicOfThePendingCall(t *testing.T) {
	eachTimeline(t, lastEdges, func(t *testing.T, s settings) {
		s.logger = slog.New(slog.DiscardHandler)
		p := open(t, s, explodeOnBad)
		leavePending(p, "bad")
		matches(t, "Close", p.Close(t.Context()), errBoom)
		matches(t, "a later Close", p.Close(t.Context()), errBoom)
	})
}

func slowly(in string) string {
	time.Sleep(time.Second)
	return in
}

func TestFlushAndCloseWaitForARunInProgress(t *testing.T) {
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		p := open(t, s, slowly)
		go p.Call("a")
		pass(200 * ms)
		equal(t, "Flush", p.Flush(), "a")
		go p.Call("b")
		pass(200 * ms)
		matches(t, "Close", p.Close(t.Context()), nil)
		equal(t, "the result after Close", p.Call("c"), "b")
	})
}

func TestCloseThatRunsOutOfTimeStillRunsThePendingCall(t *testing.T) {
	eachTimeline(t, everyEdge, func(t *testing.T, s settings) {
		p := open(t, s, slowly)
		go p.Call("a")
		pass(200 * ms)
		p.Call("b")
		ctx, cancel := context.WithTimeout(t.Context(), 50*ms)
		defer cancel()
		start := time.Now()
		matches(t, "Close", p.Close(ctx), context.DeadlineExceeded)
		equal(t, "time in Close", time.Since(start), 50*ms)
		matches(t, "a later Close", p.Close(t.Context()), nil)
		equal(t, "the result after Close", p.Call("c"), "b")
		matches(t, "Close once all is done", p.Close(ctx), nil)
	})
}

func TestPlainFunc(t *testing.T) {
	for name, tc := range map[string]struct {
		wrap    func(time.Duration, func()) *pace.Func
		leading int32
	}{"Debounce": {pace.Debounce, 0}, "Throttle": {pace.Throttle, 1}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var runs atomic.Int32
				count := func() { runs.Add(1) }
				f := tc.wrap(100*ms, count)
				burst := func(ending string, end func(), trailing int32) {
					pass(time.Second)
					f.Call()
					f.Call()
					equal(t, "Pending", f.Pending(), true)
					end()
					equal(t, "Pending after "+ending, f.Pending(), false)
					equal(t, "runs after "+ending, runs.Swap(0), tc.leading+trailing)
				}
				burst("the timer", func() { pass(100 * ms) }, 1)
				burst("Flush", f.Flush, 1)
				burst("Cancel", f.Cancel, 0)
				burst("Close", func() { matches(t, "Close", f.Close(t.Context()), nil) }, 1)

				f = tc.wrap(0, count)
				burst("the shortest wait", func() { pass(time.Nanosecond) }, 1)
			})
			if panicOf(func() { tc.wrap(ms, nil) }) == nil {
				t.Error("a nil function was accepted")
			}
		})
	}
}
