package spool_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

var writeGolden = flag.Bool("write-golden", false, "write the golden files of the current format that are missing")

func golden(t *testing.T, name string) (path string) {
	t.Helper()
	if native.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the file is little-endian")
	}
	return fileOf(t, readFile(t, "testdata/"+name+".spool"))
}

// batchesOf opens a spool, and returns the batches that it is given before it fails or is drained.
func batchesOf(t *testing.T, path string, answer error) (batches []string) {
	t.Helper()
	s, err := spool.Open(path, func(ctx context.Context, batch []string) error {
		id, _ := spool.BatchFrom(ctx)
		batches = append(batches, fmt.Sprint(id, batch))
		return answer
	}, spool.Config[string]{FailurePolicy: sheaf.Halt, Retry: oneAttempt})
	must(t, err)
	wantErr(t, s.Close(t.Context()), answer)
	return batches
}

func wantStrings(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %.300q, want %.300q", got, want)
	}
}

func TestGoldenFileOfFormat1(t *testing.T) {
	path := golden(t, "format1")
	saved, err := salvage(path)
	must(t, err)
	wantStrings(t, saved, "c", "d", "f", "g")
	wantStrings(t, batchesOf(t, path, nil), "GOLDEN-2 [c d]", "GOLDEN-4 [f g]")
	wantStrings(t, batchesOf(t, path, nil))
}

func TestMigrationKeepsTheBatchesUnderWay(t *testing.T) {
	path := golden(t, "format1")
	wantStrings(t, batchesOf(t, path, errDown), "GOLDEN-2 [c d]")
	wantStrings(t, batchesOf(t, path, nil), "GOLDEN-2 [c d]", "GOLDEN-4 [f g]")
}

func TestGoldenFileOfFormat2(t *testing.T) {
	const name = "testdata/format2.spool"
	if _, err := os.Stat(name); err != nil && *writeGolden {
		path := golden(t, "format1")
		batchesOf(t, path, errDown)
		must(t, os.WriteFile(name, readFile(t, path), 0o600))
	}
	wantStrings(t, batchesOf(t, golden(t, "format2"), nil), "GOLDEN-2 [c d]", "GOLDEN-4 [f g]")
}

func TestGoldenFileOfFormat2WithKeys(t *testing.T) {
	const name = "testdata/format2-keyed.spool"
	var mu sync.Mutex
	var got []string
	open := func(path string, stuck string) *spool.Keyed[string, int] {
		s, err := spool.OpenKeyed(path, func(ctx context.Context, key string, batch []int) error {
			mu.Lock()
			defer mu.Unlock()
			id, _ := spool.BatchFrom(ctx)
			if got = append(got, fmt.Sprint(key, batch, id.Number == 1)); key == stuck {
				return errDown
			}
			return nil
		}, spool.KeyedConfig[string, int]{MaxWait: time.Hour, FailurePolicy: sheaf.Halt, Retry: oneAttempt})
		must(t, err)
		return s
	}
	if _, err := os.Stat(name); err != nil && *writeGolden {
		path := newPath(t)
		s := open(path, "dead")
		for i, key := range []string{"dead", "done", "dead", "", "\xff"} {
			must(t, s.Add(t.Context(), key, i))
		}
		wantErr(t, s.FlushKey(t.Context(), "dead"), errDown)
		must(t, errors.Join(s.FlushKey(t.Context(), "done"), s.Add(t.Context(), "dead", 5)))
		wantErr(t, s.Close(endedContext()), sheaf.ErrClosed)
		must(t, os.WriteFile(name, readFile(t, path), 0o600))
		got = nil
	}
	must(t, open(golden(t, "format2-keyed"), "none").Close(t.Context()))
	wantStrings(t, slices.Sorted(slices.Values(got)), "[3] false", "dead[0 2] true", "dead[5] false", "\xff[4] false")
}

func TestOtherFilesAreRefusedAndUnchanged(t *testing.T) {
	database := func(bucket, value string) []byte {
		path := newPath(t)
		db, err := bolt.Open(path, 0o600, nil)
		must(t, err)
		must(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
			b, err := tx.CreateBucket([]byte(bucket))
			must(t, err)
			return b.Put([]byte("version"), []byte(value))
		}), db.Close()))
		return readFile(t, path)
	}
	random := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	_, aSpool := stored(t, numbered(10, 10))
	for name, c := range map[string]struct {
		data []byte
		says string
	}{
		"text":    {bytes.Repeat([]byte("a line\n"), 5000), "not a spool"},
		"short":   {[]byte("x"), "not a spool"},
		"random":  {random, "not a spool"},
		"archive": {slices.Concat(random[:512], aSpool), "not a spool"},
		"bbolt":   {database("log", "1"), "a bbolt database, but not a spool"},
		"newer":   {database("sheaf-spool", "3"), `version "3"`},
	} {
		path := newPath(t)
		must(t, os.WriteFile(path, c.data, 0o644))
		before, _ := os.Stat(path)
		_, salvageErr := salvage(path)
		for _, err := range []error{drainFile(path).openErr, salvageErr} {
			if !errors.Is(err, spool.ErrFormat) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%s: got %v, want ErrFormat with %q", name, err, c.says)
			}
		}
		if after, _ := os.Stat(path); !bytes.Equal(readFile(t, path), c.data) || after.Mode() != before.Mode() || beside(t, path) != nil {
			t.Errorf("%s: the file changed", name)
		}
	}
	wantErr(t, drainFile(t.TempDir()).openErr, spool.ErrFormat)
}

func TestFileWithRecordsOpensOnlyAsItsOwnKind(t *testing.T) {
	openKeyed := func(path string) error {
		s, err := spool.OpenKeyed(path, func(context.Context, string, []int) error { return nil }, spool.KeyedConfig[string, int]{})
		if err != nil {
			return err
		}
		return s.Close(t.Context())
	}
	plain, keyed := golden(t, "format1"), golden(t, "format2-keyed")
	before := readFile(t, plain)
	wantErr(t, openKeyed(plain), spool.ErrFormat)
	wantErr(t, drainFile(keyed).openErr, spool.ErrFormat)
	if !bytes.Equal(readFile(t, plain), before) {
		t.Error("the file changed")
	}
	must(t, errors.Join(drainFile(plain).err(), openKeyed(keyed)))
	must(t, errors.Join(openKeyed(plain), drainFile(keyed).err()))
}

func TestOnlyTheOwnerCanReadTheFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file modes")
	}
	path := newPath(t)
	for _, state := range []string{"new", "open to all"} {
		must(t, drainFile(path).err())
		if info, _ := os.Stat(path); info.Mode() != 0o600 {
			t.Errorf("%s: mode %v", state, info.Mode())
		}
		must(t, os.Chmod(path, 0o666))
	}
}

func TestHalfMadeFileOpens(t *testing.T) {
	for pages := range 5 {
		path := newPath(t)
		db, err := bolt.Open(path, 0o600, &bolt.Options{NoFreelistSync: true})
		must(t, err)
		must(t, errors.Join(db.Close(), os.Truncate(path, int64(pages*pageSize))))
		if err := drainFile(path).err(); err != nil {
			t.Errorf("cut after %d pages: %v", pages, err)
		}
	}
}
