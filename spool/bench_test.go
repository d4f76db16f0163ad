package spool_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

var errBenchDown = errors.New("the destination is down")

// benchRaw stores the bytes of an item as they are.
func benchRaw(cfg spool.Config[string]) spool.Config[string] {
	cfg.Encode = func(item string) ([]byte, error) { return []byte(item), nil }
	cfg.Decode = func(record []byte) (string, error) { return string(record), nil }
	return cfg
}

// A benchLoad has each producer add groups of strings of so many bytes.
type benchLoad struct {
	bytes, group, producers int
	cfg                     spool.Config[string]
	flaky                   bool // the handler fails every other attempt
}

// BenchmarkAdd times an item until it has been synced, read back and delivered.
func BenchmarkAdd(b *testing.B) {
	sized := func(size int) spool.Config[string] {
		prompt := backoff.Policy{Initial: time.Nanosecond, Max: time.Nanosecond}
		return spool.Config[string]{MaxSize: size, MaxWait: 10 * time.Millisecond, Retry: prompt}
	}
	b.Run("load=lone", benchLoad{bytes: 100, group: 1, producers: 1, cfg: sized(1000)}.run)
	b.Run("load=lone,zero-config", benchLoad{bytes: 100, group: 1, producers: 1}.run)
	b.Run("load=crowd", benchLoad{bytes: 100, group: 1, producers: 256, cfg: sized(1000)}.run)
	b.Run("load=crowd,raw", benchLoad{bytes: 100, group: 1, producers: 256, cfg: benchRaw(sized(1000))}.run)
	b.Run("load=crowd,raw,1KiB", benchLoad{bytes: 1024, group: 1, producers: 256, cfg: benchRaw(sized(333))}.run)
	b.Run("load=crowd,raw,1KiB,flaky", benchLoad{bytes: 1024, group: 1, producers: 256, cfg: benchRaw(sized(333)), flaky: true}.run)
	b.Run("load=groups", benchLoad{bytes: 100, group: 1000, producers: 1, cfg: sized(1000)}.run)
	b.Run("load=groups,raw,large-batches", benchLoad{bytes: 24, group: 5000, producers: 3, cfg: benchRaw(sized(25_000))}.run)
	b.Run("load=groups,raw,small-batches", benchLoad{bytes: 24, group: 100, producers: 3, cfg: benchRaw(sized(7))}.run)
}

