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

// undecodable gives cfg a Decode that calls fail for one item.
func undecodable(cfg settings, bad int, fail func() error) settings {
	cfg = padded(cfg, 1)
	cfg.Decode = func(record []byte) (int, error) {
		if string(record) == strconv.Itoa(bad) {
			return 0, fail()
		}
		return strconv.Atoi(string(record))
	}
	return cfg
}

func TestFailingDecodeDeletesNothing(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return errRefused }, "panic": func() error { panic("a bug") }} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				heard := make(chan error, 1)
				r := openRig(t, path, undecodable(settings{OnError: func(_ context.Context, err error) { heard <- err }}, 3, fail), nil)
				r.add(ints(0, 6)...)
				fault := <-heard
				wantUndelivered(t, r.Flush(t.Context()), 3, 0, fault)
				wantErr(t, r.Add(t.Context(), 6), fault)
				ctx := within(t, time.Minute)
				wantUndelivered(t, r.Close(ctx), 3, 0, fault)
				wantErr(t, ctx.Err(), nil)
				r.wantBatches(ints(0, 3))
				wantStored(t, path, 3, 4, 5)
			})
		})
	}
}

func TestResumeDeliversWhatCameBeforeAFailingDecode(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		cfg := undecodable(settings{}, 3, func() error { return errRefused })
		handler, mend := halting(&cfg)
		r := openRig(t, path, cfg, handler)
		r.add(1)
		rest()
		r.add(2, 3)
		rest()
		mend()
		r.Resume()
		wantUndelivered(t, r.Flush(t.Context()), 1, 0, errRefused)
		r.wantBatches([]int{1}, []int{1}, []int{2})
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
