package spool_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

type keyedSettings = spool.KeyedConfig[string, int]

// A keyedRig has a handler that fails for the keys that begin with "dead", and
// hangs for those that begin with "hung", until it is mended.
type keyedRig struct {
	*spool.Keyed[string, int]

	mu        sync.Mutex
	mended    bool
	delivered map[string][]int
	first     map[string]string // each key's first batch, with its ID
}

func openKeyedRig(t *testing.T, path string, cfg keyedSettings, mended bool) *keyedRig {
	t.Helper()
	r := &keyedRig{mended: mended, delivered: map[string][]int{}, first: map[string]string{}}
	cfg.Logger = slog.New(slog.DiscardHandler)
	var err error
	r.Keyed, err = spool.OpenKeyed(path, func(ctx context.Context, key string, batch []int) error {
		err := r.handle(ctx, key, batch)
		if err != nil && strings.HasPrefix(key, "hung") {
			<-ctx.Done()
		}
		return err
	}, cfg)
	wantErr(t, err, nil)
	t.Cleanup(func() { _ = r.Close(endedContext()) })
	return r
}

func (r *keyedRig) handle(ctx context.Context, key string, batch []int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id, _ := spool.BatchFrom(ctx); r.first[key] == "" {
		r.first[key] = fmt.Sprint(id, batch)
	}
	if !r.mended && (strings.HasPrefix(key, "dead") || strings.HasPrefix(key, "hung")) {
		return errDown
	}
	r.delivered[key] = append(r.delivered[key], batch...)
	return nil
}

func (r *keyedRig) got(key string) []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.delivered[key])
}

func TestKeysKeepTheirOrderAndBatchesAcrossReopening(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		keys := []string{"a", "dead", "", "hung", "b\x00\xff"}
		r := openKeyedRig(t, path, keyedSettings{MaxSize: 3, MaxWait: time.Minute}, false)
		for item := range 10 {
			for _, key := range keys {
				wantErr(t, r.Add(t.Context(), key, item), nil)
			}
		}
		wantErr(t, r.FlushKey(t.Context(), "a"), nil)
		wantItems(t, r.got("a"), ints(0, 10))
		err := r.Close(within(t, time.Minute))
		var left *sheaf.UndeliveredError[sheaf.KeyedItem[string, int]]
		var blamed *sheaf.KeyError[string]
		if !errors.As(err, &left) || left.Count != 20 || left.InDoubt != 6 || left.Items != nil || !errors.As(err, &blamed) || r.Len() != 20 {
			t.Fatalf("Close returned %v, with %+v", err, r.Stats())
		}
		wantErr(t, r.FlushKey(t.Context(), "a"), nil)
		wantErr(t, r.FlushKey(t.Context(), "dead"), sheaf.ErrClosed)

		var saved []string
		for record, err := range spool.SalvageKeyed[string](path) {
			wantErr(t, err, nil)
			saved = append(saved, record.Key+string(record.Item))
		}
		wantStrings(t, saved[:4], "dead0", "hung0", "dead1", "hung1")

		later := openKeyedRig(t, path, keyedSettings{}, true)
		wantErr(t, later.Close(t.Context()), nil)
		for _, key := range keys {
			wantItems(t, append(r.got(key), later.got(key)...), ints(0, 10))
		}
		if len(later.first) != 2 || later.first["dead"] != r.first["dead"] || later.first["hung"] != r.first["hung"] {
			t.Errorf("the first batches were %q, and then %q", r.first, later.first)
		}
	})
}

func TestDeadKeysTakeOnlyTheirShareOfTheRoom(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		const stored = len("dead00") + 11 + len("1000")
		cfg := keyedSettings{MaxQueuedBytes: 100 * stored, MaxQueuedBytesPerKey: 10 * stored}
		r := openKeyedRig(t, path, cfg, false)
		fill := func(key string) (added int) {
			for ; r.TryAdd(key, 1000) == nil; added++ {
				rest()
			}
			return added
		}
		if added := fill("dead00"); added != 10 {
			t.Errorf("one dead key took %d items, want 10", added)
		}
		wantErr(t, r.AddAll(t.Context(), "lively", slices.Repeat([]int{1000}, 11)...), sheaf.ErrTooLarge)
		for i := 1; i < 20; i++ {
			fill(fmt.Sprintf("dead%02d", i))
		}
		for range 2 {
			if held := r.Stats(); held.Queued+held.Sending != 50+15 { // Each further key gets one item in.
				t.Errorf("the dead keys hold %+v", held)
			}
			for item := range 500 {
				wantErr(t, r.Add(within(t, time.Second), fmt.Sprint("live", item%7), item), nil)
			}
			wantErr(t, r.Close(t.Context()), errDown)
			r = openKeyedRig(t, path, cfg, false)
			rest()
		}
	})
}

