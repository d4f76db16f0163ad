package sheaf_test

// This file holds what the benchmarks share. An operation is one item, timed
// until it has been handled, unless a benchmark says otherwise.

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

const (
	benchSize = 100
	benchWait = 10 * time.Millisecond
)

// benchEach runs a sub-benchmark for each value of a parameter, under a name
// that benchstat can take apart.
func benchEach(b *testing.B, parameter string, values []int, run func(b *testing.B, value int)) {
	for _, value := range values {
		b.Run(fmt.Sprintf("%s=%d", parameter, value), func(b *testing.B) { run(b, value) })
	}
}

// benchShare restarts the clock, shares the indexes 0 to n-1 among goroutines,
// and waits for them. RunParallel could start only a multiple of GOMAXPROCS.
func benchShare(b *testing.B, goroutines, n int, work func(from, to int) error) {
	var done sync.WaitGroup
	gate := make(chan struct{})
	share := func(g int) int { return int(int64(g) * int64(n) / int64(goroutines)) }
	for g := range goroutines {
		done.Go(func() {
			<-gate
			if err := work(share(g), share(g+1)); err != nil {
				b.Error(err)
			}
		})
	}
	b.ResetTimer()
	close(gate)
	done.Wait()
}

// A benchTally is the far end of a benchmark whose items are their own indexes.
type benchTally struct{ items, sum atomic.Int64 }

func (t *benchTally) handle(_ context.Context, batch []int64) error {
	var sum int64
	for _, item := range batch {
		sum += item
	}
	t.record(len(batch), sum)
	return nil
}

func (t *benchTally) record(items int, sum int64) {
	t.items.Add(int64(items))
	t.sum.Add(sum)
}

// check stops the clock, and fails unless the items 0 to n-1 arrived.
func (t *benchTally) check(b *testing.B, n int) {
	b.Helper()
	b.StopTimer()
	benchEqual(b, "items", t.items.Load(), int64(n))
	benchEqual(b, "sum of the items", t.sum.Load(), int64(n)*int64(n-1)/2)
}

func benchEqual(b *testing.B, what string, got, want int64) {
	b.Helper()
	if got != want {
		b.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func benchOK(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// A benchFeed puts the items from one index up to another into a buffer.
type benchFeed func(buf *sheaf.Buffer[int64], from, to int) error

// benchBuffer has producers feed b.N items through a new buffer.
func benchBuffer(b *testing.B, cfg sheaf.Config[int64], producers int, feed benchFeed) {
	var tally benchTally
	buf, err := sheaf.New(tally.handle, cfg)
	benchOK(b, err)
	benchShare(b, producers, b.N, func(from, to int) error { return feed(buf, from, to) })
	benchOK(b, buf.Close(b.Context()))
	tally.check(b, b.N)
}

func benchAdd(buf *sheaf.Buffer[int64], from, to int) error {
	ctx := context.Background()
	for i := from; i < to; i++ {
		if err := buf.Add(ctx, int64(i)); err != nil {
			return err
		}
	}
	return nil
}

// benchLiveHeap returns the bytes that are reachable.
func benchLiveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go only at the second
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
