package sheaf_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/sheaf/sheaf"
)

func TestGroupOverAKeysLimitCannotTakeTheRoomOfOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stuck := t.Context(), make(chan struct{})
		k, err := sheaf.NewKeyed(func(_ context.Context, key string, _ []int) error {
			if key == "stuck" {
				<-stuck
			}
			return nil
		}, sheaf.KeyedConfig[string, int]{MaxQueued: 4, MaxQueuedPerKey: 2})
		must(t, err)
		must(t, k.Add(ctx, "stuck", 0))
		if err := k.AddAll(ctx, "stuck", 1, 2, 3, 4); !errors.Is(err, sheaf.ErrTooLarge) {
			t.Errorf("AddAll = %v, want ErrTooLarge", err)
		}
		must(t, k.AddAll(ctx, "stuck", 1, 2))
		must(t, k.TryAdd("healthy", 5))
		close(stuck)
		must(t, k.Close(ctx))
	})
}

func TestSplitDoesNotReachTheBatchOfACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, poison, calls := t.Context(), errors.New("poison"), 0
		inner, err := sheaf.NewBatcher(func(context.Context, []int) ([]int, error) {
			return nil, sheaf.Split(poison)
		}, sheaf.Config[int]{})
		must(t, err)
		outer, err := sheaf.NewBatcher(func(ctx context.Context, _ []int) ([]int, error) {
			calls++
			_, err := inner.Do(ctx, 0)
			return nil, err
		}, sheaf.Config[int]{})
		must(t, err)
		results, err := outer.SubmitAll(ctx, 1, 2)
		must(t, err)
		if _, err := results[1].Wait(ctx); !errors.Is(err, poison) || calls != 1 {
			t.Errorf("Wait = %v after %d calls, want the cause after 1", err, calls)
		}
		must(t, errors.Join(outer.Close(ctx), inner.Close(ctx)))
	})
}
