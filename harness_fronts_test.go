package sheaf_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sheaf/sheaf"
)

// A front is what a rig drives: a Buffer, or a Batcher or Keyed that is made to look like one.
type front interface {
	Add(ctx context.Context, item string) error
	AddAll(ctx context.Context, items ...string) error
	TryAdd(item string) error
	Flush(ctx context.Context) error
	Close(ctx context.Context) error
	Cancel() []string
	Resume()
	Len() int
	Pending() bool
	Stats() sheaf.Stats
}

// onEveryType plays one timeline on a Buffer, a Batcher and one key of a Keyed.
func onEveryType(t *testing.T, cfg config, play func(r *rig), options ...func(*config)) {
	t.Run("Buffer", func(t *testing.T) { timeline(t, cfg, play, options...) })
	t.Run("Batcher", func(t *testing.T) {
		timelineOf(t, openBatcherFront, cfg, func(r *rig, _ *batcherFront) { play(r) }, options...)
	})
	t.Run("Keyed", func(t *testing.T) {
		timelineOf(t, perKey(0), cfg, func(r *rig, _ keyedFront) { play(r) }, options...)
	})
}

// A batcherFront answers each item with replyTo, and checks all results when the case is over.
type batcherFront struct {
	*sheaf.Batcher[string, string]
	r       *rig
	results map[string]sheaf.Result[string] // under the rig's lock
}

func replyTo(item string) string { return "answer to " + item }

// A miscount, as the error of a step, makes a Batcher's handler return so many answers, and err.
type miscount struct {
	answers int
	err     error
}

func (miscount) Error() string { return "miscount" }

func openBatcherFront(r *rig) *batcherFront {
	b, err := sheaf.NewBatcher(func(ctx context.Context, batch []string) ([]string, error) {
		err := r.handle(ctx, batch)
		if wrong := (miscount{}); errors.As(err, &wrong) {
			return make([]string, wrong.answers), wrong.err
		}
		answers := slices.Repeat([]string{"no answer"}, len(batch))
		for _, item := range confirmed(batch, err) {
			answers[slices.Index(batch, item)] = replyTo(item)
		}
		return answers, err
	}, r.cfg)
	must(r.t, err)
	f := &batcherFront{b, r, map[string]sheaf.Result[string]{}}
	r.t.Cleanup(func() {
		for item, result := range f.results {
			if !isDone(result) {
				r.t.Errorf("the result of %s never resolved", item)
				continue
			}
			answer, err := result.Wait(context.Background())
			f.check(item, answer, err)
		}
	})
	return f
}

func isDone(result sheaf.Result[string]) bool {
	select {
	case <-result.Done():
		return true
	default:
		return false
	}
}

func (f *batcherFront) check(item, answer string, err error) {
	want := ""
	if err == nil {
		want = replyTo(item)
	}
	equal(f.r.t, "the answer of "+item, answer, want)
}

func (f *batcherFront) keep(err error, items []string, results ...sheaf.Result[string]) error {
	if err == nil {
		f.r.locked(func() {
			for i, item := range items {
				f.results[item] = results[i]
			}
		})
	}
	return err
}

func (f *batcherFront) Add(ctx context.Context, item string) error {
	result, err := f.Submit(ctx, item)
	return f.keep(err, []string{item}, result)
}

func (f *batcherFront) TryAdd(item string) error {
	result, err := f.TrySubmit(item)
	return f.keep(err, []string{item}, result)
}

func (f *batcherFront) AddAll(ctx context.Context, items ...string) error {
	results, err := f.SubmitAll(ctx, items...)
	return f.keep(err, items, results...)
}

func (f *batcherFront) result(item string) (result sheaf.Result[string]) {
	f.r.locked(func() { result = f.results[item] })
	return result
}

// wait begins a Wait for the result of an item that was added.
func (f *batcherFront) wait(item string) *op {
	return f.r.begin("Wait for "+item, func() error {
		answer, err := f.result(item).Wait(context.Background())
		f.check(item, answer, err)
		return err
	})
}