func TestDeadKeyDoesNotPinTheRecordsAroundItsOwn(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		codec := padded(settings{}, 1000)
		r := openKeyedRig(t, path, keyedSettings{Encode: codec.Encode, Decode: codec.Decode}, false)
		var adders sync.WaitGroup
		for p := range 50 {
			adders.Go(func() {
				for item := range 100 {
					if err := errors.Join(r.AddAll(t.Context(), fmt.Sprint(p), ints(0, 7)...), r.Add(t.Context(), fmt.Sprint("dead", p), item)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		adders.Wait()
		if size := sizeOf(t, path); size > 33<<20 { // It grows by doubling, and then by 16 MiB.
			t.Errorf("with 5 MB waiting among 40 MB, the file has %d bytes", size)
		}
		wantErr(t, r.Close(t.Context()), errDown)
		r = openKeyedRig(t, path, keyedSettings{Encode: codec.Encode, Decode: codec.Decode}, true)
		wantErr(t, r.Close(t.Context()), nil)
		wantItems(t, r.got("dead7"), ints(0, 100))
		if s := r.Stats(); s.Delivered != 5000 {
			t.Errorf("Stats = %+v, want 5000 delivered", s)
		}
	})
}

func TestHaltAndDropConcernOneKey(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openKeyedRig(t, path, keyedSettings{FailurePolicy: sheaf.Halt, Retry: oneAttempt}, false)
		for item := range 3 {
			wantErr(t, errors.Join(r.Add(t.Context(), "dead", item), r.Add(t.Context(), "a", item)), nil)
			rest()
		}
		wantStrings(t, r.Halted(), "dead")
		wantItems(t, r.got("a"), ints(0, 3))
		r.mu.Lock()
		r.mended = true
		r.mu.Unlock()
		r.ResumeKey("dead")
		wantErr(t, r.Close(t.Context()), nil)
		wantItems(t, r.got("dead"), ints(0, 3))

		var dropped []string
		r = openKeyedRig(t, path, keyedSettings{
			FailurePolicy: sheaf.Discard, Retry: backoff.Policy{Attempts: 1},
			OnDrop: func(_ context.Context, key string, items []int, _ error) {
				dropped = append(dropped, fmt.Sprint(key, items))
			},
		}, false)
		wantErr(t, r.AddAll(t.Context(), "dead", 1, 2), nil)
		wantErr(t, r.Close(t.Context()), errDown)
		wantStrings(t, dropped, "dead[1 2]")
		wantStored(t, path)
	})
}

// keyThrough stores an item under a key, reopens the spool, and returns the key that the handler gets.
func keyThrough[K comparable](t *testing.T, path string, key K) (got K, err error) {
	open := func() *spool.Keyed[K, int] {
		s, err := spool.OpenKeyed(path, func(_ context.Context, key K, _ []int) error {
			got = key
			return nil
		}, spool.KeyedConfig[K, int]{MaxWait: time.Hour, OnError: func(context.Context, K, error) {}})
		must(t, err)
		return s
	}
	s := open()
	err = s.Add(t.Context(), key, 1)
	_ = s.Close(endedContext()) // leaves the item
	return got, errors.Join(err, open().Close(t.Context()))
}

func TestKeyComesBackEqualOrIsRefused(t *testing.T) {
	type route struct {
		Tenant int64
		Topic  string
	}
	want := route{math.MaxInt64, "<a>"}
	if got, err := keyThrough(t, newPath(t), want); got != want || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	_, unexported := keyThrough(t, newPath(t), struct{ id int }{1})
	_, pointer := keyThrough(t, newPath(t), new(int))
	_, text := keyThrough(t, newPath(t), route{Topic: "\xff"})
	_, nan := keyThrough(t, newPath(t), math.NaN())
	for i, err := range []error{unexported, pointer, text, nan} {
		if err == nil || !strings.Contains(err.Error(), "cannot store the key") {
			t.Errorf("key %d: got %v", i, err)
		}
	}
}

func TestRecordsWhoseKeysCannotBeDecodedAreSetAside(t *testing.T) {
	path := golden(t, "format2-keyed")
	var left *sheaf.UndeliveredError[sheaf.KeyedItem[int, int]]
	if got, err := keyThrough(t, path, 7); got != 7 || !errors.As(err, &left) || left.Count != 5 {
		t.Errorf("got %v, %v", got, err)
	}
	type before struct{ Tenant string }
	type after struct{ Customer string }
	renamed := newPath(t)
	s, err := spool.OpenKeyed(renamed, func(context.Context, before, []int) error { return errDown }, spool.KeyedConfig[before, int]{})
	must(t, errors.Join(err, s.Add(t.Context(), before{"a"}, 1)))
	wantErr(t, s.Close(endedContext()), sheaf.ErrClosed)
	if _, err := keyThrough(t, renamed, after{"b"}); err == nil || !strings.Contains(err.Error(), "Tenant") {
		t.Errorf("with a field of the key renamed: %v", err)
	}

	bubble(t, func(t *testing.T, _ string) {
		r := openKeyedRig(t, path, keyedSettings{}, true)
		wantErr(t, r.Close(t.Context()), nil)
		wantItems(t, r.got("dead"), []int{0, 2, 5})
	})
}
