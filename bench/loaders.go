package main

import (
	"context"
	"sync"
	"time"

	"github.com/graph-gophers/dataloader/v7"
	"github.com/vikstrous/dataloadgen"

	"github.com/sheaf/sheaf"
)

// loadWait is short because the last callers of a run must sit it out.
const loadWait = time.Millisecond

// A loader answers each key with its double.
type loader struct {
	do   func(key int) int
	many func(from, to int) (sum int) // asks for all the keys before it waits for any
}

func doubles(keys []int) []int {
	answers := make([]int, len(keys))
	for i, key := range keys {
		answers[i] = 2 * key
	}
	return answers
}

func answered(answer int, err error) int {
	if err != nil {
		panic(err)
	}
	return answer
}

func startBatcher(size int) loader {
	cfg := sheaf.Config[int]{MaxSize: size, MaxWait: loadWait}
	b, err := sheaf.NewBatcher(func(_ context.Context, keys []int) ([]int, error) { return doubles(keys), nil }, cfg)
	must(err)
	ctx := context.Background()
	return loader{
		do: func(key int) int { return answered(b.Do(ctx, key)) },
		many: func(from, to int) (sum int) {
			results := make([]sheaf.Result[int], to-from)
			for i := range results {
				var err error
				results[i], err = b.Submit(ctx, from+i)
				must(err)
			}
			for _, r := range results {
				sum += answered(r.Wait(ctx))
			}
			return sum
		},
	}
}

// overThunks makes a loader of a function that returns a way to wait.
func overThunks[Thunk ~func() (int, error)](load func(context.Context, int) Thunk) loader {
	ctx := context.Background()
	return loader{
		do: func(key int) int { return answered(load(ctx, key)()) },
		many: func(from, to int) (sum int) {
			thunks := make([]Thunk, to-from)
			for i := range thunks {
				thunks[i] = load(ctx, from+i)
			}
			for _, thunk := range thunks {
				sum += answered(thunk())
			}
			return sum
		},
	}
}

func startDataloadgen(size int) loader {
	fetch := func(_ context.Context, keys []int) ([]int, []error) { return doubles(keys), nil }
	return overThunks(dataloadgen.NewLoader(fetch,
		dataloadgen.WithBatchCapacity(size), dataloadgen.WithWait(loadWait), dataloadgen.WithoutCache()).LoadThunk)
}

func startDataloader(size int) loader {
	fetch := func(_ context.Context, keys []int) []*dataloader.Result[int] {
		results, pointers := make([]dataloader.Result[int], len(keys)), make([]*dataloader.Result[int], len(keys))
		for i, key := range keys {
			results[i].Data, pointers[i] = 2*key, &results[i]
		}
		return pointers
	}
	return overThunks(dataloader.NewBatchedLoader(fetch,
		dataloader.WithBatchCapacity[int, int](size), dataloader.WithWait[int, int](loadWait),
		dataloader.WithCache[int, int](&dataloader.NoCache[int, int]{})).Load)
}

// A channelLoader is the hand-written kind, with one channel for each batch.
// It knows nothing of errors, contexts or limits.
type channelLoader struct {
	size int
	mu   sync.Mutex
	open *loadBatch
}

type loadBatch struct {
	keys, answers []int
	timer         *time.Timer
	done          chan struct{}
}

type loadTicket struct {
	batch *loadBatch
	index int
}

func (t loadTicket) wait() int {
	<-t.batch.done
	return t.batch.answers[t.index]
}

func startChannelLoader(size int) loader {
	l := &channelLoader{size: size}
	return loader{
		do: func(key int) int { return l.submit(key).wait() },
		many: func(from, to int) (sum int) {
			tickets := make([]loadTicket, to-from)
			for i := range tickets {
				tickets[i] = l.submit(from + i)
			}
			for _, t := range tickets {
				sum += t.wait()
			}
			return sum
		},
	}
}

func (l *channelLoader) submit(key int) loadTicket {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		b := &loadBatch{keys: make([]int, 0, l.size), done: make(chan struct{})}
		b.timer = time.AfterFunc(loadWait, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.send(b)
		})
		l.open = b
	}
	b := l.open
	if b.keys = append(b.keys, key); len(b.keys) == l.size {
		l.send(b)
	}
	return loadTicket{b, len(b.keys) - 1}
}

func (l *channelLoader) send(b *loadBatch) {
	if l.open != b {
		return
	}
	l.open = nil
	b.timer.Stop()
	go func() {
		b.answers = doubles(b.keys)
		close(b.done)
	}()
}