// do begins a Do whose item will be accepted.
func (f *batcherFront) do(ctx context.Context, item string) *op {
	f.r.tally(f.r.accepted, []string{item})
	return f.r.begin("Do "+item, func() error {
		answer, err := f.Do(ctx, item)
		f.check(item, answer, err)
		return err
	})
}

// A keyedFront adds the item "a1" under the key "a", and checks the key wherever an item comes out.
type keyedFront struct {
	*sheaf.Keyed[string, string]
	r         *rig
	errorKeys *[]string // those that OnError was given
}

type (
	keyedConfig = sheaf.KeyedConfig[string, string]
	keyedItem   = sheaf.KeyedItem[string, string]
)

// keyOf returns the letters before an item's number. Items that are all letters share one key with
// those that have none.
func keyOf(item string) string { return item[:max(strings.IndexAny(item, "0123456789"), 0)] }

// perKey opens a Keyed with the given MaxQueuedPerKey.
func perKey(limit int) func(*rig) keyedFront {
	return func(r *rig) keyedFront {
		f, c := keyedFront{r: r, errorKeys: new([]string)}, r.cfg
		belong := func(key string, items []string) {
			for _, item := range items {
				equal(r.t, "the key that came with "+item, key, keyOf(item))
			}
		}
		cfg := keyedConfig{
			MaxSize: c.MaxSize, MaxWait: c.MaxWait, MaxBytes: c.MaxBytes, SizeOf: c.SizeOf,
			MaxQueued: c.MaxQueued, MaxQueuedBytes: c.MaxQueuedBytes, MaxQueuedPerKey: limit, Overflow: c.Overflow,
			MaxInFlight: c.MaxInFlight, Timeout: c.Timeout, Retry: c.Retry, FailurePolicy: c.FailurePolicy,
			Logger: c.Logger, ReuseBatches: c.ReuseBatches,
		}
		if c.OnDrop != nil {
			cfg.OnDrop = func(ctx context.Context, key string, items []string, reason error) {
				belong(key, items)
				c.OnDrop(ctx, items, reason)
			}
		}
		if c.OnError != nil {
			cfg.OnError = func(ctx context.Context, key string, err error) {
				r.locked(func() { *f.errorKeys = append(*f.errorKeys, key) })
				c.OnError(ctx, err)
			}
		}
		var err error
		f.Keyed, err = sheaf.NewKeyed(func(ctx context.Context, key string, batch []string) error {
			belong(key, batch)
			return r.handle(ctx, batch)
		}, cfg)
		must(r.t, err)
		return f
	}
}

func (f keyedFront) Add(ctx context.Context, item string) error {
	return f.Keyed.Add(ctx, keyOf(item), item)
}

func (f keyedFront) AddAll(ctx context.Context, items ...string) error {
	return f.Keyed.AddAll(ctx, keyOf(strings.Join(items, "")), items...)
}

func (f keyedFront) TryAdd(item string) error { return f.Keyed.TryAdd(keyOf(item), item) }

func (f keyedFront) Cancel() []string { return withoutKeys(f.Keyed.Cancel()) }

func (f keyedFront) flushKey(key string) *op {
	return f.r.begin("FlushKey "+key, func() error { return f.FlushKey(f.r.t.Context(), key) })
}

// withoutKeys leaves a key in sight only if it is the wrong one, so that a comparison fails.
func withoutKeys(keyed []keyedItem) (items []string) {
	for _, k := range keyed {
		if k.Key != keyOf(k.Item) {
			k.Item += " under " + k.Key
		}
		items = append(items, k.Item)
	}
	return items
}

// undeliveredIn finds the UndeliveredError of any of the three types, or returns nil.
func undeliveredIn(err error) (lost *sheaf.UndeliveredError[string]) {
	if keyed := (*sheaf.UndeliveredError[keyedItem])(nil); errors.As(err, &keyed) {
		return &sheaf.UndeliveredError[string]{Count: keyed.Count, InDoubt: keyed.InDoubt, Items: withoutKeys(keyed.Items)}
	}
	if errors.As(err, &lost) {
		return lost
	}
	return nil
}
