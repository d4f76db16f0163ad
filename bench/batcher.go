package main

import (
	"context"
	"time"

	"github.com/sheaf/sheaf"
)

const (
	maxWait = 10 * time.Millisecond
	// backlog is how many items a rival may queue, where it lets us choose.
	// It is Sheaf's default.
	backlog = 10_000
)

// A batcher is a running contender, reduced to what the suites call.
type batcher[T any] struct {
	add    func(T)
	addAll func([]T) // nil if items can only be added one by one
	flush  func()    // waits for the handler; nil if there is no such call
	finish func()    // returns when the last item has been handled
}

// An entrant starts batchers that deliver batches of up to size items to t.
type entrant[T any] struct {
	name  string
	start func(size int, t *tally[T]) batcher[T]
}

// buffer enters a sheaf.Buffer, with the size and wait that all contenders
// share and whatever else cfg sets.
func buffer[T any](name string, cfg sheaf.Config[T]) entrant[T] {
	return entrant[T]{name, func(size int, t *tally[T]) batcher[T] {
		cfg.MaxSize, cfg.MaxWait = size, maxWait
		b, err := sheaf.New(func(_ context.Context, batch []T) error {
			t.handle(batch)
			return nil
		}, cfg)
		must(err)
		ctx := context.Background()
		return batcher[T]{
			add: func(item T) {
				if err := b.Add(ctx, item); err != nil { // must is not inlined here, and no rival pays for it
					panic(err)
				}
			},
			addAll: func(items []T) { must(b.AddAll(ctx, items...)) },
			flush:  func() { must(b.Flush(ctx)) },
			finish: func() { must(b.Close(ctx)) },
		}
	}}
}

// must is for calls that no benchmark gives a reason to fail.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
