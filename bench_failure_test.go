package sheaf_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var errBenchDown = errors.New("the destination is down")

// benchPromptly has pauses too short to count, so that what is timed is the work of failing.
var benchPromptly = backoff.Policy{Attempts: 3, Initial: time.Nanosecond, Max: time.Nanosecond}

// benchIsBad picks one item in a hundred.
func benchIsBad(item int64) bool { return item%100 == 0 }

func BenchmarkDiscard(b *testing.B) {
	benchEach(b, "size", []int{7, 333}, func(b *testing.B, size int) {
		benchFailing(b, size, b.N, func([]int64) error { return errBenchDown })
	})
}

func BenchmarkPartialError(b *testing.B) {
	benchEach(b, "size", []int{333, 25_000}, func(b *testing.B, size int) {
		benchFailing(b, size, (b.N+99)/100, func(batch []int64) error {
			errs := map[int]error{}
			for i, item := range batch {
				if benchIsBad(item) {
					errs[i] = backoff.Permanent(errBenchDown)
				}
			}
			return &sheaf.PartialError{Errs: errs}
		})
	})
}

func BenchmarkSplit(b *testing.B) {
	benchEach(b, "size", []int{333, 25_000}, func(b *testing.B, size int) {
		benchFailing(b, size, (b.N+99)/100, func(batch []int64) error {
			if slices.ContainsFunc(batch, benchIsBad) {
				return sheaf.Split(backoff.Permanent(errBenchDown))
			}
			return nil
		})
	})
}

// benchFailing adds b.N items to a buffer that must hand back so many and deliver the rest.
func benchFailing(b *testing.B, size, failures int, handle func([]int64) error) {
	var dropped benchTally
	buf, err := sheaf.New(func(_ context.Context, batch []int64) error { return handle(batch) }, sheaf.Config[int64]{
		MaxSize: size, MaxWait: benchWait, Retry: benchPromptly, FailurePolicy: sheaf.Discard,
		OnError: func(context.Context, error) {},
		OnDrop:  func(_ context.Context, items []int64, _ error) { dropped.record(len(items), 0) },
	})
	benchOK(b, err)
	benchShare(b, 17, b.N, func(from, to int) error { return benchAdd(buf, from, to) })
	if err := buf.Close(b.Context()); !errors.Is(err, errBenchDown) {
		benchOK(b, err)
	}
	benchEqual(b, "items handed back", dropped.items.Load(), int64(failures))
	benchEqual(b, "delivered items", buf.Stats().Delivered, int64(b.N-failures))
}

// BenchmarkKeep gives each item a key, which fails a whole round and the start of the next.
func BenchmarkKeep(b *testing.B) {
	var tally benchTally
	attempts, landed := make([]int, b.N), make(chan struct{}, b.N)
	keyed, err := sheaf.NewKeyed(func(ctx context.Context, key int, batch []int64) error {
		attempts[key]++
		if attempts[key] <= benchPromptly.Attempts+1 {
			return errBenchDown
		}
		landed <- struct{}{}
		return tally.handle(ctx, batch)
	}, sheaf.KeyedConfig[int, int64]{
		MaxQueued: sheaf.Unlimited, Retry: benchPromptly, FailurePolicy: sheaf.Keep,
		OnError: func(context.Context, int, error) {},
	})
	benchOK(b, err)
	benchShare(b, 17, b.N, func(from, to int) (err error) {
		for key := from; key < to && err == nil; key++ {
			err = keyed.Add(context.Background(), key, int64(key))
		}
		return err
	})
	// Close would give up on a key that failed another round.
	patience := time.After(time.Minute)
	for range b.N {
		select {
		case <-landed:
		case <-patience:
			b.Fatal("some keys never landed")
		}
	}
	benchOK(b, keyed.Close(b.Context()))
	tally.check(b, b.N)
}
