package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/sheaf/sheaf"
)

// benchKeyed has producers put b.N items under keys that are drawn as if at random.
func benchKeyed[K comparable](b *testing.B, cfg sheaf.KeyedConfig[K, int64], keys []K, producers int, put func(*sheaf.Keyed[K, int64], K, int64) error) {
	var tally benchTally
	cfg.MaxWait = benchWait
	empty := benchLiveHeap()
	keyed, err := sheaf.NewKeyed(func(ctx context.Context, _ K, batch []int64) error { return tally.handle(ctx, batch) }, cfg)
	benchOK(b, err)
	benchShare(b, producers, b.N, func(from, to int) (err error) {
		// A linear congruential generator costs next to nothing, and its high bits will do.
		random := uint64(from)
		for i := from; i < to && err == nil; i++ {
			random = random*6364136223846793005 + 1442695040888963407
			err = put(keyed, keys[random>>32*uint64(len(keys))>>32], int64(i))
		}
		return err
	})
	benchOK(b, keyed.Flush(b.Context()))
	tally.check(b, b.N)

	stats := keyed.Stats()
	b.ReportMetric(float64(b.N)/float64(stats.BySize+stats.ByTime+stats.ByFlush+stats.ByBacklog), "items/batch")
	b.ReportMetric(max(benchLiveHeap()-empty, 0), "idle-heap-B")
	runtime.KeepAlive(keys) // they were part of the empty heap
	benchOK(b, keyed.Close(b.Context()))
}

func benchKeyedAdd[K comparable](keyed *sheaf.Keyed[K, int64], key K, item int64) error {
	return keyed.Add(context.Background(), key, item)
}

func benchIntKeys(n int) []int {
	keys := make([]int, n)
	for i := range keys {
		keys[i] = i
	}
	return keys
}

func BenchmarkKeyedAdd(b *testing.B) {
	benchEach(b, "keys", []int{10, 1000, 1_000_000}, func(b *testing.B, keys int) {
		benchEach(b, "producers", []int{1, 8}, func(b *testing.B, producers int) {
			benchKeyed(b, sheaf.KeyedConfig[int, int64]{}, benchIntKeys(keys), producers, benchKeyedAdd)
		})
	})
}

// BenchmarkKeyedAddWithRoom has a backlog in which the batch of every key can fill.
func BenchmarkKeyedAddWithRoom(b *testing.B) {
	benchKeyed(b, sheaf.KeyedConfig[int, int64]{MaxQueued: 200_000}, benchIntKeys(1000), 1, benchKeyedAdd)
}

func BenchmarkKeyedByString(b *testing.B) {
	type byName = sheaf.Keyed[string, int64]
	ctx := context.Background()
	with := func(put func(*byName, string, int64) error) func(*testing.B) {
		return func(b *testing.B) {
			benchEach(b, "keys", []int{17, 3000}, func(b *testing.B, keys int) {
				names := make([]string, keys)
				for i := range names {
					names[i] = fmt.Sprintf("tenant-%08d", i)
				}
				benchKeyed(b, sheaf.KeyedConfig[string, int64]{}, names, 17, put)
			})
		}
	}
	b.Run("calls=Add", with(benchKeyedAdd))
	b.Run("calls=AddAll", with(func(keyed *byName, key string, item int64) error { return keyed.AddAll(ctx, key, item) }))
	b.Run("calls=TryAdd", with(func(keyed *byName, key string, item int64) error {
		if keyed.TryAdd(key, item) == nil {
			return nil
		}
		return keyed.Add(ctx, key, item)
	}))
	b.Run("calls=Add,FlushKey", with(func(keyed *byName, key string, item int64) error {
		return errors.Join(keyed.Add(ctx, key, item), keyed.FlushKey(ctx, key))
	}))
}
