package spool_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

// needing succeeds after d, unless its context ends first. It sends the length of each attempt to laps.
func needing(d time.Duration, laps chan<- time.Duration) reply {
	return func(ctx context.Context, _ []int) error {
		start := time.Now()
		defer func() { laps <- time.Since(start).Round(time.Second) }()
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func drained[T any](from chan T) (values []T) {
	for len(from) > 0 {
		values = append(values, <-from)
	}
	return values
}

func TestSlowAttemptIsCutOffOnlyByDefaultUnderKeep(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg     settings
		laps    string
		reports int
	}{
		"Keep":      {settings{}, "[1m0s 2m0s 3m0s]", 2},
		"NoTimeout": {settings{Timeout: sheaf.NoTimeout}, "[3m0s]", 0},
		"Discard":   {settings{FailurePolicy: sheaf.Discard}, "[3m0s]", 1},
		"Halt":      {settings{FailurePolicy: sheaf.Halt}, "[3m0s]", 1},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				laps, reports := make(chan time.Duration, 100), make(chan error, 100)
				tc.cfg.OnError = func(_ context.Context, err error) { reports <- err }
				r := openRig(t, path, tc.cfg, needing(3*time.Minute, laps))
				r.add(1)
				r.flush()
				if got := fmt.Sprint(drained(laps)); got != tc.laps || len(reports) != tc.reports {
					t.Errorf("attempts of %s and %d reports, want %s and %d", got, len(reports), tc.laps, tc.reports)
				}
				for _, err := range drained(reports) {
					wantErr(t, err, sheaf.ErrSlow)
				}
			})
		})
	}
}

func TestErrorJoinedToAPartialErrorLeavesTheUnlistedItemsOnDisk(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		partial := &sheaf.PartialError{Errs: map[int]error{1: errRefused}}
		r := openRig(t, path, settings{}, failing(errors.Join(partial, errDown)))
		r.add(0, 1, 2)
		wantUndelivered(t, r.Flush(t.Context()), 3, 3, errDown)
		wantErr(t, r.abandon(), sheaf.ErrClosed)
		wantStored(t, path, 0, 1, 2)
	})
}

func TestRetryAfterOutlivesADiscardedBatch(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{FailurePolicy: sheaf.Discard, Retry: backoff.Policy{Attempts: 1}}, failing(backoff.RetryAfter(time.Minute, errDown)))
		r.add(0)
		rest()
		r.add(1)
		time.Sleep(58 * time.Second)
		r.wantBatches([]int{0})
		time.Sleep(2 * time.Second)
		r.wantBatches([]int{0}, []int{1})
	})
}

// A table marks each of its errors with Split.
type table struct {
	down    atomic.Bool
	bad     int
	landed  chan int
	givenUp chan int
}

func newTable(bad int) *table {
	return &table{bad: bad, landed: make(chan int, 2000), givenUp: make(chan int, 2000)}
}

func (d *table) open(t *testing.T, path string) *rig {
	return openRig(t, path, settings{OnDrop: func(_ context.Context, items []int, _ error) {
		for _, item := range items {
			d.givenUp <- item
		}
	}}, func(_ context.Context, batch []int) error {
		if d.down.Load() {
			return sheaf.Split(errDown)
		}
		if slices.Contains(batch, d.bad) {
			return sheaf.Split(errRefused)
		}
		for _, item := range batch {
			d.landed <- item
		}
		return nil
	})
}

func (d *table) want(t *testing.T, landed []int, givenUp ...int) {
	t.Helper()
	wantItems(t, slices.Sorted(slices.Values(drained(d.landed))), landed)
	wantItems(t, drained(d.givenUp), givenUp)
}

func TestOutageLosesNothingThoughEveryErrorIsSplit(t *testing.T) {
	for name, reopens := range map[string]bool{"in one run": false, "across a reopening": true} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				d := newTable(-1)
				d.down.Store(true)
				r := d.open(t, path)
				r.add(ints(0, 500)...)
				time.Sleep(5 * time.Minute)
				if reopens {
					wantErr(t, r.abandon(), sheaf.ErrClosed)
					r = d.open(t, path)
					time.Sleep(5 * time.Minute)
				}
				d.down.Store(false)
				wantErr(t, r.Close(within(t, time.Hour)), nil)
				d.want(t, ints(0, 500))
				wantStored(t, path)
			})
		})
	}
}

