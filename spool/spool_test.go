package spool_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

type (
	settings = spool.Config[int]
	reply    = func(ctx context.Context, batch []int) error
)

var (
	errDown    = errors.New("the destination is down")
	errRefused = errors.New("the destination refuses it")
	oneAttempt = backoff.Policy{Attempts: 1, Initial: time.Minute, Max: time.Minute}
)

// bubble runs a test on a fake clock, and fails it if a goroutine is left.
func bubble(t *testing.T, test func(t *testing.T, path string)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, filepath.Join(t.TempDir(), "spool")) })
}

// rest lets all happen that does not wait for MaxWait or a retry.
func rest() { time.Sleep(time.Second) }

// A rig is a spool with a record of its handler's calls.
type rig struct {
	*spool.Spool[int]
	t *testing.T

	mu      sync.Mutex
	batches [][]int
	ids     []spool.BatchID
}

// openRig opens a spool whose handler gives the answer, or nil if there is none.
func openRig(t *testing.T, path string, cfg settings, answer reply) *rig {
	t.Helper()
	r := &rig{t: t}
	cfg.Logger = slog.New(slog.DiscardHandler)
	var err error
	r.Spool, err = spool.Open(path, func(ctx context.Context, batch []int) error {
		id, _ := spool.BatchFrom(ctx)
		r.mu.Lock()
		r.batches, r.ids = append(r.batches, batch), append(r.ids, id)
		r.mu.Unlock()
		if answer == nil {
			return nil
		}
		return answer(ctx, batch)
	}, cfg)
	wantErr(t, err, nil)
	t.Cleanup(func() { _ = r.abandon() })
	return r
}

func (r *rig) abandon() error { return r.Close(endedContext()) }

func (r *rig) add(items ...int) {
	r.t.Helper()
	wantErr(r.t, r.AddAll(r.t.Context(), items...), nil)
}

func (r *rig) flush() {
	r.t.Helper()
	wantErr(r.t, r.Flush(r.t.Context()), nil)
}

func (r *rig) calls() ([][]int, []spool.BatchID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.batches), slices.Clone(r.ids)
}

func (r *rig) wantBatches(want ...[]int) {
	r.t.Helper()
	if got, _ := r.calls(); !slices.EqualFunc(got, want, slices.Equal) {
		r.t.Fatalf("the handler got %v, want %v", got, want)
	}
}

func (r *rig) items() []int {
	batches, _ := r.calls()
	return slices.Concat(batches...)
}

// wantStored checks what a new spool delivers from the file.
func wantStored(t *testing.T, path string, want ...int) {
	t.Helper()
	r := openRig(t, path, settings{}, nil)
	wantErr(t, r.Close(t.Context()), nil)
	wantItems(t, r.items(), want)
}

func wantItems(t *testing.T, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got the items %v, want %v", got, want)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func wantUndelivered(t *testing.T, err error, count, inDoubt int, causes ...error) {
	t.Helper()
	var left *sheaf.UndeliveredError[int]
	if !errors.As(err, &left) || left.Count != count || left.InDoubt != inDoubt || left.Items != nil {
		t.Fatalf("got %#v (%[1]v), want %d undelivered and %d in doubt", err, count, inDoubt)
	}
	for _, cause := range causes {
		wantErr(t, err, cause)
	}
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// launch runs f until it has returned or is stuck.
func launch(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	rest()
	return result
}

func ints(from, to int) (items []int) {
	for i := from; i < to; i++ {
		items = append(items, i)
	}
	return items
}

// gated lets a batch through for each receive from gate.
func gated(gate <-chan struct{}) reply {
	return func(ctx context.Context, _ []int) error {
		select {
		case <-gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func failing(err error) reply { return func(context.Context, []int) error { return err } }

// padded gives cfg records of so many bytes.
func padded(cfg settings, size int) settings {
	cfg.Encode = func(item int) ([]byte, error) {
		text := strconv.Itoa(item)
		return []byte(text + strings.Repeat(" ", size-len(text))), nil
	}
	cfg.Decode = func(record []byte) (int, error) {
		text, _, _ := strings.Cut(string(record), " ")
		return strconv.Atoi(text)
	}
	return cfg
}

func TestBatchesGoBySizeBytesAndTime(t *testing.T) {
	for name, cfg := range map[string]settings{"size": {MaxSize: 3}, "bytes": {MaxBytes: 7}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				cfg.MaxWait = time.Minute
				r := openRig(t, path, cfg, nil)
				r.add(ints(10, 17)...)
				time.Sleep(time.Minute - time.Second)
				r.wantBatches(ints(10, 13), ints(13, 16))
				time.Sleep(2 * time.Second)
				r.wantBatches(ints(10, 13), ints(13, 16), []int{16})
				if s := r.Stats(); s.BySize+s.ByBytes != 2 || (s.BySize == 2) != (name == "size") || s.ByTime != 1 {
					t.Errorf("wrong triggers in %+v", s)
				}
			})
		})
	}
}

