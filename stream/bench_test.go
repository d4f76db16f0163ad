package stream_test

// An operation is one record, in a store in memory.

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"testing"

	"github.com/sheaf/sheaf/stream"
)

const benchStream = "bench"

func benchOK(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// benchBounded returns a store that does not grow with b.N.
func benchBounded(b *testing.B) stream.Store {
	store, err := stream.NewMemoryWithRetention(stream.Retention{MaxRecords: 100_000})
	benchOK(b, err)
	return store
}

func benchPublisher[T any](b *testing.B, store stream.Store, codec stream.Codec[T], size int) *stream.Publisher[T] {
	p, err := stream.NewPublisher(store, benchStream, codec, stream.Config{MaxSize: size})
	benchOK(b, err)
	return p
}

// benchFill has producers push n copies of value, and seals the stream.
func benchFill[T any](b *testing.B, store stream.Store, p *stream.Publisher[T], value T, producers, n int) {
	ctx := context.Background()
	var pushing sync.WaitGroup
	for first := range producers {
		pushing.Go(func() {
			for i := first; i < n; i += producers {
				if err := p.Push(ctx, value); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	pushing.Wait()
	benchOK(b, p.Seal(ctx))
	page, err := store.Read(ctx, benchStream, int64(n), 0)
	if err != nil || page.Last != int64(n) {
		b.Fatalf("%d of %d records are stored, with the error %v", page.Last, n, err)
	}
}

func BenchmarkPush(b *testing.B) {
	for _, c := range []struct{ bytes, size, producers int }{{24, 7, 3}, {24, 1000, 1}, {24, 1000, 200}, {1024, 25_000, 17}} {
		b.Run(fmt.Sprintf("bytes=%d/size=%d/producers=%d", c.bytes, c.size, c.producers), func(b *testing.B) {
			store := benchBounded(b)
			benchFill(b, store, benchPublisher(b, store, stream.Bytes, c.size), make([]byte, c.bytes), c.producers, b.N)
		})
	}
}

func BenchmarkPushJSON(b *testing.B) {
	store := benchBounded(b)
	benchFill(b, store, benchPublisher(b, store, stream.JSON[[3]int], 1000), [3]int{1, 2, 3}, 17, b.N)
}

func BenchmarkPump(b *testing.B) {
	for _, c := range []struct{ bytes, size int }{{24, 1000}, {1024, 7}} {
		b.Run(fmt.Sprintf("bytes=%d/size=%d", c.bytes, c.size), func(b *testing.B) {
			store := benchBounded(b)
			p := benchPublisher[[]byte](b, store, nil, c.size)
			pumped := make(chan error, 1)
			go func() { pumped <- benchPump(b.Context(), p) }()
			benchFill(b, store, p, make([]byte, c.bytes), 3, b.N)
			benchOK(b, <-pumped)
		})
	}
}

func benchPump(ctx context.Context, p *stream.Publisher[[]byte]) error {
	for {
		batch, err := p.Take(ctx)
		if errors.Is(err, stream.ErrDone) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := p.Write(ctx, batch.ID, batch.Values); err != nil {
			return err
		}
	}
}

// BenchmarkRead goes over one stream again and again, so that the store does not grow with b.N.
func BenchmarkRead(b *testing.B) {
	const stored = 50_000
	for _, bytes := range []int{24, 1024} {
		b.Run(fmt.Sprint("bytes=", bytes), func(b *testing.B) {
			store := stream.NewMemory()
			benchFill(b, store, benchPublisher(b, store, stream.Bytes, 1000), make([]byte, bytes), 1, stored)
			b.ResetTimer()
			for left := b.N; left > 0; left -= stored {
				n := min(left, stored)
				benchOK(b, benchCount(stream.Read(b.Context(), store, benchStream, stream.Last(int64(n))), n))
			}
		})
	}
}

// BenchmarkFollow times a record from its push until every follower has seen it.
func BenchmarkFollow(b *testing.B) {
	for _, followers := range []int{3, 200} {
		b.Run(fmt.Sprint("followers=", followers), func(b *testing.B) {
			store := stream.NewMemory() // a bounded one could trim what a slow follower has yet to see
			followed := make(chan error, followers)
			for range followers {
				go func() { followed <- benchCount(stream.Follow(b.Context(), store, benchStream, stream.Oldest()), b.N) }()
			}
			benchFill(b, store, benchPublisher(b, store, stream.Bytes, 1000), make([]byte, 24), 3, b.N)
			for range followers {
				benchOK(b, <-followed)
			}
		})
	}
}

func benchCount(records iter.Seq2[stream.Record, error], want int) error {
	got := 0
	for _, err := range records {
		if err != nil {
			return err
		}
		got++
	}
	if got != want {
		return fmt.Errorf("read %d records, want %d", got, want)
	}
	return nil
}
