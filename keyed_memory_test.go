package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

type manyKeys = sheaf.KeyedConfig[int, int]

func newManyKeys(t *testing.T, handler func(context.Context, int, []int) error, cfg manyKeys) *sheaf.Keyed[int, int] {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	k, err := sheaf.NewKeyed(handler, cfg)
	must(t, err)
	return k
}

func failEveryKey(context.Context, int, []int) error { return errDown }

func TestFailingKeysStayWithinTheSharedBound(t *testing.T) {
	const keys, backlog, slots = 1500, 50, 4
	for policyName, policy := range map[string]sheaf.FailurePolicy{"Keep": sheaf.Keep, "Halt": sheaf.Halt} {
		for name, overflow := range map[string]sheaf.Overflow{
			"Block": sheaf.Block, "DropOldest": sheaf.DropOldest, "DropNewest": sheaf.DropNewest,
		} {
			t.Run(policyName+", "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					k := newManyKeys(t, failEveryKey, manyKeys{
						MaxSize: 1, MaxQueued: backlog, MaxInFlight: slots, Overflow: overflow,
						Retry: attempts(1), FailurePolicy: policy,
					})
					for key := range keys {
						if err := k.TryAdd(key, key); err != nil {
							matches(t, "TryAdd", err, sheaf.ErrFull)
						}
						synctest.Wait()
						if key%500 == 0 {
							time.Sleep(time.Second) // retries make no lasting room
						}
					}
					s := k.Stats()
					if held := s.Queued + s.Sending; held > backlog+2*slots || len(k.Halted()) > backlog+2*slots {
						t.Errorf("%d items and %d halted keys are held, with MaxQueued %d", held, len(k.Halted()), backlog)
					}
					matches(t, "Close", k.Close(t.Context()), errDown)
				})
			})
		}
	}
}

func TestLossesOfManyKeysTakeBoundedMemoryAndAreAllReported(t *testing.T) {
	const keys = 5000
	synctest.Test(t, func(t *testing.T) {
		k := newManyKeys(t, failEveryKey, manyKeys{Retry: backoff.Policy{Attempts: 1}, FailurePolicy: sheaf.Discard, MaxQueued: 100})
		lose := func(first int) int64 {
			for key := first; key < first+keys/2; key++ {
				must(t, k.Add(t.Context(), key, key))
			}
			synctest.Wait()
			return liveHeap()
		}
		if half, all := lose(0), lose(keys/2); all-half > 128<<10 {
			t.Errorf("%d more failed keys keep %d more bytes", keys/2, all-half)
		}
		matches(t, "FlushKey of the last key", k.FlushKey(t.Context(), keys-1), errDown)
		var lost *sheaf.UndeliveredError[sheaf.KeyedItem[int, int]]
		if err := k.Flush(t.Context()); !errors.As(err, &lost) || lost.Count < keys-1 || lost.Count > keys {
			t.Errorf("Flush = %v, want the loss of every key that no flush has reported", err)
		}
		must(t, k.Close(t.Context()))
	})
}

// The bubble also fails the test if an idle key leaves a goroutine behind.
func TestMemoryReturnsWhenKeysGoIdle(t *testing.T) {
	const keys = 10_000
	for name, tc := range map[string]struct {
		overflow sheaf.Overflow
		oneStays bool
	}{
		"all keys":                {},
		"all but one":             {oneStays: true},
		"all but one, DropOldest": {overflow: sheaf.DropOldest, oneStays: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				before, gate := liveHeap(), make(chan struct{})
				defer close(gate)
				k := newManyKeys(t, func(_ context.Context, key int, _ []int) error {
					if key == 0 && tc.oneStays {
						<-gate
					}
					return nil
				}, manyKeys{MaxWait: wait, MaxQueued: 2 * keys, Overflow: tc.overflow})
				for key := range keys {
					must(t, k.Add(t.Context(), key, key))
				}
				peak := liveHeap() - before
				time.Sleep(time.Second)
				most := int64(64 << 10)
				if tc.oneStays {
					most = peak / 5 // a buffer at work may keep some spares
				}
				if kept := liveHeap() - before; kept > most {
					t.Errorf("%d of %d bytes are kept", kept, peak)
				}
				equal(t, "Pending", k.Pending(), tc.oneStays)
			})
		})
	}
}

func TestIdleKeyAndItsItemsAreUnreachableWhileOthersWork(t *testing.T) {
	type payload [64]byte
	for _, reuse := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			gate := make(chan struct{})
			defer close(gate)
			k, err := sheaf.NewKeyed(func(_ context.Context, key *payload, _ []*payload) error {
				if key == nil {
					<-gate
				}
				return nil
			}, sheaf.KeyedConfig[*payload, *payload]{MaxWait: wait, ReuseBatches: reuse})
			must(t, err)
			must(t, k.Add(t.Context(), nil, nil))
			var watched []weak.Pointer[payload]
			for range 20 {
				key, item := new(payload), new(payload)
				watched = append(watched, weak.Make(key), weak.Make(item))
				must(t, k.Add(t.Context(), key, item))
			}
			time.Sleep(time.Second)
			runtime.GC()
			for i, pointer := range watched {
				if pointer.Value() != nil {
					t.Errorf("pointer %d is still reachable", i)
				}
			}
			equal(t, "Pending", k.Pending(), true)
		})
	}
}