func TestConcurrentGroupsStayAdjacentAndInOrder(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		const producers, each, group = 16, 60, 3
		r := openRig(t, path, settings{MaxSize: 50}, nil)
		var wg sync.WaitGroup
		for p := range producers {
			wg.Go(func() {
				for items := range slices.Chunk(ints(p*each, (p+1)*each), group) {
					if err := r.AddAll(t.Context(), items...); err != nil {
						t.Error(err)
					}
					if s := r.Stats(); s.Queued < 0 || s.Sending < 0 {
						t.Errorf("negative counts in %+v", s)
					}
				}
			})
		}
		wg.Wait()
		r.flush()
		var got [producers][]int
		for items := range slices.Chunk(r.items(), group) {
			wantItems(t, items, ints(items[0], items[0]+group))
			got[items[0]/each] = append(got[items[0]/each], items...)
		}
		for p, items := range got {
			wantItems(t, items, ints(p*each, (p+1)*each))
		}
	})
}

func TestGroupIsRefusedWhole(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxBytes: 2, Decode: padded(settings{}, 0).Decode, Encode: func(item int) ([]byte, error) {
			if item < 0 {
				return nil, errRefused
			}
			return []byte(strconv.Itoa(item)), nil
		}}, nil)
		wantErr(t, r.AddAll(t.Context(), 1, 100), sheaf.ErrTooLarge)
		wantErr(t, r.AddAll(t.Context(), 2, -1), errRefused)
		r.add()
		r.add(3)
		r.flush()
		r.wantBatches([]int{3})
		if s := r.Stats(); s.Accepted != 1 || s.Refused != 4 {
			t.Errorf("got %+v, want 1 accepted and 4 refused", s)
		}
	})
}

func TestStatsFollowTheItems(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxSize: 2}, func(ctx context.Context, batch []int) error {
			if batch[0] == 0 {
				return &sheaf.PartialError{Errs: map[int]error{1: backoff.Permanent(errRefused)}}
			}
			return gated(nil)(ctx, batch)
		})
		check := func(want ...int64) {
			t.Helper()
			s := r.Stats()
			if got := []int64{s.Accepted, s.Delivered, s.Failed, s.Sending, s.Queued}; !slices.Equal(got, want) || r.Len() != int(s.Queued) || !r.Pending() {
				t.Fatalf("got %+v, want %v accepted, delivered, failed, sending and queued", s, want)
			}
		}
		r.add(ints(0, 3000)...)
		rest()
		check(3000, 1, 1, 2, 2996)
		wantUndelivered(t, r.abandon(), 2999, 3, sheaf.ErrClosed, errRefused)
		check(3000, 1, 1, 0, 2998)
		r = openRig(t, path, settings{}, gated(nil))
		rest()
		check(2998, 0, 0, 2, 2996)
	})
}

func TestMemoryStaysFlatBehindAHeldHandler(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		cfg := spool.Config[[]byte]{MaxBytes: 64 << 10}
		cfg.Encode = func(item []byte) ([]byte, error) { return item, nil }
		cfg.Decode = cfg.Encode
		s, err := spool.Open(path, func(ctx context.Context, _ [][]byte) error { return gated(nil)(ctx, nil) }, cfg)
		wantErr(t, err, nil)
		defer s.Close(endedContext())
		heapAfter := func(mebibytes int) int64 {
			for range mebibytes {
				wantErr(t, s.AddAll(t.Context(), slices.Repeat([][]byte{make([]byte, 4<<10)}, 256)...), nil)
			}
			rest()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		if before, after := heapAfter(2), heapAfter(24); after-before > 4<<20 {
			t.Errorf("24 MiB of backlog took the heap from %d to %d bytes", before, after)
		}
	})
}

func TestFileStopsGrowingUnderSteadyTraffic(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, padded(settings{}, 1000), nil)
		sizeAfter := func(rounds int) int64 {
			for range rounds {
				r.add(ints(0, 100)...)
				rest()
			}
			info, err := os.Stat(path)
			wantErr(t, err, nil)
			return info.Size()
		}
		// The file grows by doubling, and may have been just short of a step.
		if before, after := sizeAfter(10), sizeAfter(80); after > 2*before {
			t.Errorf("the file grew from %d to %d bytes", before, after)
		}
	})
}

func TestBadSettingsNameTheField(t *testing.T) {
	path, codec := filepath.Join(t.TempDir(), "spool"), padded(settings{}, 1)
	for field, cfg := range map[string]settings{
		"MaxSize": {MaxSize: -1}, "MaxWait": {MaxWait: -1}, "MaxBytes": {MaxBytes: -1},
		"MaxQueuedBytes": {MaxQueuedBytes: -1}, "MaxInFlight": {MaxInFlight: -1}, "Timeout": {Timeout: -1},
		"Retry.Initial": {Retry: backoff.Policy{Initial: -1}}, "FailurePolicy": {Retry: oneAttempt},
		"Decode": {Encode: codec.Encode}, "Encode": {Decode: codec.Decode}, "handler": {},
	} {
		handler := failing(nil)
		if field == "handler" {
			handler = nil
		}
		if _, err := spool.Open(path, handler, cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an error that names %s", err, field)
		}
	}
	_, err := os.Stat(path)
	wantErr(t, err, os.ErrNotExist)
}

func TestLimitsCanBeLifted(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		const all = sheaf.Unlimited
		r := openRig(t, path, settings{MaxSize: all, MaxBytes: all, MaxQueuedBytes: all, MaxInFlight: all}, nil)
		r.add(ints(0, 2000)...)
		r.flush()
		r.wantBatches(ints(0, 2000))
	})
}
