//go:build unix

package spool_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf/spool"
)

// withBacklog returns a spool that holds 5 MB behind a gate. Item 0 is a batch of its own, and always fails.
func withBacklog(t *testing.T, path string, cfg settings) (r *rig, gate chan struct{}) {
	gate = make(chan struct{})
	cfg.MaxInFlight = 2
	r = openRig(t, path, padded(cfg, 1000), func(ctx context.Context, batch []int) error {
		if batch[0] == 0 {
			return errDown
		}
		return gated(gate)(ctx, batch)
	})
	r.add(0)
	rest()
	r.add(ints(1, 5000)...)
	return r, gate
}

func TestSpaceComesBackWhileTheSpoolIsOpen(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		link := filepath.Join(t.TempDir(), "link")
		wantErr(t, os.Symlink(path, link), nil)
		r, gate := withBacklog(t, link, settings{})
		time.Sleep(time.Minute)
		full := sizeOf(t, path)
		close(gate)
		time.Sleep(2 * time.Second)
		if data := readFile(t, path); full < 5e6 || len(data) > 100_000 || bytes.Contains(data, []byte("4321 ")) || beside(t, path) != nil {
			t.Errorf("the file went from %d to %d bytes, or still has a delivered record", full, len(data))
		}
		wantErr(t, drainFile(path).openErr, spool.ErrInUse)

		r.add(5000)
		wantUndelivered(t, r.Close(t.Context()), 1, 1, errDown)
		later := openRig(t, link, padded(settings{}, 1000), nil)
		later.flush()
		later.wantBatches([]int{0})
		if later.ids[0] != r.ids[0] {
			t.Errorf("the stuck batch was %v, and is now %v", r.ids[0], later.ids[0])
		}
	})
}

func TestMovedFileDoesNotReplaceItsSuccessor(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		moved, gate := withBacklog(t, path, settings{})
		wantErr(t, os.Rename(path, path+".old"), nil)
		successor := openRig(t, path, settings{}, gated(nil))
		successor.add(7)
		close(gate)
		time.Sleep(10 * time.Second)
		wantErr(t, moved.Close(t.Context()), errDown)
		wantUndelivered(t, successor.abandon(), 1, 1)
		wantStored(t, path, 7)
	})
}

func TestFileThatCannotShrinkIsReportedOnceAndWorks(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		obstacle := filepath.Join(path+".sheaf-draft", "in the way")
		wantErr(t, os.MkdirAll(obstacle, 0o700), nil)
		reports := make(chan error, 1000)
		r, gate := withBacklog(t, path, settings{OnError: func(_ context.Context, err error) {
			if strings.Contains(err.Error(), "shrinking") {
				reports <- err
			}
		}})
		close(gate)
		time.Sleep(10 * time.Minute)
		r.add(5000)
		if len(reports) != 1 || sizeOf(t, path) < 5e6 {
			t.Fatalf("%d reports, and a file of %d bytes", len(reports), sizeOf(t, path))
		}
		wantErr(t, os.Remove(obstacle), nil)
		time.Sleep(time.Hour)
		if sizeOf(t, path) > 100_000 || r.Stats().Delivered != 5000 {
			t.Errorf("the file has %d bytes, with %+v", sizeOf(t, path), r.Stats())
		}
	})
}
