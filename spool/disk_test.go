package spool_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

// These helpers are for tests of the file, whose items are strings.

var (
	native   = binary.NativeEndian
	pageSize = os.Getpagesize()
)

const pageHeader = 16

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func sizeOf(t testing.TB, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Size()
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "spool") }

// fileOf returns the path of a new file with the given content.
func fileOf(t testing.TB, data []byte) string {
	t.Helper()
	path := newPath(t)
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

// numbered returns items of about the given size, which sort in order.
func numbered(n, size int) (items []string) {
	for i := range n {
		items = append(items, fmt.Sprintf("item-%05d-%s", i, strings.Repeat("x", size)))
	}
	return items
}

// stored returns the bytes of a spool that has had an add for each group and has
// delivered nothing: as a kill would leave them, and after Close.
func stored(t testing.TB, groups ...[]string) (killed, closed []byte) {
	t.Helper()
	path := newPath(t)
	s, err := spool.Open(path, func(context.Context, []string) error { return errDown },
		spool.Config[string]{MaxSize: sheaf.Unlimited, MaxBytes: sheaf.Unlimited, MaxWait: sheaf.NoTimeout})
	must(t, err)
	for _, items := range groups {
		must(t, s.AddAll(t.Context(), items...))
	}
	killed = readFile(t, path)
	if err := s.Close(endedContext()); !errors.Is(err, sheaf.ErrClosed) {
		t.Fatalf("closing a spool with a backlog: %v", err)
	}
	return killed, readFile(t, path)
}

// A drain is what came of opening a spool and closing it.
type drain struct {
	items             []string
	ids               []spool.BatchID
	openErr, closeErr error
	reported          error // to OnError
	stats             sheaf.Stats
}

func drainFile(path string) (d drain) {
	var mu sync.Mutex
	s, err := spool.Open(path, func(ctx context.Context, batch []string) error {
		id, _ := spool.BatchFrom(ctx)
		d.items, d.ids = append(d.items, batch...), append(d.ids, id)
		return nil
	}, spool.Config[string]{MaxSize: 5000, OnError: func(_ context.Context, err error) {
		mu.Lock()
		defer mu.Unlock()
		d.reported = errors.Join(d.reported, err)
	}})
	if d.openErr = err; err == nil {
		d.closeErr = s.Close(context.Background())
		d.stats = s.Stats()
	}
	return d
}

func (d drain) err() error { return errors.Join(d.openErr, d.closeErr, d.reported) }

func salvage(path string) (items []string, lost error) {
	for record, err := range spool.Salvage(path) {
		if lost = errors.Join(lost, err); err == nil {
			items = append(items, strings.Trim(string(record), `"`))
		}
	}
	return items, lost
}

// beside returns the names of the other files in a spool's directory.
func beside(t testing.TB, path string) []string {
	t.Helper()
	others, err := filepath.Glob(path + "?*")
	must(t, err)
	return others
}

// newestMeta returns the offset of the meta page of the last commit.
func newestMeta(data []byte) int {
	const commitID = pageHeader + 48
	if native.Uint64(data[pageSize+commitID:]) > native.Uint64(data[commitID:]) {
		return pageSize
	}
	return 0
}

// rootPage returns the offset of the page with the last commit's buckets.
func rootPage(data []byte) int {
	return int(native.Uint64(data[newestMeta(data)+pageHeader+16:])) * pageSize
}

// nodes returns the offsets of the branch and leaf pages, free ones included.
func nodes(data []byte) (offsets []int) {
	for id := 2; id < len(data)/pageSize; id++ {
		if native.Uint64(data[id*pageSize:]) == uint64(id) {
			offsets = append(offsets, id*pageSize)
		}
	}
	return offsets
}
