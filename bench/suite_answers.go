package main

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/sheaf/sheaf"
)

func init() {
	s := suite{
		name: "answers",
		about: "A call that waits for its own answer. The libraries have their caches off. " +
			"The hand-written rival has one channel a batch.",
		columns: slices.Concat(speedColumns, []string{"Allocations a call"}),
	}
	for _, callers := range []int{64, 1024} {
		s.rows = append(s.rows, answersRow("Do", 64, callers, 1, fasterThanLibraries(1.4)))
	}
	for _, callers := range []int{1, 8} {
		s.rows = append(s.rows, answersRow("Submit 1000, Wait", 100, callers, 1000, fasterThanLibraries(3)))
	}
	register(s)

	register(suite{
		name:    "lone",
		about:   "`Do` by a single caller with the zero `Config`, beside a round trip to a goroutine over two channels.",
		columns: []string{"ns/call", "Hand-off ns", "Ours / hand-off", "Target", "Result"},
		rows: []row{{
			name: "Do callers=1",
			contenders: []contender{
				{"sheaf", ours, func(n int) (figures, error) { return timeLoads(startBatcher(sheaf.Config[int]{}), 1, 1, n) }},
				{"hand-off", baseline, timeHandOff},
			},
			report: func(rs results) [][]string {
				own, bare := rs.best(ours, nsPerItem).figures[nsPerItem], rs.best(baseline, nsPerItem).figures[nsPerItem]
				return [][]string{{number(own), number(bare), times(own / bare), "< 10x", verdict(own < 10*bare)}}
			},
		}},
	})
}

// answersRow has each caller ask for so many keys at a time.
func answersRow(label string, size, callers, atOnce int, t target) row {
	r := row{name: fmt.Sprintf("%s size=%d callers=%d", label, size, callers)}
	for _, e := range loaders {
		r.contenders = append(r.contenders, contender{e.name, e.role, func(n int) (figures, error) {
			return timeLoads(e.start(size), callers, atOnce, n)
		}})
	}
	r.report = func(rs results) [][]string {
		line := speedReport(t)(rs)[0]
		return [][]string{append(line, number(rs.best(ours, nsPerItem).figures[allocsPerItem]))}
	}
	return r
}

func timeLoads(l loader, callers, atOnce, n int) (figures, error) {
	n = (n/(callers*atOnce) + 1) * callers * atOnce // so that all callers end together
	var total atomic.Int64
	before := memory().Mallocs
	start := inParallel(callers, n, func(from, to int) {
		sum := 0
		for key := from; key < to; key += atOnce {
			if atOnce == 1 {
				sum += l.do(key)
			} else {
				sum += l.many(key, key+atOnce)
			}
		}
		total.Add(int64(sum))
	})
	f := figures{nsPerItem: nsEach(start, n), allocsPerItem: float64(memory().Mallocs-before) / float64(n)}
	if want := int64(n) * int64(n-1); total.Load() != want {
		return nil, fmt.Errorf("the answers add up to %d, want %d", total.Load(), want)
	}
	return f, nil
}

func timeHandOff(n int) (figures, error) {
	keys, answers := make(chan int), make(chan int)
	defer consume(keys, func(keys <-chan int) {
		for key := range keys {
			answers <- 2 * key
		}
	})()
	return timeLoads(loader{do: func(key int) int {
		keys <- key
		return <-answers
	}}, 1, 1, n)
}
