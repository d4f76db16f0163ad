package spool

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

var diskGolden = flag.Bool("write-golden", false, "write testdata/format1.spool, if it is missing")

func diskMust(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func diskRead(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	diskMust(t, err)
	return data
}

func diskPath(t testing.TB) string { return filepath.Join(t.TempDir(), "spool") }

// diskMake stores items under a ledger, and returns the file's path.
func diskMake(t testing.TB, l ledger, items []string) string {
	t.Helper()
	path := diskPath(t)
	f, _, _, err := openFile(path)
	diskMust(t, err)
	var records [][]byte
	for _, item := range items {
		records = append(records, fmt.Appendf(nil, "%q", item))
	}
	_, err = f.commit(&l, [][][]byte{records})
	diskMust(t, errors.Join(err, f.note(&l), f.db.Close())) // Both meta pages now have the records.
	return path
}

// diskDrain opens a spool, and returns what it delivers up to Close.
func diskDrain(path string) (items []string, err error) {
	s, err := Open(path, func(_ context.Context, batch []string) error {
		items = append(items, batch...)
		return nil
	}, Config[string]{MaxSize: 5000})
	if err == nil {
		err = s.Close(context.Background())
	}
	return items, err
}

func TestGoldenFileOfFormat1(t *testing.T) {
	const golden = "testdata/format1.spool"
	if _, err := os.Stat(golden); err != nil && *diskGolden {
		l := ledger{ID: "GOLDEN", Done: set{{0, 2}, {4, 5}}, Batches: 3, Claims: []claim{{2, set{{2, 4}}}}}
		diskMust(t, os.WriteFile(golden, diskRead(t, diskMake(t, l, strings.Fields("a b c d e f g"))), 0o600))
	}
	if native.Uint16([]byte{1, 0}) != 1 {
		t.Skip("the file is little-endian")
	}
	path := diskPath(t)
	diskMust(t, os.WriteFile(path, diskRead(t, golden), 0o600))
	var got []string
	s, err := Open(path, func(ctx context.Context, batch []string) error {
		id, _ := BatchFrom(ctx)
		got = append(got, fmt.Sprint(id, batch))
		return nil
	}, Config[string]{})
	diskMust(t, err)
	diskMust(t, s.Close(t.Context()))
	if want := []string{"GOLDEN-2 [c d]", "GOLDEN-4 [f g]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOtherFilesAreRefusedAndUnchanged(t *testing.T) {
	database := func(bucket, value string) []byte {
		path := diskPath(t)
		db, err := bolt.Open(path, 0o600, nil)
		diskMust(t, err)
		diskMust(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
			b, err := tx.CreateBucket([]byte(bucket))
			diskMust(t, err)
			return b.Put(versionKey, []byte(value))
		}), db.Close()))
		return diskRead(t, path)
	}
	random := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for name, c := range map[string]struct {
		data []byte
		says string
	}{
		"text":   {bytes.Repeat([]byte("a line\n"), 5000), "not a spool"},
		"short":  {[]byte("x"), "not a spool"},
		"random": {random, "not a spool"},
		"bbolt":  {database("log", "1"), "a bbolt database, but not a spool"},
		"newer":  {database(string(metaBucket), "2"), `version "2"`},
	} {
		path := diskPath(t)
		diskMust(t, os.WriteFile(path, c.data, 0o644))
		before, _ := os.Stat(path)
		_, openErr := diskDrain(path)
		_, salvageErr := diskSalvage(path)
		for _, err := range []error{openErr, salvageErr} {
			if !errors.Is(err, ErrFormat) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%s: got %v, want ErrFormat with %q", name, err, c.says)
			}
		}
		if after, _ := os.Stat(path); !bytes.Equal(diskRead(t, path), c.data) || after.Mode() != before.Mode() {
			t.Errorf("%s: the file changed", name)
		}
	}
	if _, err := diskDrain(t.TempDir()); !errors.Is(err, ErrFormat) {
		t.Errorf("a directory: got %v, want ErrFormat", err)
	}
}

func TestOnlyTheOwnerCanReadTheFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file modes")
	}
	path := diskPath(t)
	for _, state := range []string{"new", "open to all"} {
		_, err := diskDrain(path)
		diskMust(t, err)
		if info, _ := os.Stat(path); info.Mode() != 0o600 {
			t.Errorf("%s: mode %v", state, info.Mode())
		}
		diskMust(t, os.Chmod(path, 0o666))
	}
}

func TestHalfMadeFileOpens(t *testing.T) {
	for pages := range int64(firstPages + 1) {
		path := diskPath(t)
		f, err := openDB(path, false)
		diskMust(t, err)
		diskMust(t, errors.Join(f.db.Close(), os.Truncate(path, pages*f.pageSize)))
		if _, err := diskDrain(path); err != nil {
			t.Errorf("cut after %d pages: %v", pages, err)
		}
	}
}
