package main

import (
	"fmt"
	"math"
	"runtime"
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
			name:       fmt.Sprintf("int64 size=%d", size),
			items:      400_000,
			contenders: enter(entrants, int64s, size, countAllocs),
			report:     reportAllocs,
		})
	}
	register(s)
}

func countAllocs(b batcher[int64], t *tally[int64], n int) figures {
	warm := n / 4
	addEach(b, t.kind.stock, 0, warm)
	allocsBefore, batchesBefore := memory().Mallocs, t.batches.Load()
	addEach(b, t.kind.stock, warm, n)
	allocs, batches := float64(memory().Mallocs-allocsBefore), t.batches.Load()-batchesBefore
	b.finish()
	return figures{allocsPerItem: allocs / float64(n-warm), allocsPerBatch: allocs / float64(batches)}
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
