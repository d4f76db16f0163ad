package spool_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
	"github.com/sheaf/sheaf/stream"
)

func TestAttemptsShareAnID(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		attempts := 0
		r := openRig(t, path, settings{MaxSize: 1, Timeout: time.Second}, func(ctx context.Context, batch []int) error {
			switch attempts++; attempts {
			case 1:
				panic("a bug")
			case 2:
				return gated(nil)(ctx, batch)
			}
			return nil
		})
		r.add(1, 2)
		r.flush()
		r.wantBatches([]int{1}, []int{1}, []int{1}, []int{2})
		if _, ids := r.calls(); ids[0].Number != 1 || ids[2] != ids[0] || ids[3].String() != ids[0].Spool+"-2" {
			t.Errorf("got the IDs %v", ids)
		}
		if id, ok := spool.BatchFrom(t.Context()); ok {
			t.Errorf("a context from elsewhere has the ID %v", id)
		}
	})
}

func TestOnlyTheRestOfAPartialFailureComesBack(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxSize: 4, Retry: oneAttempt, FailurePolicy: sheaf.Keep},
			failing(&sheaf.PartialError{Errs: map[int]error{1: errDown, 3: errDown}}))
		r.add(ints(0, 6)...)
		rest()
		wantUndelivered(t, r.abandon(), 4, 2)
		r = openRig(t, path, settings{}, nil)
		r.flush()
		r.wantBatches([]int{1, 3}, []int{4, 5})
	})
}

func TestSplitFindsTheItemAtFaultAcrossReopening(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		var dropped []int
		r := openRig(t, path, settings{OnDrop: func(_ context.Context, items []int, _ error) {
			dropped = append(dropped, items...)
		}}, func(ctx context.Context, batch []int) error {
			switch {
			case slices.Contains(batch, 2):
				return sheaf.Split(backoff.Permanent(errRefused))
			case batch[0] == 3:
				return gated(nil)(ctx, batch)
			}
			return nil
		})
		r.add(ints(0, 8)...)
		rest()
		wantUndelivered(t, r.abandon(), 6, 2, errRefused)
		r.wantBatches(ints(0, 8), ints(0, 4), []int{0, 1}, []int{2, 3}, []int{2}, []int{3})
		wantItems(t, dropped, []int{2})
		wantStored(t, path, ints(3, 8)...)
	})
}

func TestDiscardGoesOnWhateverOnDropDoes(t *testing.T) {
	for name, end := range map[string]func(){"return": func() {}, "panic": func() { panic("a bug") }, "Goexit": runtime.Goexit} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				var dropped []int
				r := openRig(t, path, settings{Retry: oneAttempt, FailurePolicy: sheaf.Discard, OnDrop: func(_ context.Context, items []int, reason error) {
					var loss *sheaf.UndeliveredError[int]
					if !errors.As(reason, &loss) || !slices.Equal(loss.Items, items) || !errors.Is(reason, errDown) {
						t.Errorf("the reason is %#v", reason)
					}
					dropped = append(dropped, items...)
					end()
				}}, failing(errDown))
				r.add(ints(0, 2500)...)
				wantUndelivered(t, r.Close(t.Context()), 2500, 2500, errDown)
				wantItems(t, dropped, ints(0, 2500))
				wantStored(t, path)
			})
		})
	}
}

// halting returns a handler that fails until it is mended, and halts a spool with cfg.
func halting(cfg *settings) (handler reply, mend func()) {
	cfg.Retry, cfg.FailurePolicy = oneAttempt, sheaf.Halt
	var mended atomic.Bool
	return func(context.Context, []int) error {
		if mended.Load() {
			return nil
		}
		return errDown
	}, func() { mended.Store(true) }
}

func TestHaltStopsDeliveryButNotAdds(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		var cfg settings
		handler, mend := halting(&cfg)
		r := openRig(t, path, cfg, handler)
		r.add(1)
		wantUndelivered(t, r.Flush(t.Context()), 1, 1, sheaf.ErrHalted, errDown)
		r.add(2)
		time.Sleep(time.Hour)
		ctx := within(t, time.Minute)
		wantUndelivered(t, r.Close(ctx), 2, 1, sheaf.ErrHalted, errDown)
		wantErr(t, ctx.Err(), nil)
		r.wantBatches([]int{1})

		r = openRig(t, path, cfg, handler)
		wantUndelivered(t, r.Flush(t.Context()), 2, 1, sheaf.ErrHalted, errDown)
		mend()
		r.Resume()
		rest()
		r.wantBatches([]int{1}, []int{1}, []int{2})
	})
}

func TestStuckBatchHoldsOnlyItsOwnRoomAndSlot(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		cfg := roomFor(20, settings{MaxSize: 2, MaxInFlight: 8})
		stuckOnZero := func(_ context.Context, batch []int) error {
			if batch[0] == 0 {
				return errDown
			}
			return nil
		}
		r := openRig(t, path, cfg, stuckOnZero)
		r.add(0, 1)
		for run := range 2 {
			for i := range 100 {
				wantErr(t, r.Add(within(t, time.Second), 2+100*run+i), nil)
			}
			rest()
			if s := r.Stats(); s.Delivered != 100 || s.Sending != 2 {
				t.Fatalf("run %d: got %+v, want 100 delivered beside the stuck batch", run, s)
			}
			wantUndelivered(t, r.abandon(), 2, 2)
			r = openRig(t, path, cfg, stuckOnZero)
		}
	})
}

func TestReplayKeepsTheOrderAroundAHalfThatWasNeverSent(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxSize: 4, MaxInFlight: 2}, func(ctx context.Context, batch []int) error {
			if slices.Equal(batch, ints(0, 4)) {
				return sheaf.Split(errRefused)
			}
			return gated(nil)(ctx, batch)
		})
		r.add(ints(0, 10)...)
		wantErr(t, r.Close(within(t, time.Second)), context.DeadlineExceeded)
		r = openRig(t, path, settings{}, nil)
		r.flush()
		r.wantBatches([]int{0, 1}, []int{2, 3}, ints(4, 8), []int{8, 9})
	})
}

func TestReplayedBatchesAreInDoubtWhileTheyWait(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxSize: 2, MaxInFlight: 3}, gated(nil))
		r.add(ints(0, 10)...)
		wantUndelivered(t, r.Close(within(t, time.Second)), 10, 6)
		r = openRig(t, path, settings{}, gated(nil))
		wantUndelivered(t, r.Close(within(t, time.Second)), 10, 6)
	})
}

func TestStreamGetsEachItemOnceThoughAConfirmationIsLost(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		store := stream.NewMemory()
		publish := appendTo(store, "numbers")
		r := openRig(t, path, settings{MaxSize: 3}, func(ctx context.Context, batch []int) error {
			if err := publish(ctx, batch); err != nil || batch[0] == 0 {
				return err
			}
			return errDown
		})
		r.add(ints(0, 10)...)
		wantUndelivered(t, r.Close(t.Context()), 7, 3, errDown)
		r = openRig(t, path, settings{MaxSize: 5}, publish)
		r.flush()
		r.wantBatches(ints(3, 6), ints(6, 10))

		var got []int
		for record, err := range stream.Read(t.Context(), store, "numbers", stream.Oldest()) {
			wantErr(t, err, nil)
			item, err := strconv.Atoi(string(record.Data))
			wantErr(t, err, nil)
			got = append(got, item)
		}
		wantItems(t, got, ints(0, 10))
	})
}
