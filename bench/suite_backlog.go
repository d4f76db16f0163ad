package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/sheaf/sheaf"
)

const (
	deepestBacklog = 2_000_000
	// maxDrainGrowth leaves room for a backlog that outgrows the processor's
	// caches. A quadratic drain would grow 100 times.
	maxDrainGrowth = 3
	maxHeapRatio   = 1.5
)

var backlogDepths = []int{deepestBacklog / 100, deepestBacklog / 10, deepestBacklog}

func fillTime(depth int) metric  { return metric(fmt.Sprint("fill ", depth)) }
func drainTime(depth int) metric { return metric(fmt.Sprint("drain ", depth)) }
func heapRatio(depth int) metric { return metric(fmt.Sprint("heap ", depth)) }

func init() {
	s := suite{
		name: "backlog",
		about: "Backlogs of int64s build up behind a stalled handler, and then drain. " +
			"The heap is what stays reachable at the peak, over the 8 bytes of each item.",
		columns: []string{"Items", "Fill ns/item", "Drain ns/item", "Drain / shallowest", "Heap / items", "Target", "Result"},
	}
	for _, size := range []int{10, 100, 1000} {
		run := func(int) (figures, error) {
			f := figures{}
			for _, depth := range backlogDepths {
				if err := fillAndDrain(size, depth, f); err != nil {
					return nil, err
				}
			}
			return f, nil
		}
		s.rows = append(s.rows, row{
			name:       fmt.Sprintf("int64 size=%d", size),
			items:      deepestBacklog,
			contenders: []contender{{"sheaf", ours, run}},
			report:     reportBacklog,
		})
	}
	register(s)
}

// fillAndDrain adds the figures for one depth to f.
func fillAndDrain(size, depth int, f figures) error {
	ctx := context.Background()
	t := &tally[int64]{kind: int64s}
	stalled := true // only the handler touches it, and there is one at a time
	release := make(chan struct{})
	heapBefore := liveHeap()
	b, err := sheaf.New(func(_ context.Context, batch []int64) error {
		if stalled {
			<-release
			stalled = false
		}
		t.handle(batch)
		return nil
	}, sheaf.Config[int64]{MaxSize: size, MaxWait: maxWait, MaxQueued: sheaf.Unlimited})
	if err != nil {
		return err
	}

	start := time.Now()
	for i := range depth {
		must(b.Add(ctx, int64s.stock[i%stockSize]))
	}
	f[fillTime(depth)] = nsEach(start, depth)
	f[heapRatio(depth)] = (liveHeap() - heapBefore) / float64(8*depth)

	start = time.Now()
	close(release)
	must(b.Close(ctx))
	f[drainTime(depth)] = nsEach(start, depth)
	return t.check(depth)
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go only at the second
	return float64(memory().HeapAlloc)
}

func reportBacklog(rs results) [][]string {
	f := rs[0].figures
	var lines [][]string
	for _, depth := range backlogDepths {
		growth, heap := f[drainTime(depth)]/f[drainTime(backlogDepths[0])], f[heapRatio(depth)]
		line := []string{fmt.Sprint(depth), number(f[fillTime(depth)]), number(f[drainTime(depth)]), times(growth), times(heap)}
		if depth == deepestBacklog {
			line = append(line,
				fmt.Sprintf("drain ≤ %vx; heap ≤ %vx", maxDrainGrowth, maxHeapRatio),
				verdict(growth <= maxDrainGrowth)+"; "+verdict(heap <= maxHeapRatio))
		}
		lines = append(lines, line)
	}
	return lines
}
