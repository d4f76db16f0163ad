package main

import (
	"fmt"
	"math"
	"runtime"
	"time"
)

const (
	allocsPerItem  metric = "allocs/item"
	allocsPerBatch metric = "allocs/batch"
)

func init() {
	s := suite{
		name: "allocs",
		about: "Heap allocations of the whole process, after a warm-up, with one producer of int64s. " +
			"They are judged as printed, to two places. A cost for each item would show as 100 or 1000 a batch.",
		columns: []string{"Ours", "Per item", "Per batch", "Leanest library", "Its per batch", "Hand-written per batch", "Target", "Result"},
	}
	entrants := againstRivals(buffer[int64]("sheaf"), buffer("sheaf-reuse", reuseBatches[int64]))
	for _, size := range []int{100, 1000} {
		s.rows = append(s.rows, row{
			name: fmt.Sprintf("int64 size=%d", size),
			contenders: enter(entrants, int64s, size, func(b batcher[int64], _ *tally[int64], n int) figures {
				return countAllocs(b, size, n)
			}),
			report: reportAllocs,
		})
	}
	register(s)
}

// countAllocs divides by the batches that the items fill, not those handled
// meanwhile: the handler lags by a backlog that varies.
func countAllocs(b batcher[int64], size, n int) figures {
	warm := n / 4
	addEach(b, int64s.stock, 0, warm)
	before, start := memory().Mallocs, time.Now()
	addEach(b, int64s.stock, warm, n)
	ns := nsEach(start, n-warm)
	perItem := float64(memory().Mallocs-before) / float64(n-warm)
	b.finish()
	return figures{nsPerItem: ns, allocsPerItem: perItem, allocsPerBatch: perItem * float64(size)}
}

func reportAllocs(rs results) [][]string {
	allowed := map[string]float64{"sheaf": 2, "sheaf-reuse": 0}
	leanest, hand := rs.best(library, allocsPerBatch), rs.best(baseline, allocsPerBatch)
	var lines [][]string
	for _, r := range rs.with(ours) {
		perBatch := math.Round(100*r.figures[allocsPerBatch]) / 100
		lines = append(lines, []string{
			r.name, fmt.Sprintf("%.4f", r.figures[allocsPerItem]), number(perBatch),
			leanest.name, number(leanest.figures[allocsPerBatch]), number(hand.figures[allocsPerBatch]),
			fmt.Sprintf("≤ %g a batch", allowed[r.name]), verdict(perBatch <= allowed[r.name]),
		})
	}
	return lines
}

func memory() runtime.MemStats {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m
}
