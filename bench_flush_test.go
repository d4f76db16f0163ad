package sheaf_test

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// BenchmarkFlushesOfAFailure has many flushes wait for batches that then fail.
// An operation is the whole scene, and ns/flush should not grow with their number.
func BenchmarkFlushesOfAFailure(b *testing.B) {
	benchEach(b, "keys", []int{1, 2000}, func(b *testing.B, keys int) {
		benchEach(b, "flushes", []int{2000, 20_000}, func(b *testing.B, flushes int) {
			for b.Loop() {
				benchFailFlushes(b, keys, flushes)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*flushes), "ns/flush")
		})
	})
}

func benchFailFlushes(b *testing.B, keys, flushes int) {
	gate := make(chan struct{})
	keyed, err := sheaf.NewKeyed(func(context.Context, int, []int) error {
		<-gate
		return errBenchDown
	}, sheaf.KeyedConfig[int, int]{Retry: backoff.Policy{Attempts: 1}, FailurePolicy: sheaf.Keep, Logger: slog.New(slog.DiscardHandler)})
	benchOK(b, err)
	for key := range keys {
		benchOK(b, keyed.Add(b.Context(), key, key))
	}
	var started, failed atomic.Int64
	var done sync.WaitGroup
	for range flushes {
		done.Go(func() {
			started.Add(1)
			if keyed.Flush(b.Context()) != nil {
				failed.Add(1)
			}
		})
	}
	for started.Load() < int64(flushes) {
		runtime.Gosched()
	}
	close(gate)
	done.Wait()
	benchEqual(b, "flushes that failed", failed.Load(), int64(flushes))
	_ = keyed.Close(b.Context()) // It leaves every item.
}
