package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/sheaf/sheaf"
)

type byName = *sheaf.Keyed[string, int64]

func keyedTrials() []row {
	ctx := context.Background()
	add := func(k byName, key string, item int64) error { return k.Add(ctx, key, item) }
	addAll := func(k byName, key string, item int64) error { return k.AddAll(ctx, key, item) }
	try := func(k byName, key string, item int64) error {
		if k.TryAdd(key, item) == nil {
			return nil
		}
		return k.Add(ctx, key, item)
	}
	flush := func(k byName, key string, item int64) error {
		must(k.Add(ctx, key, item))
		return k.FlushKey(ctx, key)
	}
	var rows []row
	for _, shape := range []struct {
		label                        string
		put                          func(byName, string, int64) error
		keys, size, producers, usual int
	}{
		{"Add", add, 17, oddSize, 3, 80_000},
		{"Add", add, 17, 7, 200, 30_000},
		{"Add", add, 3000, 7, 17, 30_000},
		{"Add", add, 3000, oddSize, 17, 30_000},
		{"TryAdd", try, 17, oddSize, 17, 80_000},
		{"AddAll of 1", addAll, 17, oddSize, 17, 80_000},
	} {
		w := keyedLoad{keyNames(shape.keys), shape.size, shape.producers}
		rows = append(rows, trial(w.name(shape.label), shape.usual, w.keyed(shape.put), floor("locked map", w.lockedMap)))
	}
	for _, producers := range []int{3, 200} {
		w := keyedLoad{keyNames(3000), oddSize, producers}
		rows = append(rows, trial(w.name("Add+FlushKey"), 4000, w.keyed(flush), floor("hand-off", timeHandOff)))
	}
	return rows
}

func keyNames(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("tenant-%08d", i)
	}
	return names
}

// A keyedLoad puts int64s under string keys that are drawn at random.
type keyedLoad struct {
	keys            []string
	size, producers int
}

func (w keyedLoad) name(label string) string {
	return fmt.Sprintf("Keyed %s keys=%d size=%d producers=%d", label, len(w.keys), w.size, w.producers)
}

func (w keyedLoad) time(n int, t *tally[int64], put func(key string, item int64), finish func()) (figures, error) {
	drawn := randomKeys(len(w.keys), n)
	start := inParallel(w.producers, n, func(from, to int) {
		for i := from; i < to; i++ {
			put(w.keys[drawn[i]], int64s.stock[uint(i)%stockSize])
		}
	})
	finish()
	return figures{nsPerItem: nsEach(start, n)}, t.check(n)
}

func (w keyedLoad) keyed(put func(byName, string, int64) error) runner {
	return func(n int) (figures, error) {
		t := &tally[int64]{kind: int64s}
		k, err := sheaf.NewKeyed(func(_ context.Context, _ string, batch []int64) error {
			t.handle(batch)
			return nil
		}, sheaf.KeyedConfig[string, int64]{MaxSize: w.size, MaxWait: maxWait})
		must(err)
		return w.time(n, t, func(key string, item int64) { must(put(k, key, item)) }, func() { must(k.Close(context.Background())) })
	}
}

// lockedMap has no timer and no bound on its backlog, so its batches always fill.
func (w keyedLoad) lockedMap(n int) (figures, error) {
	var mu sync.Mutex
	t, batches, out := &tally[int64]{kind: int64s}, map[string][]int64{}, make(chan []int64, backlog/w.size)
	drain := consume(out, func(out <-chan []int64) {
		for batch := range out {
			t.handle(batch)
		}
	})
	return w.time(n, t, func(key string, item int64) {
		mu.Lock()
		defer mu.Unlock()
		batch := batches[key]
		if batch = append(batch, item); len(batch) == w.size {
			out <- batch
			batch = nil
		}
		batches[key] = batch
	}, func() {
		for _, batch := range batches {
			out <- batch
		}
		drain()
	})
}
