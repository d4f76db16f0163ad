package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

var errDown = errors.New("the destination is down")

// promptly makes pauses too short to count, so that a row times the work of failing.
var promptly = backoff.Policy{Attempts: 3, Initial: time.Nanosecond, Max: time.Nanosecond}

// outlasting is as prompt, and does not give up.
var outlasting = backoff.Policy{Initial: time.Nanosecond, Max: time.Nanosecond}

func failureTrials() []row {
	bad := func(item int64) bool { return item%100 == 0 }
	down := func([]int64) error { return errDown }
	partial := func(batch []int64) error {
		errs := map[int]error{}
		for i, item := range batch {
			if bad(item) {
				errs[i] = backoff.Permanent(errDown)
			}
		}
		if len(errs) == 0 {
			return nil
		}
		return &sheaf.PartialError{Errs: errs}
	}
	split := func(batch []int64) error {
		if slices.ContainsFunc(batch, bad) {
			return sheaf.Split(errDown)
		}
		return nil
	}
	all := func(int64) bool { return true }
	return []row{
		trial("Discard after 3 attempts size=7", 7000, failing(7, down, all)),
		trial("Discard after 3 attempts size=333", 100_000, failing(oddSize, down, all)),
		trial("PartialError, 1% bad size=333", 100_000, failing(oddSize, partial, bad)),
		trial("PartialError, 1% bad size=25000", 100_000, failing(25_000, partial, bad)),
		trial("Split, 1% bad size=333", 30_000, failing(oddSize, split, bad)),
		trial("Split, 1% bad size=25000", 30_000, failing(25_000, split, bad)),
		trial("Keep, a key an item, 4 failures each", 2000, keptKeys),
	}
}

// failing has 17 producers add to a buffer that must give up exactly the bad items.
func failing(size int, handle func([]int64) error, bad func(int64) bool) runner {
	return func(n int) (figures, error) {
		ctx := context.Background()
		var dropped atomic.Int64
		b, err := sheaf.New(func(_ context.Context, batch []int64) error { return handle(batch) }, sheaf.Config[int64]{
			MaxSize: size, MaxWait: maxWait, Retry: promptly, FailurePolicy: sheaf.Discard,
			OnError: func(context.Context, error) {},
			OnDrop:  func(_ context.Context, items []int64, _ error) { dropped.Add(int64(len(items))) },
		})
		must(err)
		start := inParallel(17, n, func(from, to int) {
			for i := from; i < to; i++ {
				must(b.Add(ctx, int64(i)))
			}
		})
		if err = b.Close(ctx); errors.Is(err, errDown) {
			err = nil
		}
		f, want := figures{nsPerItem: nsEach(start, n)}, 0
		for i := range int64(n) {
			if bad(i) {
				want++
			}
		}
		return f, errors.Join(err, expect("dropped items", int(dropped.Load()), want),
			expect("delivered items", int(b.Stats().Delivered), n-want))
	}
}

// keptKeys has each of n keys fail a whole round and the start of the next.
func keptKeys(n int) (figures, error) {
	ctx, attempts, all := context.Background(), make([]int, n), make(chan struct{})
	var delivered atomic.Int64
	k, err := sheaf.NewKeyed(func(_ context.Context, key int, batch []int64) error {
		if attempts[key]++; attempts[key] <= promptly.Attempts+1 {
			return errDown
		}
		if delivered.Add(int64(len(batch))) == int64(n) {
			close(all)
		}
		return nil
	}, sheaf.KeyedConfig[int, int64]{
		MaxQueued: sheaf.Unlimited, Retry: promptly, FailurePolicy: sheaf.Keep,
		OnError: func(context.Context, int, error) {},
	})
	must(err)
	start := inParallel(17, n, func(from, to int) {
		for key := from; key < to; key++ {
			must(k.Add(ctx, key, 1))
		}
	})
	select {
	case <-all:
	case <-time.After(time.Minute): // the count below then fails
	}
	f := figures{nsPerItem: nsEach(start, n)}
	return f, errors.Join(expect("items", int(delivered.Load()), n), k.Close(ctx))
}
