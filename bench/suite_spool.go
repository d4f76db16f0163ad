package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

const (
	peakHeap metric = "peak heap MiB"
	fileSize metric = "file MiB"
)

func init() {
	rivalModules = append(rivalModules, "go.etcd.io/bbolt")
	usual := spool.Config[string]{MaxSize: 1000, MaxWait: maxWait}
	register(suite{
		name: "spool",
		about: "100-byte strings, each synced before its add returns, in ns an item. " +
			"Sheaf also reads them back and delivers them, and the rivals only store them. " +
			"sheaf-raw stores the bytes as they are, not as JSON, and sheaf-zero has the zero `Config`.",
		columns: goalColumns,
		rows: []row{{
			name: "Add producers=256", items: 100_000,
			contenders: []contender{
				{"sheaf", ours, hundredBytes(256, 1).spooled(usual)},
				{"sheaf-raw", ours, hundredBytes(256, 1).spooled(raw(usual))},
				{"append+fsync", baseline, fewer(syncedAppends(256))},
				{"DB.Batch", library, func(n int) (figures, error) { return hundredBytes(256, 1).boltWrites((*bolt.DB).Batch)(n / 10) }},
			},
			report: goalReport(goal{"sheaf", "append+fsync", 50}, goal{"sheaf-raw", "append+fsync", 50}, goal{"sheaf", "DB.Batch", 3}),
		}, {
			name: "Add producers=1", items: 1000,
			contenders: []contender{
				{"sheaf", ours, hundredBytes(1, 1).spooled(usual)},
				{"sheaf-zero", ours, hundredBytes(1, 1).spooled(spool.Config[string]{})},
				{"DB.Update", library, hundredBytes(1, 1).boltWrites((*bolt.DB).Update)},
			},
			report: goalReport(goal{"sheaf", "DB.Update", 0.77}, goal{"sheaf-zero", "DB.Update", 0.77}),
		}, {
			name: "AddAll of 1000", items: 200_000,
			contenders: []contender{
				{"sheaf", ours, hundredBytes(1, 1000).spooled(usual)},
				{"sheaf-raw", ours, hundredBytes(1, 1000).spooled(raw(usual))},
				{"append+fsync", baseline, fewer(syncedAppends(1))},
				{"DB.Update", library, hundredBytes(1, 1000).boltWrites((*bolt.DB).Update)},
			},
			report: goalReport(goal{"sheaf", "append+fsync", 200}, goal{"sheaf-raw", "append+fsync", 200}, goal{"sheaf-raw", "DB.Update", 0}),
		}},
	})
	register(suite{
		name:    "drain",
		about:   "A spool is filled with 100-byte records behind a halted handler, and then opened again and drained in batches of 1000.",
		columns: []string{"Open and drain, ns/item", "File MiB", "Peak heap MiB", "Target", "Result"},
		rows:    []row{drainRow(100 << 20), drainRow(1 << 30)},
	})
}

func raw(cfg spool.Config[string]) spool.Config[string] {
	cfg.Encode = func(item string) ([]byte, error) { return []byte(item), nil }
	cfg.Decode = func(record []byte) (string, error) { return string(record), nil }
	return cfg
}

// inTempDir gives run the path of a file that does not exist yet.
func inTempDir(run func(path string, n int) (figures, error)) runner {
	return func(n int) (figures, error) {
		dir, err := os.MkdirTemp("", "sheaf-bench-*")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		return run(filepath.Join(dir, "data"), n)
	}
}

// A spoolLoad has each producer add groups of strings of so many bytes.
type spoolLoad struct {
	bytes, producers, group int
	flaky                   bool // the handler fails every other attempt
}

func hundredBytes(producers, group int) spoolLoad {
	return spoolLoad{bytes: 100, producers: producers, group: group}
}

