package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/bep/debounce"
	"github.com/samber/lo"
	"golang.org/x/time/rate"

	"github.com/sheaf/sheaf/pace"
)

// paceWindow outlasts a run, so that every call falls within one burst.
const paceWindow = time.Minute

// A pacer wraps f. Calling stop ends its timer.
type pacer func(f func()) (call, stop func())

func paceSuite() suite {
	s := suite{name: "pace", about: "A call within a burst, which does not run the function."}
	for _, callers := range []int{1, 8} {
		s.rows = append(s.rows, row{fmt.Sprint("debounce callers=", callers), []contender{
			{"sheaf", fillTheTime, burst(sheafDebounce, callers, 0)},
			{"lo", fillTheTime, burst(loDebounce, callers, 0)},
			{"bep", fillTheTime, burst(bepDebounce, callers, 0)},
		}}, row{fmt.Sprint("throttle callers=", callers), []contender{
			{"sheaf", fillTheTime, burst(sheafThrottle, callers, 1)},
			{"lo", fillTheTime, burst(loThrottle, callers, 1)},
			{"rate.Sometimes", fillTheTime, burst(rateSometimes, callers, 1)},
		}})
	}
	return s
}

// burst times calls, of which only so many may run the function.
func burst(start pacer, callers, runs int) runner {
	return func(n int) (float64, error) {
		var ran atomic.Int64
		call, stop := start(func() { ran.Add(1) })
		defer stop()
		began, err := inParallel(callers, n, func(from, to int) error {
			for range to - from {
				call()
			}
			return nil
		})
		return nsEach(began, n), errors.Join(err, expect("calls", int(ran.Load()), runs))
	}
}

func sheafDebounce(f func()) (call, stop func()) {
	d := pace.Debounce(paceWindow, f)
	return d.Call, d.Cancel
}

func sheafThrottle(f func()) (call, stop func()) {
	t := pace.Throttle(paceWindow, f)
	return t.Call, t.Cancel
}

func loDebounce(f func()) (call, stop func()) { return lo.NewDebounce(paceWindow, f) }
func loThrottle(f func()) (call, stop func()) { return lo.NewThrottle(paceWindow, f) }

func bepDebounce(f func()) (call, stop func()) {
	debounced := debounce.New(paceWindow)
	return func() { debounced(f) }, func() { debounced(func() {}) }
}

func rateSometimes(f func()) (call, stop func()) {
	s := &rate.Sometimes{Interval: paceWindow}
	return func() { s.Do(f) }, func() {}
}
