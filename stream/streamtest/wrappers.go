package streamtest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sheaf/sheaf/stream"
)

var errOutage = errors.New("streamtest: injected outage")

// observed closes looked when its first Read has returned.
type observed struct {
	stream.Store
	once   sync.Once
	looked chan struct{}
}

func (o *observed) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	defer o.once.Do(func() { close(o.looked) })
	return o.Store.Read(ctx, name, from, limit)
}

// A fault stands in for the nth append, counted from 1. It may call send to make it.
type fault func(n int64, send func() (int64, error)) (int64, error)

type faulty struct {
	stream.Store
	fault   fault
	appends atomic.Int64
}

func (f *faulty) Append(ctx context.Context, name string, a stream.Append) (int64, error) {
	return f.fault(f.appends.Add(1), func() (int64, error) { return f.Store.Append(ctx, name, a) })
}

// narrowed reports lower limits than its store has.
type narrowed struct {
	stream.Store
	limits stream.Limits
}

func (n narrowed) Limits() stream.Limits { return n.limits }

// outage returns a store whose appends fail until restore is called. The
// channel is closed at the first failure.
func outage(store stream.Store) (down stream.Store, noticed <-chan struct{}, restore func()) {
	var restored atomic.Bool
	first := make(chan struct{})
	return &faulty{Store: store, fault: func(n int64, send func() (int64, error)) (int64, error) {
		if n == 1 {
			defer close(first)
		}
		if restored.Load() {
			return send()
		}
		return 0, errOutage
	}}, first, func() { restored.Store(true) }
}