func (l spoolLoad) spooled(cfg spool.Config[string]) runner {
	return inTempDir(func(path string, n int) (figures, error) {
		ctx, items := context.Background(), slices.Repeat([]string{string(letters(l.bytes))}, l.group)
		var bytes atomic.Uint64
		var attempts flake
		s, err := spool.Open(path, func(_ context.Context, batch []string) error {
			if l.flaky && attempts.next() != nil {
				return errDown
			}
			bytes.Add(texts.sum(batch))
			return nil
		}, cfg)
		if err != nil {
			return nil, err
		}
		start := inParallel(l.producers, n/l.group, func(from, to int) {
			for range to - from {
				must(s.AddAll(ctx, items...))
			}
		})
		err = s.Flush(ctx)
		return figures{nsPerItem: nsEach(start, n)}, errors.Join(err, s.Close(ctx), expect("bytes", int(bytes.Load()), l.bytes*n))
	})
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s arrived, want %d", got, what, want)
	}
	return nil
}

func syncedAppends(producers int) runner {
	return inTempDir(func(path string, n int) (figures, error) {
		f, err := os.Create(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		var mu sync.Mutex
		record, written := letters(100), 0
		start := inParallel(producers, n, func(from, to int) {
			for range to - from {
				mu.Lock()
				bytes, err := f.Write(record)
				must(errors.Join(err, f.Sync()))
				written += bytes
				mu.Unlock()
			}
		})
		return figures{nsPerItem: nsEach(start, n)}, expect("bytes", written, 100*n)
	})
}

// boltWrites stores each group of items as one value.
func (l spoolLoad) boltWrites(write func(*bolt.DB, func(*bolt.Tx) error) error) runner {
	return inTempDir(func(path string, n int) (figures, error) {
		db, err := bolt.Open(path, 0o600, nil)
		if err != nil {
			return nil, err
		}
		defer db.Close()
		name, record, stored := []byte("log"), letters(l.bytes*l.group), uint64(0)
		start := inParallel(l.producers, n/l.group, func(from, to int) {
			for range to - from {
				must(write(db, func(tx *bolt.Tx) error {
					log, err := tx.CreateBucketIfNotExists(name)
					must(err)
					stored, err = log.NextSequence()
					return errors.Join(err, log.Put(binary.BigEndian.AppendUint64(nil, stored), record))
				}))
			}
		})
		return figures{nsPerItem: nsEach(start, n)}, expect("records", int(stored)*l.group, n)
	})
}

func drainRow(bytes int) row {
	const group, stored = 10_000, 110
	return row{
		name: fmt.Sprintf("backlog=%d MiB", bytes>>20), items: bytes / stored / group * group, runs: 1,
		contenders: []contender{{"sheaf", ours, inTempDir(func(path string, n int) (figures, error) {
			if err := fillSpool(path, n, group); err != nil {
				return nil, err
			}
			return drainSpool(path, n)
		})}},
		report: func(rs results) [][]string {
			f := rs[0].figures
			return [][]string{{number(f[nsPerItem]), number(f[fileSize]), number(f[peakHeap]), "< 100 MiB", verdict(f[peakHeap] < 100)}}
		},
	}
}

func fillSpool(path string, n, group int) error {
	ctx, halt := context.Background(), errors.New("not yet")
	s, err := spool.Open(path, func(context.Context, []string) error { return backoff.Permanent(halt) },
		raw(spool.Config[string]{FailurePolicy: sheaf.Halt, OnError: func(context.Context, error) {}}))
	if err != nil {
		return err
	}
	items := slices.Repeat([]string{string(letters(100))}, group)
	for range n / group {
		must(s.AddAll(ctx, items...))
	}
	if err := s.Close(ctx); !errors.Is(err, halt) {
		return fmt.Errorf("closing a halted spool: %w", err)
	}
	return nil
}

func drainSpool(path string, n int) (figures, error) {
	runtime.GC()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	delivered, peak, start := 0, uint64(0), time.Now()
	s, err := spool.Open(path, func(_ context.Context, batch []string) error {
		metrics.Read(heap)
		delivered, peak = delivered+len(batch), max(peak, heap[0].Value.Uint64())
		return nil
	}, raw(spool.Config[string]{MaxSize: 1000}))
	if err != nil {
		return nil, err
	}
	err = s.Close(context.Background())
	info, statErr := os.Stat(path)
	if err := errors.Join(err, statErr, expect("items", delivered, n)); err != nil {
		return nil, err
	}
	return figures{nsPerItem: nsEach(start, n), peakHeap: float64(peak) / (1 << 20), fileSize: float64(info.Size()) / (1 << 20)}, nil
}
