package riverbatch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/fields/fieldstest"
)

func TestEachFieldReachesTheBatcher(t *testing.T) {
	ignored := fieldstest.Ignored(t, Config{}, func(c Config) sheaf.Config[*entry] { return batching(c, (*entry).params) })
	if ignored != "" {
		t.Errorf("the batcher does not get: %s", ignored)
	}
}

func TestMaxWait(t *testing.T) {
	for maxWait, want := range map[time.Duration]time.Duration{0: 500 * time.Millisecond, NoWait: 0, time.Second: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			b, err := New(newIdleQueue().client(t), Config{MaxWait: maxWait})
			if err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			result, err := b.Add(t.Context(), memo{}, nil)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := result.Wait(t.Context()); err != nil || time.Since(began) != want {
				t.Errorf("MaxWait %v: %v after %v, want %v", maxWait, err, time.Since(began), want)
			}
		})
	}
}
