package sheaf_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

func TestHurryLeavesNoBoundaryAndSparesLaterItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, began := t.Context(), time.Now()
		var calls []string
		buf, err := sheaf.New(func(_ context.Context, batch []string) error {
			calls = append(calls, fmt.Sprint(batch, " at ", time.Since(began)))
			time.Sleep(time.Second)
			return nil
		}, sheaf.Config[string]{MaxWait: time.Minute})
		must(t, err)
		for _, item := range []string{"a", "b"} {
			must(t, buf.Add(ctx, item))
			buf.Hurry()
		}
		must(t, buf.Add(ctx, "c"))
		time.Sleep(5 * time.Second)
		buf.Hurry()
		must(t, buf.Add(ctx, "d"))
		time.Sleep(time.Hour)
		must(t, buf.Close(ctx))
		if want := []string{"[a] at 0s", "[b c] at 1s", "[d] at 1m5s"}; !slices.Equal(calls, want) {
			t.Errorf("calls = %q, want %q", calls, want)
		}
	})
}

func TestDoNowWaitsOnlyForTheSlot(t *testing.T) {
	for slots, want := range map[int][]string{
		1: {"[0] at 0s", "[1 2] at 1s", "[3] at 5s"},
		3: {"[0] at 0s", "[1] at 100ms", "[2] at 200ms", "[3] at 5s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, began, calls := t.Context(), time.Now(), make(chan string, 4)
			b, err := sheaf.NewBatcher(func(_ context.Context, batch []int) ([]int, error) {
				calls <- fmt.Sprint(batch, " at ", time.Since(began))
				time.Sleep(time.Second)
				return batch, nil
			}, sheaf.Config[int]{MaxWait: time.Hour, MaxInFlight: slots})
			must(t, err)
			for i, at := range []time.Duration{0, 100 * time.Millisecond, 200 * time.Millisecond, 5 * time.Second} {
				time.AfterFunc(at, func() {
					if got, err := b.DoNow(ctx, i); got != i || err != nil {
						t.Errorf("DoNow(%d) = %d, %v", i, got, err)
					}
				})
			}
			for _, call := range want {
				if got := <-calls; got != call {
					t.Errorf("with %d slots: got %q, want %q", slots, got, call)
				}
			}
			must(t, b.Close(ctx))
		})
	}
}
