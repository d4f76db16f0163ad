package main

import (
	"math"
	"os"

	"github.com/destel/rill"
	discovery "github.com/projectdiscovery/utils/batcher"
	"github.com/samber/lo"
	"github.com/zeromicro/go-zero/core/executors"
	"github.com/zeromicro/go-zero/core/proc"
	"google.golang.org/api/support/bundler"
)

func init() {
	// Importing go-zero traps Ctrl-C and puts off the exit for seconds.
	proc.AddWrapUpListener(func() { os.Exit(130) })
}

// againstRivals lists our entrants and then all the others. Rivals limit a
// batch by count alone, their cheapest mode, even where ours also count bytes.
func againstRivals[T any](own ...entrant[T]) []entrant[T] {
	return append(own,
		entrant[T]{"mutex", startMutex[T]},
		entrant[T]{"channel", startChannel[T]},
		entrant[T]{"projectdiscovery", startDiscovery[T]},
		entrant[T]{"go-zero", startGoZero[T]},
		entrant[T]{"lo", startLo[T]},
		entrant[T]{"rill", startRill[T]},
		entrant[T]{"bundler", startBundler[T]},
	)
}

func startDiscovery[T any](size int, t *tally[T]) batcher[T] {
	b := discovery.New(
		discovery.WithMaxCapacity[T](size),
		discovery.WithFlushInterval[T](maxWait),
		discovery.WithFlushCallback(t.handle),
	)
	b.Run()
	return batcher[T]{
		add:    func(item T) { b.Append(item) },
		addAll: func(items []T) { b.Append(items...) },
		finish: func() {
			b.Stop()
			b.WaitDone()
		},
	}
}

func startGoZero[T any](size int, t *tally[T]) batcher[T] {
	e := executors.NewBulkExecutor(t.handleBoxed, executors.WithBulkTasks(size), executors.WithBulkInterval(maxWait))
	return batcher[T]{
		add:    func(item T) { must(e.Add(item)) },
		flush:  e.Wait,
		finish: e.Wait,
	}
}

func startLo[T any](size int, t *tally[T]) batcher[T] {
	return overChannel(func(in <-chan T) {
		for open := true; open; {
			var batch []T
			if batch, _, _, open = lo.BufferWithTimeout(in, size, maxWait); len(batch) > 0 {
				t.handle(batch)
			}
		}
	})
}

// startRill feeds Batch directly: rill.FromChan would add a goroutine and a channel.
func startRill[T any](size int, t *tally[T]) batcher[T] {
	in := make(chan rill.Try[T], backlog)
	return batcher[T]{
		add: func(item T) { in <- rill.Try[T]{Value: item} },
		finish: consume(in, func(in <-chan rill.Try[T]) {
			for batch := range rill.Batch(in, size, maxWait) {
				t.handle(batch.Value)
			}
		}),
	}
}

// startBundler uses Add, with a backlog too large to fill: AddWait would have to park producers.
func startBundler[T any](size int, t *tally[T]) batcher[T] {
	var example T
	b := bundler.NewBundler(example, func(batch any) { t.handle(batch.([]T)) })
	b.BundleCountThreshold = size
	b.BundleByteThreshold = math.MaxInt
	b.DelayThreshold = maxWait
	return batcher[T]{
		add:    func(item T) { must(b.Add(item, 1)) },
		flush:  b.Flush,
		finish: b.Flush,
	}
}
