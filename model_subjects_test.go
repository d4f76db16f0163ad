package sheaf_test

import (
	"context"
	"errors"
	"slices"

	"github.com/sheaf/sheaf"
)

// A subject is a batching type under test. A type without keys ignores them.
type subject struct {
	add     func(context.Context, parcel) error
	addAll  func(context.Context, ...parcel) error
	tryAdd  func(parcel) error
	deliver func(context.Context, ...parcel) error // nil for a Batcher
	do      func(ctx context.Context, item parcel, now bool) (receipt, error)
	flush   func(ctx context.Context, key int) error
	close   func(context.Context) error
	cancel  func(key int) []parcel
	resume  func(key int)
	stats   func() sheaf.Stats
	halted  func() []int // nil without keys
}

// An opener makes a subject, and tells the history's model how it differs from a Buffer.
type opener func(h *history, cfg sheaf.Config[parcel]) (subject, error)

// keyless is what Buffer and Batcher have in common.
type keyless interface {
	Flush(context.Context) error
	Close(context.Context) error
	Cancel() []parcel
	Resume()
	Stats() sheaf.Stats
}

func subjectOf(b keyless) subject {
	return subject{
		flush:  func(ctx context.Context, _ int) error { return b.Flush(ctx) },
		close:  b.Close,
		cancel: func(int) []parcel { return b.Cancel() },
		resume: func(int) { b.Resume() },
		stats:  b.Stats,
	}
}

func (h *history) handleWithoutAnswers(ctx context.Context, batch []parcel) error {
	_, err := h.handle(ctx, batch)
	return err
}

func openBuffer(h *history, cfg sheaf.Config[parcel]) (subject, error) {
	b, err := sheaf.New(h.handleWithoutAnswers, cfg)
	s := subjectOf(b)
	s.add, s.addAll, s.tryAdd, s.deliver = b.Add, b.AddAll, b.TryAdd, b.Deliver
	return s, err
}

func openBatcher(h *history, cfg sheaf.Config[parcel]) (subject, error) {
	h.answers = true
	b, err := sheaf.NewBatcher(h.handle, cfg)
	follow := func(err error, group []parcel, results ...sheaf.Result[receipt]) error {
		if err == nil {
			h.promised(group, results...)
		}
		return err
	}
	s := subjectOf(b)
	s.add = func(ctx context.Context, item parcel) error {
		result, err := b.Submit(ctx, item)
		return follow(err, []parcel{item}, result)
	}
	s.addAll = func(ctx context.Context, group ...parcel) error {
		results, err := b.SubmitAll(ctx, group...)
		return follow(err, group, results...)
	}
	s.do = func(ctx context.Context, item parcel, now bool) (receipt, error) {
		if now {
			return b.DoNow(ctx, item)
		}
		return b.Do(ctx, item)
	}
	s.tryAdd = func(item parcel) error {
		result, err := b.TrySubmit(item)
		return follow(err, []parcel{item}, result)
	}
	return s, err
}

func openKeyed(h *history, cfg sheaf.Config[parcel]) (subject, error) {
	for range pick(h.rng, 0, 1, 2, 2, 5, 5) {
		h.lanes = append(h.lanes, &lane{})
	}
	if len(h.lanes) > 1 {
		h.sickKey.Store(pick[int64](h.rng, noSickKey, 0))
	}
	h.laneSlots = 1
	h.keyed = true
	h.laneLimit.items = min(cfg.MaxQueued, pick(h.rng, 1, 2, 4, 10, 1000))
	keyedCfg := sheaf.KeyedConfig[int, parcel]{
		MaxSize: cfg.MaxSize, MaxWait: cfg.MaxWait, MaxBytes: cfg.MaxBytes, SizeOf: cfg.SizeOf,
		MaxQueued: cfg.MaxQueued, MaxQueuedBytes: cfg.MaxQueuedBytes, MaxQueuedPerKey: h.laneLimit.items,
		Overflow: cfg.Overflow, MaxInFlight: cfg.MaxInFlight, Timeout: cfg.Timeout, Retry: cfg.Retry,
		FailurePolicy: cfg.FailurePolicy, Logger: cfg.Logger, ReuseBatches: cfg.ReuseBatches,
	}
	if cfg.SizeOf != nil {
		h.laneLimit.bytes = min(cfg.MaxQueuedBytes, pick(h.rng, 12, 25, sheaf.Unlimited))
		keyedCfg.MaxQueuedBytesPerKey = h.laneLimit.bytes
	}
	if cfg.OnDrop != nil {
		keyedCfg.OnDrop = func(ctx context.Context, key int, items []parcel, reason error) {
			h.checkKey(key, items...)
			cfg.OnDrop(ctx, items, reason)
		}
	}
	k, err := sheaf.NewKeyed(func(ctx context.Context, key int, batch []parcel) error {
		h.checkKey(key, batch...)
		return h.handleWithoutAnswers(ctx, batch)
	}, keyedCfg)
	return h.keyedSubject(k), err
}

func (h *history) keyedSubject(k *sheaf.Keyed[int, parcel]) subject {
	return subject{
		add:    func(ctx context.Context, item parcel) error { return k.Add(ctx, item.key, item) },
		addAll: func(ctx context.Context, group ...parcel) error { return k.AddAll(ctx, group[0].key, group...) },
		tryAdd: func(item parcel) error { return k.TryAdd(item.key, item) },
		deliver: func(ctx context.Context, group ...parcel) error {
			return h.unkeyedError(k.Deliver(ctx, group[0].key, group...))
		},
		flush: func(ctx context.Context, key int) error {
			if key == everyKey {
				return h.unkeyedError(k.Flush(ctx))
			}
			return h.unkeyedError(k.FlushKey(ctx, key))
		},
		close: func(ctx context.Context) error { return h.unkeyedError(k.Close(ctx)) },
		cancel: func(key int) []parcel {
			if key == everyKey {
				return h.unkeyed(k.Cancel())
			}
			return k.CancelKey(key)
		},
		resume: func(key int) {
			if key == everyKey {
				k.Resume()
			} else {
				k.ResumeKey(key)
			}
		},
		stats:  k.Stats,
		halted: k.Halted,
	}
}

func (h *history) checkKey(key int, items ...parcel) {
	if slices.ContainsFunc(items, func(item parcel) bool { return item.key != key }) {
		h.t.Errorf("%v came under key %d", items, key)
	}
}

func (h *history) unkeyed(keyed []sheaf.KeyedItem[int, parcel]) (items []parcel) {
	for _, k := range keyed {
		h.checkKey(k.Key, k.Item)
		items = append(items, k.Item)
	}
	return items
}

func (h *history) unkeyedError(err error) error {
	var lost *sheaf.UndeliveredError[sheaf.KeyedItem[int, parcel]]
	if !errors.As(err, &lost) {
		return err
	}
	return &sheaf.UndeliveredError[parcel]{Count: lost.Count, InDoubt: lost.InDoubt, Items: h.unkeyed(lost.Items), Err: lost.Err}
}
