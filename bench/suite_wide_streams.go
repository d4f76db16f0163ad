package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/sheaf/sheaf/stream"
)

const trialStream = "bench"

func streamTrials() []row {
	var rows []row
	for _, shape := range []struct{ bytes, size, producers, usual int }{
		{24, 7, 3, 20_000}, {24, oddSize, 200, 40_000}, {1024, 25_000, 17, 10_000},
	} {
		p := publishing[[]byte]{letters(shape.bytes), stream.Bytes, shape.size, shape.producers}
		rows = append(rows, trial(p.name(fmt.Sprintf("Push %d bytes", shape.bytes)), shape.usual,
			inMemory(p.push), floor("Append", inMemory(p.appendBare))))
	}
	encoded := publishing[triple]{triple{1, 2, 3}, stream.JSON[triple], oddSize, 17}
	small := publishing[[]byte]{letters(24), stream.Bytes, oddSize, 3}
	large := publishing[[]byte]{letters(1024), stream.Bytes, 7, 3}
	return append(rows,
		trial(encoded.name("Push JSON"), 20_000, inMemory(encoded.push), floor("Append", inMemory(encoded.appendBare))),
		trial(small.name("Pump 24 bytes"), 40_000, inMemory(small.pump), floor("Append", inMemory(small.appendBare))),
		trial(large.name("Pump 1024 bytes"), 5000, inMemory(large.pump), floor("Append", inMemory(large.appendBare))),
		trial("Read 24 bytes", 40_000, inMemory(small.thenRead(readAll)), floor("Store.Read", inMemory(small.thenRead(readPages)))),
		trial("Read 1024 bytes", 5000, inMemory(large.thenRead(readAll)), floor("Store.Read", inMemory(large.thenRead(readPages)))),
		trial("Push, Follow 24 bytes followers=3", 30_000, inMemory(small.followed(3))),
		trial("Push, Follow 24 bytes followers=200", 2000, inMemory(small.followed(200))),
	)
}

// A storeRun does the work for n records on a store that is empty.
type storeRun = func(ctx context.Context, store stream.Store, n int) (figures, error)

func inMemory(run storeRun) runner {
	return func(n int) (figures, error) { return run(context.Background(), stream.NewMemory(), n) }
}

// A publishing is a way to fill a stream with copies of one value.
type publishing[T any] struct {
	value           T
	codec           stream.Codec[T]
	size, producers int
}

func (w publishing[T]) name(label string) string {
	return fmt.Sprintf("%s size=%d producers=%d", label, w.size, w.producers)
}

func (w publishing[T]) open(store stream.Store, codec stream.Codec[T]) *stream.Publisher[T] {
	p, err := stream.NewPublisher(store, trialStream, codec, stream.Config{MaxSize: w.size, Retry: outlasting})
	must(err)
	return p
}

func (w publishing[T]) fill(ctx context.Context, store stream.Store, p *stream.Publisher[T], n int) (figures, error) {
	start := inParallel(w.producers, n, func(from, to int) {
		for range to - from {
			must(p.Push(ctx, w.value))
		}
	})
	err := p.Seal(ctx)
	return figures{nsPerItem: nsEach(start, n)}, errors.Join(err, expectStored(ctx, store, n))
}

func expectStored(ctx context.Context, store stream.Store, n int) error {
	page, err := store.Read(ctx, trialStream, 1, 0)
	return errors.Join(err, expect("records", int(page.Last), n))
}

func (w publishing[T]) push(ctx context.Context, store stream.Store, n int) (figures, error) {
	return w.fill(ctx, store, w.open(store, w.codec), n)
}

func (w publishing[T]) pump(ctx context.Context, store stream.Store, n int) (figures, error) {
	p := w.open(store, nil)
	var pump sync.WaitGroup
	defer pump.Wait()
	pump.Go(func() {
		for {
			batch, err := p.Take(ctx)
			if errors.Is(err, stream.ErrDone) {
				return
			}
			must(err)
			records, err := w.codec(ctx, batch.Values)
			must(errors.Join(err, p.Write(ctx, batch.ID, records)))
		}
	})
	return w.fill(ctx, store, p, n)
}

// appendBare is one goroutine that has all the values in hand, and encodes and appends them.
func (w publishing[T]) appendBare(ctx context.Context, store stream.Store, n int) (figures, error) {
	one, err := w.codec(ctx, []T{w.value})
	must(err)
	size := min(w.size, store.Limits().Records, store.Limits().Bytes/len(one[0]))
	values, start := slices.Repeat([]T{w.value}, size), time.Now()
	for sent := 0; sent < n; sent += size {
		records, err := w.codec(ctx, values[:min(size, n-sent)])
		must(err)
		_, err = store.Append(ctx, trialStream, stream.Append{Producer: "bare", Epoch: 1, Sequence: int64(sent + 1), Records: records})
		must(err)
	}
	return figures{nsPerItem: nsEach(start, n)}, expectStored(ctx, store, n)
}

func (w publishing[T]) thenRead(read func(context.Context, stream.Store) int) storeRun {
	return func(ctx context.Context, store stream.Store, n int) (figures, error) {
		if _, err := w.appendBare(ctx, store, n); err != nil {
			return nil, err
		}
		start := time.Now()
		records := read(ctx, store)
		return figures{nsPerItem: nsEach(start, n)}, expect("records", records, n)
	}
}

// followed times a record from its push until every follower has seen it.
func (w publishing[T]) followed(followers int) storeRun {
	return func(ctx context.Context, store stream.Store, n int) (figures, error) {
		var following sync.WaitGroup
		errs := make([]error, followers)
		for i := range errs {
			following.Go(func() {
				errs[i] = expect("records", countRecords(stream.Follow(ctx, store, trialStream, stream.Oldest())), n)
			})
		}
		start := time.Now()
		if _, err := w.push(ctx, store, n); err != nil {
			return nil, err
		}
		following.Wait()
		return figures{nsPerItem: nsEach(start, n)}, errors.Join(errs...)
	}
}

func countRecords(records iter.Seq2[stream.Record, error]) (n int) {
	for _, err := range records {
		must(err)
		n++
	}
	return n
}

func readAll(ctx context.Context, store stream.Store) int {
	return countRecords(stream.Read(ctx, store, trialStream, stream.Oldest()))
}

func readPages(ctx context.Context, store stream.Store) (n int) {
	for {
		page, err := store.Read(ctx, trialStream, int64(n+1), 1000)
		must(err)
		if n += len(page.Records); int64(n) == page.Last {
			return n
		}
	}
}
