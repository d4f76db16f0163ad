package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

const defaultBacklog = 10_000

type (
	tenants       = sheaf.Keyed[int, time.Time]
	tenantsConfig = sheaf.KeyedConfig[int, time.Time]
)

// withTenants runs a test on a Keyed whose items are the times of their adding. Keys below zero
// get the step sick, and the others are healthy.
func withTenants(t *testing.T, cfg tenantsConfig, sick step, test func(t *testing.T, k *tenants, seen *tenantsSeen)) {
	synctest.Test(t, func(t *testing.T) {
		seen := new(tenantsSeen)
		cfg.Logger = slog.New(slog.DiscardHandler)
		cfg.OnDrop = func(_ context.Context, key int, items []time.Time, _ error) {
			if key >= 0 {
				seen.dropped.Add(int64(len(items)))
			}
		}
		k, err := sheaf.NewKeyed(func(ctx context.Context, key int, batch []time.Time) error {
			if key < 0 {
				defer seen.sick.add(-1)
				seen.sick.add(1)
				return sick(ctx)
			}
			seen.delivered.Add(int64(len(batch)))
			seen.lateness.note(int64(time.Since(batch[0])))
			return nil
		}, cfg)
		must(t, err)
		defer func() {
			_ = k.Close(endedContext()) // It leaves the items of the sick keys.
			time.Sleep(time.Hour)
		}()
		test(t, k, seen)
	})
}

type tenantsSeen struct {
	delivered, dropped atomic.Int64 // of healthy keys
	lateness           highWater    // likewise
	sick               highWater    // handlers running for the others
}

type highWater struct {
	mu        sync.Mutex
	now, peak int64
}

func (h *highWater) add(n int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now += n
	h.peak = max(h.peak, h.now)
}

func (h *highWater) note(n int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peak = max(h.peak, n)
}

// take returns the peak, and begins to look for the next.
func (h *highWater) take() (peak int64) {
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	peak, h.peak = h.peak, h.now
	return peak
}

// addToSick offers each of so many sick keys n items, and counts the refusals.
func addToSick(t *testing.T, k *tenants, keys, n int) (refused int) {
	for key := -keys; key < 0; key++ {
		for range n {
			if err := k.TryAdd(key, time.Now()); err != nil {
				matches(t, "TryAdd", err, sheaf.ErrFull)
				refused++
			}
		}
	}
	return refused
}

func TestTwelveFailingKeysTakeHalfTheBacklogAndCostHealthyKeysNothing(t *testing.T) {
	for name, overflow := range map[string]sheaf.Overflow{"Block": sheaf.Block, "DropOldest": sheaf.DropOldest, "DropNewest": sheaf.DropNewest} {
		t.Run(name, func(t *testing.T) {
			withTenants(t, tenantsConfig{Overflow: overflow}, fail(errDown), func(t *testing.T, k *tenants, seen *tenantsSeen) {
				for range 100 {
					addToSick(t, k, 12, 12)
					for key := range 20 {
						must(t, k.TryAdd(key, time.Now()))
					}
					time.Sleep(100 * ms)
				}
				synctest.Wait()
				equal(t, "the backlog of the failing keys", k.Len(), defaultBacklog/2)
				equal(t, "healthy items delivered", seen.delivered.Load(), 2000)
				equal(t, "healthy items shed", seen.dropped.Load(), 0)

				ctx, stop := context.WithTimeout(t.Context(), time.Second)
				defer stop()
				equal(t, "whether a failing key's Add waits", errors.Is(k.Add(ctx, -1, time.Now()), context.DeadlineExceeded), overflow == sheaf.Block)
			})
		})
	}
}

func TestAddOfAFailingKeyGoesOnWhenTheKeysRecover(t *testing.T) {
	var mended atomic.Bool
	sick := func(context.Context) error {
		if mended.Load() {
			return nil
		}
		return errDown
	}
	withTenants(t, tenantsConfig{}, sick, func(t *testing.T, k *tenants, _ *tenantsSeen) {
		addToSick(t, k, 12, 1)
		synctest.Wait()
		addToSick(t, k, 12, 500)
		matches(t, "TryAdd", k.TryAdd(-1, time.Now()), sheaf.ErrFull)
		time.AfterFunc(time.Minute, func() { mended.Store(true) })
		must(t, k.Add(t.Context(), -1, time.Now()))
		must(t, k.Flush(t.Context()))
		equal(t, "Delivered", k.Stats().Delivered, 12+defaultBacklog/2+1)
	})
}

func TestThousandDeadKeysAmongFiveThousandCostAHealthyKeyNoAdd(t *testing.T) {
	const rounds = 12
	withTenants(t, tenantsConfig{}, fail(errDown), func(t *testing.T, k *tenants, seen *tenantsSeen) {
		for range rounds {
			addToSick(t, k, 1000, 1)
			for key := range 4000 {
				must(t, k.TryAdd(key, time.Now()))
			}
			time.Sleep(100 * ms)
		}
		synctest.Wait()
		atMost(t, "the backlog of the dead keys", k.Len(), defaultBacklog/2)
		equal(t, "healthy items delivered", seen.delivered.Load(), rounds*4000)
	})
}