func (l benchLoad) run(b *testing.B) {
	ctx, attempts, bytes := context.Background(), 0, 0
	s, err := spool.Open(filepath.Join(b.TempDir(), "spool"), func(_ context.Context, batch []string) error {
		attempts++
		if l.flaky && attempts%2 == 1 {
			return errBenchDown
		}
		for _, item := range batch {
			bytes += len(item)
		}
		return nil
	}, l.cfg)
	if err != nil {
		b.Fatal(err)
	}
	items := slices.Repeat([]string{strings.Repeat("x", l.bytes)}, l.group)

	b.ResetTimer()
	var producers sync.WaitGroup
	for p := range l.producers {
		producers.Go(func() {
			for i := p * l.group; i < b.N; i += l.producers * l.group {
				if err := s.AddAll(ctx, items[:min(l.group, b.N-i)]...); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	producers.Wait()
	err = s.Flush(ctx)
	b.StopTimer()

	if err := errors.Join(err, s.Close(ctx)); err != nil || bytes != b.N*l.bytes {
		b.Fatalf("%d of %d bytes arrived, with the error %v", bytes, b.N*l.bytes, err)
	}
}

// BenchmarkKeyedAdd is the crowd of BenchmarkAdd, each item under the next of so many keys.
func BenchmarkKeyedAdd(b *testing.B) {
	for _, count := range []int{1, 50, 5000, 50_000} {
		b.Run(fmt.Sprint("keys=", count), func(b *testing.B) {
			const producers = 256
			keys := make([]string, count)
			for i := range keys {
				keys[i] = fmt.Sprint("tenant-", i)
			}
			ctx, item := context.Background(), strings.Repeat("x", 100)
			var delivered atomic.Int64
			s, err := spool.OpenKeyed(filepath.Join(b.TempDir(), "spool"), func(_ context.Context, _ string, batch []string) error {
				delivered.Add(int64(len(batch)))
				return nil
			}, spool.KeyedConfig[string, string]{MaxSize: 1000, MaxWait: 10 * time.Millisecond})
			if err != nil {
				b.Fatal(err)
			}

			b.ResetTimer()
			var wg sync.WaitGroup
			for p := range producers {
				wg.Go(func() {
					for i := p; i < b.N; i += producers {
						if err := s.Add(ctx, keys[i%count], item); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(b.Elapsed())/float64(b.N), "ns/add")
			err = s.Flush(ctx)
			b.StopTimer()

			if err := errors.Join(err, s.Close(ctx)); err != nil || delivered.Load() != int64(b.N) {
				b.Fatalf("%d of %d items arrived, with the error %v", delivered.Load(), b.N, err)
			}
		})
	}
}

// BenchmarkDrain shows that memory hardly grows with the backlog. An operation
// opens a spool full of 100-byte records, and delivers them all.
func BenchmarkDrain(b *testing.B) {
	benchDrain(b, benchFill, func(path string, delivered func(int)) (closer, error) {
		return spool.Open(path, func(_ context.Context, batch []string) error {
			delivered(len(batch))
			return nil
		}, benchRaw(spool.Config[string]{MaxSize: 1000}))
	})
}

// BenchmarkKeyedDrain is the same with the records of 5000 keys mixed, as an outage leaves them.
func BenchmarkKeyedDrain(b *testing.B) {
	benchDrain(b, benchFillKeyed, func(path string, delivered func(int)) (closer, error) {
		return spool.OpenKeyed(path, func(_ context.Context, _ string, batch []string) error {
			delivered(len(batch))
			return nil
		}, benchRawKeyed(0))
	})
}

type closer interface{ Close(context.Context) error }

func benchDrain(b *testing.B, fill func(b *testing.B, path string, bytes int) (items int), open func(path string, delivered func(int)) (closer, error)) {
	for _, mebibytes := range []int{100, 1024} {
		b.Run(fmt.Sprint("MiB=", mebibytes), func(b *testing.B) {
			if testing.Short() && mebibytes > 100 {
				b.Skip("writes 1 GiB")
			}
			heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
			var mu sync.Mutex
			var items int
			var peak uint64
			var opening time.Duration
			for range b.N {
				b.StopTimer()
				path := filepath.Join(b.TempDir(), "spool")
				items = fill(b, path, mebibytes<<20)
				b.ReportMetric(float64(sizeOf(b, path))/(1<<20), "file-MiB")
				runtime.GC()
				b.StartTimer()

				delivered, start := 0, time.Now()
				s, err := open(path, func(n int) {
					mu.Lock()
					defer mu.Unlock()
					metrics.Read(heap)
					peak, delivered = max(peak, heap[0].Value.Uint64()), delivered+n
				})
				must(b, err)
				opening += time.Since(start)
				if err := s.Close(b.Context()); err != nil || delivered != items {
					b.Fatalf("%d of %d items arrived, with the error %v", delivered, items, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*items), "ns/item")
			b.ReportMetric(float64(opening)/float64(b.N*items), "open-ns/item")
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

// benchFill leaves nearly so many bytes of records in a spool, behind a halted handler.
func benchFill(b *testing.B, path string, bytes int) (items int) {
	const group, stored = 10_000, 110 // a record takes 10 bytes more than its item
	s, err := spool.Open(path, func(context.Context, []string) error { return backoff.Permanent(errBenchDown) },
		benchRaw(spool.Config[string]{FailurePolicy: sheaf.Halt, OnError: func(context.Context, error) {}}))
	if err != nil {
		b.Fatal(err)
	}
	records := slices.Repeat([]string{strings.Repeat("x", 100)}, group)
	for ; items+group <= bytes/stored; items += group {
		if err := s.AddAll(b.Context(), records...); err != nil {
			b.Fatal(err)
		}
	}
	if err := s.Close(b.Context()); !errors.Is(err, errBenchDown) {
		b.Fatalf("closing a halted spool: %v", err)
	}
	return items
}

func benchRawKeyed(wait time.Duration) spool.KeyedConfig[string, string] {
	raw := benchRaw(spool.Config[string]{})
	return spool.KeyedConfig[string, string]{Encode: raw.Encode, Decode: raw.Decode, MaxSize: 1000, MaxWait: wait}
}

// benchFillKeyed is benchFill with one add to each key after another.
func benchFillKeyed(b *testing.B, path string, bytes int) (items int) {
	const keys, stored = 5000, 115
	cfg := benchRawKeyed(time.Hour)
	cfg.MaxSize = sheaf.Unlimited // so that no batch starts
	s, err := spool.OpenKeyed(path, func(context.Context, string, []string) error { return errBenchDown }, cfg)
	must(b, err)
	each, item := bytes/stored/keys, strings.Repeat("x", 100)
	var adders sync.WaitGroup
	for key := range keys {
		adders.Go(func() {
			for range each {
				if err := s.Add(b.Context(), fmt.Sprintf("%04d", key), item); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	adders.Wait()
	if err := s.Close(endedContext()); !errors.Is(err, sheaf.ErrClosed) {
		b.Fatalf("closing a spool with a backlog: %v", err)
	}
	return each * keys
}
