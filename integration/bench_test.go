package integration_test

// This file holds what the benchmarks share. An operation is one record or
// item, on a new server.

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf/backoff"
)

// promptly has pauses too short to count, so that what is timed is the work of failing.
var promptly = backoff.Policy{Initial: time.Nanosecond, Max: time.Nanosecond}

// A flake fails every other call, beginning with the first.
type flake struct{ calls atomic.Int64 }

func (f *flake) next() error {
	if f.calls.Add(1)%2 == 1 {
		return errors.New("the server is down")
	}
	return nil
}

// produce restarts the clock, and shares the indexes below b.N among producers.
func produce(b *testing.B, producers int, put func(i int) error) {
	b.ResetTimer()
	var producing sync.WaitGroup
	for first := range producers {
		producing.Go(func() {
			for i := first; i < b.N; i += producers {
				if err := put(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	producing.Wait()
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func checkArrived(b *testing.B, n int) {
	b.Helper()
	if n != b.N {
		b.Fatalf("%d of %d arrived", n, b.N)
	}
}
