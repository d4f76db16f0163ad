package sheaf_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

func BenchmarkAdd(b *testing.B) {
	benchEach(b, "size", []int{100, 1000}, func(b *testing.B, size int) {
		benchEach(b, "producers", []int{1, 2, 8, 64}, func(b *testing.B, producers int) {
			benchBuffer(b, sheaf.Config[int64]{MaxSize: size, MaxWait: benchWait}, producers, benchAdd)
		})
	})
}

// BenchmarkAddSettings also counts allocations for each benchSize items, since
// allocs/op is rounded down to nothing.
func BenchmarkAddSettings(b *testing.B) {
	for _, c := range []struct {
		name string
		cfg  sheaf.Config[int64]
	}{
		{"usual", sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait}},
		{"zero", sheaf.Config[int64]{}},
		{"ReuseBatches", sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait, ReuseBatches: true}},
		{"MaxInFlight4", sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait, MaxInFlight: 4}},
		{"MaxSize1", sheaf.Config[int64]{MaxSize: 1, MaxWait: benchWait}},
		{"MaxSize7", sheaf.Config[int64]{MaxSize: 7, MaxWait: benchWait}},
		{"MaxSize25000", sheaf.Config[int64]{MaxSize: 25_000, MaxWait: benchWait}},
	} {
		b.Run("config="+c.name, func(b *testing.B) {
			benchEach(b, "producers", []int{1, 200}, func(b *testing.B, producers int) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				benchBuffer(b, c.cfg, producers, benchAdd)
				runtime.ReadMemStats(&after)
				b.ReportMetric(float64(after.Mallocs-before.Mallocs)*benchSize/float64(b.N), "allocs/100ops")
			})
		})
	}
}

func BenchmarkAddLargeItems(b *testing.B) {
	b.Run("bytes=24", benchLargeItems[[3]int64])
	b.Run("bytes=128", benchLargeItems[[16]int64])
	b.Run("bytes=1024", benchLargeItems[[128]int64])
}

func benchLargeItems[T [3]int64 | [16]int64 | [128]int64](b *testing.B) {
	var tally benchTally
	buf, err := sheaf.New(func(_ context.Context, batch []T) error {
		var sum int64
		for i := range batch {
			sum += batch[i][0]
		}
		tally.record(len(batch), sum)
		return nil
	}, sheaf.Config[T]{MaxSize: benchSize, MaxWait: benchWait})
	benchOK(b, err)
	benchShare(b, 8, b.N, func(from, to int) (err error) {
		var item T
		for i := from; i < to && err == nil; i++ {
			item[0] = int64(i)
			err = buf.Add(context.Background(), item)
		}
		return err
	})
	benchOK(b, buf.Close(b.Context()))
	tally.check(b, b.N)
}

func BenchmarkAddCountingBytes(b *testing.B) {
	line := strings.Repeat("x", 100)
	benchEach(b, "producers", []int{1, 8}, func(b *testing.B, producers int) {
		var lines int64
		buf, err := sheaf.New(func(_ context.Context, batch []string) error {
			lines += int64(len(batch))
			return nil
		}, sheaf.Config[string]{MaxSize: benchSize, MaxWait: benchWait, MaxBytes: 1 << 20, SizeOf: func(s string) int { return len(s) }})
		benchOK(b, err)
		benchShare(b, producers, b.N, func(from, to int) (err error) {
			for i := from; i < to && err == nil; i++ {
				err = buf.Add(context.Background(), line)
			}
			return err
		})
		benchOK(b, buf.Close(b.Context()))
		benchEqual(b, "lines", lines, int64(b.N))
	})
}

// BenchmarkTryAdd falls back on Add when it is refused.
func BenchmarkTryAdd(b *testing.B) {
	benchBuffer(b, sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait}, 8, func(buf *sheaf.Buffer[int64], from, to int) (err error) {
		for i := from; i < to && err == nil; i++ {
			if buf.TryAdd(int64(i)) != nil {
				err = buf.Add(context.Background(), int64(i))
			}
		}
		return err
	})
}

func BenchmarkAddAll(b *testing.B) {
	benchEach(b, "group", []int{3, 64, 5000}, func(b *testing.B, group int) {
		feed := func(buf *sheaf.Buffer[int64], from, to int) (err error) {
			room := make([]int64, group)
			for ; from < to && err == nil; from += group {
				items := room[:min(group, to-from)]
				for i := range items {
					items[i] = int64(from + i)
				}
				err = buf.AddAll(context.Background(), items...)
			}
			return err
		}
		benchEach(b, "size", []int{7, 1000}, func(b *testing.B, size int) {
			benchBuffer(b, sheaf.Config[int64]{MaxSize: size, MaxWait: benchWait}, 8, feed)
		})
	})
}

func BenchmarkAddAndFlush(b *testing.B) {
	feed := func(buf *sheaf.Buffer[int64], from, to int) (err error) {
		ctx := context.Background()
		for i := from; i < to && err == nil; i++ {
			err = errors.Join(buf.Add(ctx, int64(i)), buf.Flush(ctx))
		}
		return err
	}
	benchEach(b, "producers", []int{1, 200}, func(b *testing.B, producers int) {
		benchBuffer(b, sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait}, producers, feed)
	})
}

// BenchmarkAddLatency times single adds, a reading of the clock included, while
// other goroutines keep every core busy. An operation is a whole series of adds.
func BenchmarkAddLatency(b *testing.B) {
	const series = 500_000
	benchEach(b, "producers", []int{1, 8, 64}, func(b *testing.B, producers int) {
		var tally benchTally
		buf, err := sheaf.New(tally.handle, sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait})
		benchOK(b, err)
		took := make([]time.Duration, b.N*series)
		defer benchOccupyCores()()
		benchShare(b, producers, len(took), func(from, to int) (err error) {
			origin := time.Now() // time.Since reads one clock where time.Now reads two
			for i := from; i < to && err == nil; i++ {
				before := time.Since(origin)
				err = buf.Add(context.Background(), int64(i))
				took[i] = time.Since(origin) - before
			}
			return err
		})
		benchOK(b, buf.Close(b.Context()))
		tally.check(b, len(took))

		slices.Sort(took)
		for unit, quantile := range map[string]float64{"p50-ns": 0.5, "p99.9-ns": 0.999, "p99.99-ns": 0.9999} {
			b.ReportMetric(float64(took[int(quantile*float64(len(took)))]), unit)
		}
	})
}

// benchOccupyCores starts goroutines that give up a core only when preempted.
func benchOccupyCores() (stop func()) {
	var stopped atomic.Bool
	var busy sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		busy.Go(func() {
			for !stopped.Load() {
				continue
			}
		})
	}
	return func() {
		stopped.Store(true)
		busy.Wait()
	}
}
