package main

import (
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

// A paced function is called through call, and stop ends its timer.
type paced struct{ call, stop func() }

type paceEntrant struct {
	name  string
	role  role
	start func(f func()) paced
}

func init() {
	rivalModules = append(rivalModules, "github.com/bep/debounce", "golang.org/x/time")
	debouncers := []paceEntrant{
		{"sheaf", ours, func(f func()) paced { d := pace.Debounce(paceWindow, f); return paced{d.Call, d.Cancel} }},
		{"bep", library, func(f func()) paced {
			debounced := debounce.New(paceWindow)
			return paced{func() { debounced(f) }, func() { debounced(func() {}) }}
		}},
		{"lo", library, func(f func()) paced { call, stop := lo.NewDebounce(paceWindow, f); return paced{call, stop} }},
	}
	throttlers := []paceEntrant{
		{"sheaf", ours, func(f func()) paced { t := pace.Throttle(paceWindow, f); return paced{t.Call, t.Cancel} }},
		{"sheaf-leading", ours, func(f func()) paced {
			t, err := pace.NewThrottler(func(int) int { f(); return 0 }, pace.ThrottleConfig{Interval: paceWindow, Edge: pace.Leading})
			must(err)
			return paced{func() { t.Call(1) }, t.Cancel}
		}},
		{"lo", library, func(f func()) paced { call, stop := lo.NewThrottle(paceWindow, f); return paced{call, stop} }},
		{"rate.Sometimes", library, func(f func()) paced {
			s := &rate.Sometimes{Interval: paceWindow}
			return paced{func() { s.Do(f) }, func() {}}
		}},
	}
	s := suite{
		name:    "pace",
		about:   "A call within a burst, which does not run the function.",
		columns: []string{"Ours", "ns/call", "Allocations a call", "Fastest library", "Its ns/call", "Speed-up", "Target", "Result"},
	}
	for _, callers := range []int{1, 8} {
		s.rows = append(s.rows, paceRow("debounce", debouncers, callers, 0, 4), paceRow("throttle", throttlers, callers, 1, 1))
	}
	register(s)
}

func paceRow(label string, entrants []paceEntrant, callers int, runs int64, speedUp float64) row {
	r := row{name: fmt.Sprintf("%s callers=%d", label, callers)}
	for _, e := range entrants {
		r.contenders = append(r.contenders, contender{e.name, e.role, func(n int) (figures, error) {
			var ran atomic.Int64
			p := e.start(func() { ran.Add(1) })
			defer p.stop()
			before := memory().Mallocs
			start := inParallel(callers, n, func(from, to int) {
				for range to - from {
					p.call()
				}
			})
			f := figures{nsPerItem: nsEach(start, n), allocsPerItem: float64(memory().Mallocs-before) / float64(n)}
			if ran.Load() != runs {
				return nil, fmt.Errorf("the function ran %d times, want %d", ran.Load(), runs)
			}
			return f, nil
		}})
	}
	r.report = func(rs results) (lines [][]string) {
		fastest := rs.best(library, nsPerItem)
		for _, own := range rs.with(ours) {
			s := standing{ours: own.figures[nsPerItem], library: fastest.figures[nsPerItem]}
			wanted, outcome := judge(s, []target{fasterThanLibraries(speedUp)})
			lines = append(lines, []string{
				own.name, number(s.ours), number(own.figures[allocsPerItem]),
				fastest.name, number(s.library), times(s.library / s.ours), wanted, outcome,
			})
		}
		return lines
	}
	return r
}
