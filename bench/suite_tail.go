package main

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	p50   metric = "p50"
	p999  metric = "p99.9"
	p9999 metric = "p99.99"
)

func init() {
	s := suite{
		name: "tail",
		about: "Nanoseconds that one `Add` takes, a reading of the clock included, " +
			"while as many goroutines as there are cores compute without pause.",
		columns: []string{
			"p50", "p99.9", "p99.99", "Hand-written p50", "Its p99.9", "Its p99.99",
			"Ours / hand-written, p99.9", "Target", "Result",
		},
	}
	entrants := []entrant[int64]{buffer[int64]("sheaf"), mutexEntrant[int64]()}
	for _, producers := range []int{1, 8, 64} {
		s.rows = append(s.rows, row{
			name:  fmt.Sprintf("int64 size=100 producers=%d", producers),
			items: 500_000,
			contenders: enter(entrants, int64s, 100, func(b batcher[int64], _ *tally[int64], n int) figures {
				return timeEachAdd(b, producers, n)
			}),
			report: reportTail,
		})
	}
	register(s)
}

func timeEachAdd(b batcher[int64], producers, n int) figures {
	took := make([]time.Duration, n)
	stop := occupyCores()
	inParallel(producers, n, func(from, to int) {
		origin := time.Now() // time.Since reads one clock where time.Now reads two
		for i := from; i < to; i++ {
			before := time.Since(origin)
			b.add(int64s.stock[i%stockSize])
			took[i] = time.Since(origin) - before
		}
	})
	stop()
	b.finish()

	slices.Sort(took)
	quantile := func(q float64) float64 { return float64(took[int(q*float64(n))]) }
	return figures{p50: quantile(0.5), p999: quantile(0.999), p9999: quantile(0.9999)}
}

// occupyCores starts goroutines that give up a core only when preempted.
func occupyCores() (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for !stopped.Load() {
				continue
			}
		})
	}
	return func() {
		stopped.Store(true)
		wg.Wait()
	}
}

func reportTail(rs results) [][]string {
	own, hand := rs.best(ours, p999).figures, rs.best(baseline, p999).figures
	return [][]string{{
		number(own[p50]), number(own[p999]), number(own[p9999]),
		number(hand[p50]), number(hand[p999]), number(hand[p9999]),
		times(own[p999] / hand[p999]), "≤ 1x hand-written", verdict(own[p999] <= hand[p999]),
	}}
}