func TestReplayedSuspectDoesNotStallLaterRecords(t *testing.T) {
	for name, before := range map[string][]int{"alone": nil, "last of its batch": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				d := newTable(7)
				r := d.open(t, path)
				r.add(append(before, 7)...)
				time.Sleep(time.Minute)
				wantErr(t, r.abandon(), sheaf.ErrClosed)
				d.want(t, before)

				r = d.open(t, path)
				time.Sleep(time.Minute)
				d.want(t, nil)
				r.add(8, 9)
				time.Sleep(time.Minute)
				d.want(t, []int{8, 9}, 7)
				if s := r.Stats(); s.Accepted != 3 || s.Delivered != 2 || s.Failed != 1 || r.Pending() {
					t.Errorf("Stats = %+v", s)
				}
				wantErr(t, r.Close(t.Context()), errRefused)
				wantStored(t, path)
			})
		})
	}
}

func TestBatchOfBadRecordsDoesNotStallThoseOnDisk(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxSize: 2}, func(_ context.Context, batch []int) error {
			if batch[0] < 12 { // more than are in memory at a time
				return sheaf.Split(errRefused)
			}
			return nil
		})
		r.add(ints(0, 40)...)
		time.Sleep(time.Hour)
		if s := r.Stats(); s.Delivered != 28 || s.Failed != 12 {
			t.Errorf("Stats = %+v, want 28 delivered and 12 failed", s)
		}
	})
}

// A spooledLog adds each message to a spool under a lock, as slog's handlers write. The lock is a
// channel, so that the fake clock goes on while somebody waits for it.
type spooledLog struct {
	slog.Handler
	lock  chan struct{}
	spool *spool.Spool[string]
}

func (*spooledLog) Enabled(context.Context, slog.Level) bool { return true }

func (l *spooledLog) Handle(ctx context.Context, record slog.Record) error {
	l.lock <- struct{}{}
	defer func() { <-l.lock }()
	return l.spool.Add(ctx, record.Message)
}

func openSpooledLog(t *testing.T, path string, cfg spool.Config[string], handler func(context.Context, []string) error) *slog.Logger {
	l := &spooledLog{Handler: slog.DiscardHandler, lock: make(chan struct{}, 1)}
	cfg.Logger = slog.New(l)
	var err error
	l.spool, err = spool.Open(path, handler, cfg)
	wantErr(t, err, nil)
	t.Cleanup(func() { _ = l.spool.Close(endedContext()) })
	return cfg.Logger
}

func TestLogWrittenToAFullSpoolArrivesWholeAfterAnOutage(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		var arrived, warnings atomic.Int64
		start := time.Now()
		logger := openSpooledLog(t, path, spool.Config[string]{MaxQueuedBytes: 200}, func(_ context.Context, lines []string) error {
			if time.Since(start) < 20*time.Second {
				return errDown
			}
			for _, line := range lines {
				if strings.Contains(line, ": ") {
					warnings.Add(1)
				} else {
					arrived.Add(1)
				}
			}
			return nil
		})
		go func() {
			for n := range 50 {
				logger.Info(strconv.Itoa(n))
			}
		}()
		time.Sleep(2 * time.Minute)
		if arrived.Load() != 50 || warnings.Load() == 0 {
			t.Errorf("%d of 50 lines and %d warnings arrived", arrived.Load(), warnings.Load())
		}
	})
}

func TestLogWrittenToASpoolThatRefusesItDoesNotFeedItself(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		lines := make(chan string, 10_000)
		openSpooledLog(t, path, spool.Config[string]{}, func(_ context.Context, batch []string) error {
			time.Sleep(100 * time.Millisecond)
			for _, line := range batch {
				lines <- line
			}
			return backoff.Permanent(errRefused)
		}).Info("one line")
		time.Sleep(time.Minute)
		times := map[string]int{}
		for _, line := range drained(lines) {
			if times[line]++; times[line] == 7 {
				t.Errorf("%q was logged more than six times in a minute", line)
			}
		}
		if len(times) < 2 {
			t.Errorf("the loss was not logged: %v", times)
		}
	})
}
