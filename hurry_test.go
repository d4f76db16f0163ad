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