func TestKeyThatHasHungForASecondCountsAsFailing(t *testing.T) {
	withTenants(t, tenantsConfig{}, hang, func(t *testing.T, k *tenants, _ *tenantsSeen) {
		addToSick(t, k, 12, 1)
		time.Sleep(999 * ms)
		equal(t, "adds refused before the second is up", addToSick(t, k, 12, 450), 0)
		time.Sleep(ms)
		synctest.Wait()
		equal(t, "adds refused after it", addToSick(t, k, 12, 1), 12)
		must(t, k.TryAdd(0, time.Now()))
	})
}

func TestKeysThatFillTheBacklogAndThenFailLeaveHealthyKeysHalfOfIt(t *testing.T) {
	withTenants(t, tenantsConfig{MaxWait: time.Hour}, takes(500*ms, errDown), func(t *testing.T, k *tenants, _ *tenantsSeen) {
		addToSick(t, k, 12, 1100)
		synctest.Wait()
		addToSick(t, k, 12, 200)
		equal(t, "Len", k.Len(), defaultBacklog)
		time.Sleep(time.Minute)

		var backlog highWater
		for n := range defaultBacklog {
			if err := k.TryAdd(n%200, time.Now()); err != nil && n < defaultBacklog/2-12 { // One item of each key always counts.
				t.Fatalf("healthy add %d: %v", n, err)
			}
			backlog.note(int64(k.Len()))
		}
		atMost(t, "the longest backlog", backlog.take(), defaultBacklog*3/2)
	})
}

func TestFiftyKeysThatNeverAnswerMakeHealthyItemsAtMostFiveSecondsLate(t *testing.T) {
	for name, sick := range map[string]step{"obeying their context": hang, "ignoring it": takes(time.Hour, errDown)} {
		t.Run(name, func(t *testing.T) {
			withTenants(t, tenantsConfig{}, sick, func(t *testing.T, k *tenants, seen *tenantsSeen) {
				addToSick(t, k, 50, 1)
				const items = 1200
				for n := range items {
					must(t, k.TryAdd(n%7, time.Now()))
					time.Sleep(500 * ms)
				}
				atMost(t, "the lateness of a healthy item", time.Duration(seen.lateness.take()), 5*time.Second)
				equal(t, "healthy items delivered", seen.delivered.Load(), items)
			})
		})
	}
}

func TestAttemptsThatRunForASecondMakeRoomForUpTo256(t *testing.T) {
	withTenants(t, tenantsConfig{}, hang, func(t *testing.T, k *tenants, seen *tenantsSeen) {
		addToSick(t, k, 400, 1)
		time.Sleep(999 * ms)
		equal(t, "handlers at once in the first second", seen.sick.take(), 16)
		time.Sleep(ms)
		equal(t, "handlers at once after it", seen.sick.take(), 32)
		time.Sleep(10 * time.Minute)
		equal(t, "handlers at once in the end", seen.sick.take(), 256)
	})
}

func TestKeysKnownToBeSlowRunSixteenAtOnce(t *testing.T) {
	for name, sick := range map[string]step{"delivering": takes(3*time.Second, nil), "failing": takes(3*time.Second, errDown)} {
		t.Run(name, func(t *testing.T) {
			withTenants(t, tenantsConfig{MaxSize: 1}, sick, func(t *testing.T, k *tenants, seen *tenantsSeen) {
				addToSick(t, k, 50, 40)
				time.Sleep(30 * time.Second)
				seen.sick.take()
				time.Sleep(time.Minute)
				equal(t, "handlers at once", seen.sick.take(), 16)
			})
		})
	}
}

func TestExplicitMaxInFlightIsAHardLimit(t *testing.T) {
	withTenants(t, tenantsConfig{MaxInFlight: 16}, hang, func(t *testing.T, k *tenants, seen *tenantsSeen) {
		addToSick(t, k, 50, 1)
		time.Sleep(10 * time.Minute)
		equal(t, "handlers at once", seen.sick.take(), 16)
	})
}

func TestKeysWhoseLastAttemptFailedTakeHalfOfAnExplicitMaxInFlight(t *testing.T) {
	for slots, half := range map[int]int64{2: 1, 5: 3, 16: 8} {
		withTenants(t, tenantsConfig{MaxInFlight: slots}, takes(500*ms, errDown), func(t *testing.T, k *tenants, seen *tenantsSeen) {
			addToSick(t, k, 50, 1)
			time.Sleep(time.Minute) // for each to have failed
			seen.sick.take()
			for range 100 {
				must(t, k.TryAdd(0, time.Now()))
				time.Sleep(330 * ms)
			}
			peak := seen.sick.take()
			if peak == 0 || peak > half || slots == 5 && peak != half {
				t.Errorf("failing keys took %d of %d slots, want %d", peak, slots, half)
			}
			equal(t, "the lateness of a healthy item", seen.lateness.take(), 0)
		})
	}
}
