package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

// newRing returns batchers that each pass a number on to the next, less one, until it is zero.
func newRing(t *testing.T, n int, delay time.Duration, cfg sheaf.Config[int]) []*sheaf.Batcher[int, int] {
	ring := make([]*sheaf.Batcher[int, int], n)
	for i := range ring {
		var err error
		ring[i], err = sheaf.NewBatcher(func(ctx context.Context, hops []int) (_ []int, err error) {
			time.Sleep(delay)
			if hops[0] > 0 {
				_, err = ring[(i+1)%n].Do(ctx, hops[0]-1)
			}
			return hops, err
		}, cfg)
		must(t, err)
		t.Cleanup(func() { matches(t, "Close", ring[i].Close(endedContext())) })
	}
	return ring
}

func answeredOrReentrant(t *testing.T, err error) {
	t.Helper()
	if err != nil && !errors.Is(err, sheaf.ErrReentrant) {
		t.Errorf("got %v, want an answer or ErrReentrant", err)
	}
}

func TestBatchersThatCallEachOtherDoNotHang(t *testing.T) {
	for _, tc := range []struct{ batchers, slots, hops int }{{2, 0, 2}, {3, 0, 3}, {2, 2, 2}, {2, 2, 9}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithTimeout(t.Context(), time.Second)
				defer stop()
				start := time.Now()
				_, err := newRing(t, tc.batchers, 0, sheaf.Config[int]{MaxInFlight: tc.slots})[0].Do(ctx, tc.hops)
				answeredOrReentrant(t, err)
				equal(t, "time taken", time.Since(start), 0)
				synctest.Wait()
			})
		})
	}
}

func TestBatchersThatCallEachOtherAtTheSameMomentDoNotHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		var callers sync.WaitGroup
		for _, b := range newRing(t, 2, ms, sheaf.Config[int]{}) {
			callers.Go(func() {
				_, err := b.Do(ctx, 1)
				answeredOrReentrant(t, err)
			})
		}
		callers.Wait()
		synctest.Wait()
	})
}

func TestChainOfBatchersWithNoCycleIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := newRing(t, 3, ms, sheaf.Config[int]{})[0].Do(t.Context(), 2)
		matches(t, "Do", err)
		synctest.Wait()
	})
}

func TestFlushThroughAnotherBuffersHandlerIsReentrant(t *testing.T) {
	onEveryType(t, config{}, func(r *rig) {
		var back error
		other := newBuffer(r.t, func(ctx context.Context, _ []int) error {
			back = r.buf.Flush(ctx)
			return nil
		}, sheaf.Config[int]{MaxWait: wait})
		r.script("a", func(ctx context.Context) error {
			answeredOrReentrant(r.t, errors.Join(other.Add(ctx, 1), other.Flush(ctx)))
			return nil
		})
		r.add("a")
		r.flush().returns(0)
		matches(r.t, "the Flush that closes the cycle", back, sheaf.ErrReentrant)
	})
}
