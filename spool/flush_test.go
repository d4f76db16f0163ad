package spool_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestFlushSendsTheWholeBacklogWithoutWaiting(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxWait: time.Hour}, nil)
		r.add(ints(0, 3050)...)
		wantErr(t, r.Flush(within(t, time.Second)), nil)
		wantItems(t, r.items(), ints(0, 3050))
		if r.Pending() {
			t.Errorf("items are pending after a flush: %+v", r.Stats())
		}
	})
}

func TestKillAfterAFlushBringsNothingBack(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{}, nil)
		r.add(1, 2, 3)
		r.flush()
		wantStored(t, fileOf(t, readFile(t, path)))
	})
}

func TestFlushDoesNotWaitForLaterItems(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		gate := make(chan struct{}, 5)
		r := openRig(t, path, settings{MaxSize: 500}, gated(gate))
		r.add(ints(0, 2500)...)
		flushed := launch(func() error { return r.Flush(t.Context()) })
		r.add(ints(2500, 3000)...)
		for range cap(gate) {
			gate <- struct{}{}
		}
		wantErr(t, <-flushed, nil)
	})
}

func TestFlushThatGivesUpStrandsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		gate := make(chan struct{})
		r := openRig(t, path, settings{MaxSize: 2}, gated(gate))
		r.add(1, 2, 3)
		wantUndelivered(t, r.Flush(within(t, time.Second)), 3, 2, context.DeadlineExceeded)
		close(gate)
		rest()
		r.wantBatches([]int{1, 2}, []int{3})
	})
}

func TestKeptBatchFailsFlushAndCloseAndStaysOnDisk(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxSize: 2, OnDrop: func(_ context.Context, items []int, _ error) {
			t.Errorf("OnDrop got %v", items)
		}}, failing(errDown))
		r.add(1, 2, 3)
		wantUndelivered(t, r.Flush(t.Context()), 3, 2, errDown)
		wantUndelivered(t, r.Close(t.Context()), 3, 2, errDown, sheaf.ErrClosed)
		wantStored(t, path, 1, 2, 3)
	})
}

func TestEveryWaitingFlushHearsOfALossAndNoLaterOne(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		gate := make(chan struct{})
		r := openRig(t, path, settings{}, func(context.Context, []int) error {
			<-gate
			return backoff.Permanent(errRefused)
		})
		r.add(1, 2)
		flush := func() error { return r.Flush(t.Context()) }
		first, second := launch(flush), launch(flush)
		close(gate)
		wantUndelivered(t, <-first, 2, 0, errRefused)
		wantUndelivered(t, <-second, 2, 0, errRefused)
		r.flush()

		r.add(3)
		rest()
		wantUndelivered(t, r.Close(t.Context()), 1, 0, errRefused)
	})
}

func TestCloseRetriesUntilItsDeadline(t *testing.T) {
	for name, outage := range map[string]error{"outage": errDown, "halt downstream": sheaf.ErrHalted} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				back := time.Now().Add(10 * time.Second)
				r := openRig(t, path, settings{MaxSize: 1}, func(_ context.Context, batch []int) error {
					switch {
					case batch[0] == 1: // Its mark must not end the retries of the next.
						return backoff.Permanent(errRefused)
					case time.Now().Before(back):
						return outage
					}
					return nil
				})
				r.add(1, 2)
				wantUndelivered(t, r.Close(within(t, time.Minute)), 1, 0, errRefused)
				wantStored(t, path)
			})
		})
	}
}

func TestCloseThatRunsOutOfTimeNamesBothCauses(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{}, failing(errDown))
		r.add(1)
		wantUndelivered(t, r.Close(within(t, 5*time.Second)), 1, 1, sheaf.ErrClosed, errDown, context.DeadlineExceeded)
	})
}

func TestClosePausesAsTheRetryPolicySays(t *testing.T) {
	for pause, attempts := range map[string]int{"within a round": 5, "between rounds": 1} {
		t.Run(pause, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				retry := backoff.Policy{Attempts: attempts, Initial: 5 * time.Second}
				r := openRig(t, path, settings{MaxWait: time.Hour, Retry: retry, FailurePolicy: sheaf.Keep}, failing(errDown))
				r.add(1)
				wantUndelivered(t, r.Close(within(t, time.Second)), 1, 1, errDown)
				r.wantBatches([]int{1})
			})
		})
	}
}

func TestCloseCountsEveryAddThatSucceeds(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{}, gated(nil))
		var added atomic.Int64
		var adders sync.WaitGroup
		for range 20 {
			adders.Go(func() {
				for r.Add(t.Context(), 1) == nil {
					if added.Add(1) == 200 {
						go r.abandon() //nolint:errcheck // The later Close returns the same.
					}
				}
			})
		}
		adders.Wait()
		var left *sheaf.UndeliveredError[int]
		if err := r.Close(t.Context()); !errors.As(err, &left) || int64(left.Count) != added.Load() || r.Stats().Accepted != added.Load() {
			t.Errorf("%d adds succeeded, and Close returned %v", added.Load(), err)
		}
	})
}

func TestCloseWithAnEndedContextStartsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, settings{MaxWait: time.Hour}, nil)
		r.add(1, 2)
		rest()
		wantUndelivered(t, r.abandon(), 2, 0, sheaf.ErrClosed, context.Canceled)
		rest()
		r.wantBatches()
		wantStored(t, path, 1, 2)
	})
}

func TestLaterCallsShareTheOutcomeOfClose(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		gate := make(chan struct{})
		defer close(gate)
		r := openRig(t, path, settings{}, func(context.Context, []int) error { <-gate; return nil })
		r.add(1)
		flush := func() error { return r.Flush(t.Context()) }
		results := []<-chan error{
			launch(flush),
			launch(func() error { return r.Close(within(t, time.Minute)) }),
			launch(func() error { return r.Close(t.Context()) }),
			launch(flush),
		}
		wantErr(t, r.abandon(), context.Canceled)
		wantErr(t, r.Add(t.Context(), 2), sheaf.ErrClosed)
		for _, result := range results {
			wantUndelivered(t, <-result, 1, 1, sheaf.ErrClosed, context.DeadlineExceeded)
		}
		wantStored(t, path, 1)
	})
}

func TestHandlerAndCallbacksCannotWaitForTheirSpool(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		var r *rig
		var results []error
		try := func(ctx context.Context) { results = append(results, r.Flush(ctx), r.Close(ctx)) }
		r = openRig(t, path, settings{
			OnError: func(ctx context.Context, _ error) { try(ctx) },
			OnDrop:  func(ctx context.Context, _ []int, _ error) { try(ctx) },
		}, func(ctx context.Context, _ []int) error {
			try(ctx)
			return backoff.Permanent(errRefused)
		})
		r.add(1)
		rest()
		wantUndelivered(t, r.Flush(t.Context()), 1, 0, errRefused)
		if !slices.Equal(results, slices.Repeat([]error{sheaf.ErrReentrant}, 6)) {
			t.Errorf("got %v, want ErrReentrant six times", results)
		}
	})
}

func TestCloseLetsACallbackFinish(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		var finished atomic.Bool
		r := openRig(t, path, settings{OnDrop: func(ctx context.Context, _ []int, _ error) {
			time.Sleep(time.Minute)
			finished.Store(ctx.Err() == nil)
		}}, failing(backoff.Permanent(errRefused)))
		r.add(1)
		wantUndelivered(t, r.Close(within(t, time.Second)), 1, 0, errRefused)
		if !finished.Load() {
			t.Error("Close cancelled OnDrop, or did not wait for it")
		}
		wantStored(t, path)
	})
}

func TestCloseOfAHaltedSpoolLetsOtherSlotsFinish(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		cfg := settings{MaxSize: 1, MaxInFlight: 2, Retry: oneAttempt, FailurePolicy: sheaf.Halt}
		r := openRig(t, path, cfg, func(ctx context.Context, batch []int) error {
			if batch[0] == 1 {
				return errDown
			}
			time.Sleep(time.Minute)
			return ctx.Err()
		})
		r.add(1, 2, 3)
		wantUndelivered(t, r.Close(t.Context()), 2, 1, sheaf.ErrHalted, errDown)
		wantStored(t, path, 1, 3)
	})
}

func TestBatchesUnderWayComeBackUnchanged(t *testing.T) {
	for name, tc := range map[string]struct{ slots, laterSize int }{
		"smaller batches": {1, 2}, "larger batches": {1, 50}, "several slots": {3, 4},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				first := openRig(t, path, settings{MaxSize: 3, MaxInFlight: tc.slots}, func(ctx context.Context, batch []int) error {
					if batch[0] == 0 {
						return nil
					}
					return gated(nil)(ctx, batch)
				})
				first.add(ints(0, 20)...)
				wantUndelivered(t, first.Close(within(t, time.Second)), 17, 3*tc.slots, context.DeadlineExceeded)
				second := openRig(t, path, settings{MaxSize: tc.laterSize}, nil)
				wantErr(t, second.Close(t.Context()), nil)
				wantItems(t, second.items(), ints(3, 20))

				before, idsBefore := first.calls()
				after, idsAfter := second.calls()
				for i, id := range idsAfter {
					if was := slices.Index(idsBefore, id); (was >= 0) != (i < tc.slots) {
						t.Fatalf("the IDs were %v and then %v", idsBefore, idsAfter)
					} else if was >= 0 {
						wantItems(t, after[i], before[was])
					}
				}
			})
		})
	}
}
