package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/sheaf/sheaf"
)

const (
	perBatch  metric = "items/batch"
	bytesKept metric = "bytes kept"
)

func init() {
	s := suite{
		name: "keys",
		about: "`Keyed.Add` of an int64 under a random int key, beside `Buffer.Add` and a bare look-up in a map of those keys. " +
			"Kept is the heap that the buffer holds once its keys are idle.",
		columns: []string{"ns/item", "Items a batch", "Buffer ns/item", "Ours / Buffer", "Map ns", "Kept KiB", "Target", "Result"},
	}
	for _, shape := range []struct{ keys, queued, producers int }{
		{10, 0, 1}, {10, 0, 8}, {1000, 0, 1}, {1000, 0, 8}, {1000, 200_000, 1}, {100_000, 0, 1}, {1_000_000, 0, 1},
	} {
		name := fmt.Sprintf("keys=%d producers=%d", shape.keys, shape.producers)
		if shape.queued > 0 {
			name += fmt.Sprintf(" MaxQueued=%d", shape.queued)
		}
		plain := buffer[int64]("buffer")
		plain.role = baseline
		l := load[int64]{kind: int64s, size: 100, producers: shape.producers, feed: addEach[int64]}
		s.rows = append(s.rows, row{
			name: name,
			contenders: append(enter([]entrant[int64]{plain}, int64s, l.size, l.time),
				contender{"sheaf", ours, func(n int) (figures, error) { return timeKeyed(shape.keys, shape.queued, shape.producers, n) }},
				contender{"map", bystander, func(n int) (figures, error) { return timeMap(shape.keys, n) }}),
			report: func(rs results) [][]string { return reportKeyed(rs, shape.keys) },
		})
	}
	register(s)
}

func randomKeys(keys, n int) []int32 {
	random, drawn := rand.New(rand.NewPCG(3, 4)), make([]int32, n)
	for i := range drawn {
		drawn[i] = random.Int32N(int32(keys))
	}
	return drawn
}

func timeKeyed(keys, queued, producers, n int) (figures, error) {
	ctx, t, drawn := context.Background(), &tally[int64]{kind: int64s}, randomKeys(keys, n)
	empty := liveHeap()
	k, err := sheaf.NewKeyed(func(_ context.Context, _ int, batch []int64) error {
		t.handle(batch)
		return nil
	}, sheaf.KeyedConfig[int, int64]{MaxSize: 100, MaxWait: maxWait, MaxQueued: queued})
	must(err)
	start := inParallel(producers, n, func(from, to int) {
		for i := from; i < to; i++ {
			if err := k.Add(ctx, int(drawn[i]), int64s.stock[uint(i)%stockSize]); err != nil {
				panic(err)
			}
		}
	})
	must(k.Flush(ctx))
	f := figures{nsPerItem: nsEach(start, n), bytesKept: max(liveHeap()-empty, 0)}
	runtime.KeepAlive(drawn)
	stats := k.Stats()
	f[perBatch] = float64(n) / float64(stats.BySize+stats.ByTime+stats.ByFlush+stats.ByBacklog)
	must(k.Close(ctx))
	return f, t.check(n)
}

func timeMap(keys, n int) (figures, error) {
	counts, drawn := make(map[int]*int, keys), randomKeys(keys, n)
	for key := range keys {
		counts[key] = new(int)
	}
	start := time.Now()
	for _, key := range drawn {
		*counts[int(key)]++
	}
	f, total := figures{nsPerItem: nsEach(start, n)}, 0
	for _, count := range counts {
		total += *count
	}
	if total != n {
		return nil, fmt.Errorf("counted %d of %d", total, n)
	}
	return f, nil
}

func reportKeyed(rs results, keys int) [][]string {
	own := rs.best(ours, nsPerItem).figures
	plain := rs.best(baseline, nsPerItem).figures[nsPerItem]
	wanted, outcome := "none", "reported"
	if keys <= 1000 {
		wanted, outcome = "≤ 3x Buffer", verdict(own[nsPerItem] <= 3*plain)
	}
	return [][]string{{
		number(own[nsPerItem]), number(own[perBatch]), number(plain), times(own[nsPerItem] / plain),
		number(rs.best(bystander, nsPerItem).figures[nsPerItem]), number(own[bytesKept] / 1024), wanted, outcome,
	}}
}
