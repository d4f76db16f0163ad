package pace_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf/pace"
)

// benchWindow outlasts a benchmark, so that every call falls within one burst.
const benchWindow = time.Hour

func BenchmarkDebounce(b *testing.B) {
	benchBurst(b, 1, func(f func()) (call, flush func()) {
		d := pace.Debounce(benchWindow, f)
		return d.Call, d.Flush
	})
}

func BenchmarkThrottle(b *testing.B) {
	benchBurst(b, 2, func(f func()) (call, flush func()) {
		t := pace.Throttle(benchWindow, f)
		t.Call() // the leading edge, so that even a single timed call is held back
		return t.Call, t.Flush
	})
}

func BenchmarkThrottlerLeading(b *testing.B) {
	benchBurst(b, 1, func(f func()) (call, flush func()) {
		t, err := pace.NewThrottler(func(in int) int {
			f()
			return in
		}, pace.ThrottleConfig{Interval: benchWindow, Edge: pace.Leading})
		if err != nil {
			panic(err)
		}
		return func() { t.Call(1) }, func() { t.Flush() }
	})
}

// benchBurst times the calls of one burst, which with a flush at its end must
// run the function so many times.
func benchBurst(b *testing.B, runs int64, start func(f func()) (call, flush func())) {
	from := func(callers func(b *testing.B, call func())) func(*testing.B) {
		return func(b *testing.B) {
			var ran atomic.Int64
			call, flush := start(func() { ran.Add(1) })
			callers(b, call)
			flush()
			if ran.Load() != runs {
				b.Fatalf("the function ran %d times, want %d", ran.Load(), runs)
			}
		}
	}
	b.Run("callers=one", from(func(b *testing.B, call func()) {
		for b.Loop() {
			call()
		}
	}))
	b.Run("callers=many", from(func(b *testing.B, call func()) {
		b.SetParallelism(4)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				call()
			}
		})
	}))
}
