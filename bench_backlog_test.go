package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

// BenchmarkAddWithRoom has a backlog too large to fill. An item that was shed
// all the same would be missing from the tally.
func BenchmarkAddWithRoom(b *testing.B) {
	under := func(overflow sheaf.Overflow) func(*testing.B) {
		return func(b *testing.B) {
			benchEach(b, "producers", []int{1, 2, 8, 64}, func(b *testing.B, producers int) {
				cfg := sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait, MaxQueued: 1 << 30, Overflow: overflow}
				benchBuffer(b, cfg, producers, benchAdd)
			})
		}
	}
	b.Run("overflow=Block", under(sheaf.Block))
	b.Run("overflow=DropOldest", under(sheaf.DropOldest))
}

// BenchmarkShed times adds that shed, with nobody to hand the items to.
// BenchmarkAdd at size=100 is the ordinary add to compare it with.
func BenchmarkShed(b *testing.B) {
	under := func(overflow sheaf.Overflow) func(*testing.B) {
		return func(b *testing.B) {
			benchEach(b, "producers", []int{1, 2, 8, 64}, func(b *testing.B, producers int) {
				stats := benchWhileFull(b, sheaf.Config[int64]{Overflow: overflow}, producers, benchAdd)
				benchEqual(b, "shed items", stats.Dropped, int64(b.N))
			})
		}
	}
	b.Run("overflow=DropOldest", under(sheaf.DropOldest))
	b.Run("overflow=DropNewest", under(sheaf.DropNewest))
}

func BenchmarkShedToOnDrop(b *testing.B) {
	under := func(overflow sheaf.Overflow) func(*testing.B) {
		return func(b *testing.B) {
			var shed benchTally
			onDrop := func(_ context.Context, items []int64, _ error) { shed.record(len(items), 0) }
			benchWhileFull(b, sheaf.Config[int64]{Overflow: overflow, OnDrop: onDrop}, 8, benchAdd)
			benchEqual(b, "shed items", shed.items.Load(), int64(b.N))
		}
	}
	b.Run("overflow=DropOldest", under(sheaf.DropOldest))
	b.Run("overflow=DropNewest", under(sheaf.DropNewest))
}

func BenchmarkTryAddRefused(b *testing.B) {
	stats := benchWhileFull(b, sheaf.Config[int64]{}, 8, func(buf *sheaf.Buffer[int64], from, to int) error {
		for i := from; i < to; i++ {
			if buf.TryAdd(int64(i)) == nil {
				return errors.New("a full backlog took an item")
			}
		}
		return nil
	})
	benchEqual(b, "refused items", stats.Refused, int64(b.N))
}

// benchWhileFull times feed on a buffer whose handler is held and whose backlog
// is full, and returns the final accounts.
func benchWhileFull(b *testing.B, cfg sheaf.Config[int64], producers int, feed benchFeed) sheaf.Stats {
	cfg.MaxSize, cfg.MaxWait, cfg.MaxQueued = benchSize, benchWait, 10_000
	cfg.Logger = slog.New(slog.DiscardHandler)
	var tally benchTally
	held, release := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(held) })
	buf, err := sheaf.New(func(ctx context.Context, batch []int64) error {
		announce()
		<-release
		return tally.handle(ctx, batch)
	}, cfg)
	benchOK(b, err)
	benchOK(b, buf.AddAll(b.Context(), make([]int64, cfg.MaxSize)...))
	<-held
	benchOK(b, buf.AddAll(b.Context(), make([]int64, cfg.MaxQueued)...))

	benchShare(b, producers, b.N, func(from, to int) error { return feed(buf, from, to) })
	b.StopTimer()

	close(release)
	benchOK(b, buf.Close(b.Context()))
	benchEqual(b, "handled items", tally.items.Load(), int64(cfg.MaxSize+cfg.MaxQueued))
	return buf.Stats()
}

// BenchmarkAddToSlowHandler keeps most of its producers waiting for room.
func BenchmarkAddToSlowHandler(b *testing.B) {
	var tally benchTally
	buf, err := sheaf.New(func(ctx context.Context, batch []int64) error {
		for start := time.Now(); time.Since(start) < 20*time.Microsecond; {
			continue // a sleep this short would take far longer
		}
		return tally.handle(ctx, batch)
	}, sheaf.Config[int64]{MaxSize: benchSize, MaxWait: benchWait})
	benchOK(b, err)
	benchShare(b, 200, b.N, func(from, to int) error { return benchAdd(buf, from, to) })
	benchOK(b, buf.Close(b.Context()))
	tally.check(b, b.N)
}

// BenchmarkDeepBacklog shows whether an item costs more as the backlog deepens.
// An operation fills a backlog behind a held handler, and drains it.
func BenchmarkDeepBacklog(b *testing.B) {
	benchEach(b, "size", []int{10, 1000}, func(b *testing.B, size int) {
		benchEach(b, "depth", []int{20_000, 2_000_000}, func(b *testing.B, depth int) {
			var fill, drain time.Duration
			var heap float64
			for range b.N {
				var tally benchTally
				release := make(chan struct{})
				empty := benchLiveHeap()
				buf, err := sheaf.New(func(ctx context.Context, batch []int64) error {
					<-release
					return tally.handle(ctx, batch)
				}, sheaf.Config[int64]{MaxSize: size, MaxWait: benchWait, MaxQueued: sheaf.Unlimited})
				benchOK(b, err)

				start := time.Now()
				benchOK(b, benchAdd(buf, 0, depth))
				fill += time.Since(start)
				heap += benchLiveHeap() - empty

				start = time.Now()
				close(release)
				benchOK(b, buf.Close(b.Context()))
				drain += time.Since(start)
				tally.check(b, depth)
				b.StartTimer()
			}
			items := float64(b.N) * float64(depth)
			b.ReportMetric(0, "ns/op") // left out, since it includes the collections
			b.ReportMetric(float64(fill)/items, "fill-ns/item")
			b.ReportMetric(float64(drain)/items, "drain-ns/item")
			b.ReportMetric(heap/items, "heap-B/item")
		})
	})
}
