package spool_test

import (
	"context"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

// roomFor gives cfg a file that is full with so many items.
func roomFor(items int, cfg settings) settings {
	cfg.MaxQueuedBytes = items * 100
	return padded(cfg, 90)
}

func TestBlockedAddsAreServedInTurn(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		gate := make(chan struct{})
		r := openRig(t, path, roomFor(3, settings{}), gated(gate))
		r.add(0, 1)
		group := launch(func() error { return r.AddAll(t.Context(), 2, 3, 4) })
		single := launch(func() error { return r.Add(t.Context(), 5) }) // It would fit.
		wantErr(t, r.TryAdd(6), sheaf.ErrFull)
		if len(group)+len(single) > 0 {
			t.Fatal("an add did not wait")
		}
		close(gate)
		wantErr(t, <-group, nil)
		wantErr(t, <-single, nil)
		r.flush()
		wantItems(t, r.items(), ints(0, 6))
	})
}

func TestContextBoundsOnlyTheWaitForRoom(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, roomFor(2, settings{}), gated(nil))
		wantErr(t, r.Add(endedContext(), 1), nil)
		group := launch(func() error { return r.AddAll(within(t, time.Minute), 8, 9) })
		wantErr(t, r.Add(t.Context(), 2), nil)
		wantErr(t, <-group, context.DeadlineExceeded)
		wantErr(t, r.TryAdd(3), sheaf.ErrFull)
		wantErr(t, r.abandon(), sheaf.ErrClosed)
		wantStored(t, path, 1, 2)
	})
}

func TestCloseRefusesBlockedAdds(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		gate := make(chan struct{})
		r := openRig(t, path, roomFor(1, settings{}), gated(gate))
		r.add(1)
		blocked := launch(func() error { return r.Add(t.Context(), 2) })
		closed := launch(func() error { return r.Close(t.Context()) })
		wantErr(t, <-blocked, sheaf.ErrClosed)
		close(gate)
		wantErr(t, <-closed, nil)
		r.wantBatches([]int{1})
	})
}

func TestLoweredLimitsHoldUpAddsAndLoseNothing(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, roomFor(4, settings{MaxWait: time.Hour}), nil)
		for item := range 4 {
			r.add(item)
		}
		wantUndelivered(t, r.abandon(), 4, 0)

		gate := make(chan struct{})
		r = openRig(t, path, roomFor(2, settings{MaxBytes: 90}), gated(gate))
		for range 3 {
			rest()
			wantErr(t, r.TryAdd(9), sheaf.ErrFull)
			gate <- struct{}{}
		}
		rest()
		wantErr(t, r.TryAdd(4), nil)
		wantErr(t, r.abandon(), sheaf.ErrClosed)

		r = openRig(t, path, padded(settings{MaxBytes: 5, MaxQueuedBytes: 50}, 90), nil)
		wantErr(t, r.TryAdd(5), sheaf.ErrTooLarge)
		r.flush()
		r.wantBatches([]int{3}, []int{4})
	})
}

func TestNothingLingersWhileTheFileIsFull(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, roomFor(2, settings{MaxWait: time.Hour}), nil)
		ctx := within(t, time.Second)
		for item := range 5 {
			wantErr(t, r.Add(ctx, item), nil)
		}
		wantErr(t, r.AddAll(ctx, ints(5, 10)...), nil) // more than the whole limit
		wantErr(t, r.Add(ctx, 10), nil)
		wantItems(t, r.items(), ints(0, 10))
	})
}

func TestHandlerAddsPastTheLimitWhileItRuns(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		var r *rig
		gate, kept := make(chan struct{}), make(chan context.Context, 1)
		r = openRig(t, path, roomFor(1, settings{}), func(ctx context.Context, batch []int) error {
			if batch[0] > 0 {
				return gated(gate)(ctx, batch)
			}
			kept <- ctx
			return r.AddAll(ctx, 1, 2)
		})
		r.add(0)
		rest()
		late := launch(func() error { return r.Add(<-kept, 3) })
		if len(late) > 0 {
			t.Fatal("the context of a handler that has returned still skips the limit")
		}
		close(gate)
		wantErr(t, <-late, nil)
		r.flush()
		wantItems(t, r.items(), ints(0, 4))
	})
}
