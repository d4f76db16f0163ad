package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"github.com/sheaf/sheaf/spool"
)

const spoolItemBytes = 100

func spoolSuite() suite {
	usual := spool.Config[string]{MaxSize: 1000, MaxWait: maxWait}
	raw := usual
	raw.Encode = func(item string) ([]byte, error) { return []byte(item), nil }
	raw.Decode = func(record []byte) (string, error) { return string(record), nil }
	crowd, lone, groups := diskLoad{256, 1}, diskLoad{1, 1}, diskLoad{1, 1000}
	return suite{
		name: "spool",
		about: "100-byte strings, each synced before its add returns. " +
			"Sheaf also reads them back and delivers them, and the rivals only store them. " +
			"sheaf-raw stores the bytes as they are, not as JSON. sheaf-keyed has them under 5000 keys in turn.",
		rows: []row{{"Add producers=256", []contender{
			{"sheaf", 100_000, crowd.spooled(usual)},
			{"sheaf-raw", 100_000, crowd.spooled(raw)},
			{"sheaf-keyed", 1_000_000, crowd.spooledByKey(5000)},
			{"append+fsync", 2000, crowd.syncedAppends()},
			{"DB.Batch", 10_000, crowd.boltWrites((*bolt.DB).Batch)},
		}}, {"Add producers=1", []contender{
			{"sheaf", 1000, lone.spooled(usual)},
			{"DB.Update", 1000, lone.boltWrites((*bolt.DB).Update)},
		}}, {"AddAll of 1000", []contender{
			{"sheaf", 200_000, groups.spooled(usual)},
			{"sheaf-raw", 200_000, groups.spooled(raw)},
			{"append+fsync", 2000, groups.syncedAppends()},
			{"DB.Update", 200_000, groups.boltWrites((*bolt.DB).Update)},
		}}},
	}
}

// inTempDir gives run the path of a file that does not exist yet.
func inTempDir(run func(path string, n int) (float64, error)) runner {
	return func(n int) (float64, error) {
		dir, err := os.MkdirTemp("", "sheaf-bench-*")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		return run(filepath.Join(dir, "data"), n)
	}
}

// A diskLoad has each producer add groups of so many items.
type diskLoad struct{ producers, group int }

func (l diskLoad) spooled(cfg spool.Config[string]) runner {
	return inTempDir(func(path string, n int) (float64, error) {
		ctx, bytes := context.Background(), 0
		s, err := spool.Open(path, func(_ context.Context, batch []string) error {
			bytes += int(texts.sum(batch))
			return nil
		}, cfg)
		if err != nil {
			return 0, err
		}
		items := slices.Repeat([]string{string(letters(spoolItemBytes))}, l.group)
		start, err := eachInParallel(l.producers, n/l.group, func(int) error { return s.AddAll(ctx, items...) })
		err = errors.Join(err, s.Flush(ctx))
		ns := nsEach(start, n)
		err = errors.Join(err, s.Close(ctx))
		return ns, errors.Join(err, expect("bytes", bytes, spoolItemBytes*n))
	})
}

func (l diskLoad) spooledByKey(count int) runner {
	return inTempDir(func(path string, n int) (float64, error) {
		ctx, item := context.Background(), string(letters(spoolItemBytes))
		keys := make([]string, count)
		for i := range keys {
			keys[i] = fmt.Sprint("tenant-", i)
		}
		var bytes, added atomic.Int64
		s, err := spool.OpenKeyed(path, func(_ context.Context, _ string, batch []string) error {
			bytes.Add(int64(texts.sum(batch)))
			return nil
		}, spool.KeyedConfig[string, string]{MaxSize: 1000, MaxWait: maxWait})
		if err != nil {
			return 0, err
		}
		start, err := eachInParallel(l.producers, n, func(int) error { return s.Add(ctx, keys[added.Add(1)%int64(count)], item) })
		err = errors.Join(err, s.Flush(ctx))
		ns := nsEach(start, n)
		err = errors.Join(err, s.Close(ctx))
		return ns, errors.Join(err, expect("bytes", int(bytes.Load()), spoolItemBytes*n))
	})
}

// syncedAppends syncs each item by itself, whatever the group.
func (l diskLoad) syncedAppends() runner {
	return inTempDir(func(path string, n int) (float64, error) {
		f, err := os.Create(path)
		if err != nil {
			return 0, err
		}
		defer f.Close()
		var mu sync.Mutex
		record, written := letters(spoolItemBytes), 0
		start, err := eachInParallel(l.producers, n, func(int) error {
			mu.Lock()
			defer mu.Unlock()
			bytes, err := f.Write(record)
			written += bytes
			return errors.Join(err, f.Sync())
		})
		return nsEach(start, n), errors.Join(err, expect("bytes", written, spoolItemBytes*n))
	})
}

// boltWrites stores each group of items as one value.
func (l diskLoad) boltWrites(write func(*bolt.DB, func(*bolt.Tx) error) error) runner {
	return inTempDir(func(path string, n int) (float64, error) {
		db, err := bolt.Open(path, 0o600, nil)
		if err != nil {
			return 0, err
		}
		defer db.Close()
		name, value, stored := []byte("log"), letters(spoolItemBytes*l.group), uint64(0)
		put := func(tx *bolt.Tx) error {
			log, err := tx.CreateBucketIfNotExists(name)
			if err != nil {
				return err
			}
			stored, err = log.NextSequence()
			return errors.Join(err, log.Put(binary.BigEndian.AppendUint64(nil, stored), value))
		}
		start, err := eachInParallel(l.producers, n/l.group, func(int) error { return write(db, put) })
		return nsEach(start, n), errors.Join(err, expect("items", int(stored)*l.group, n))
	})
}
