package main

import "fmt"

// groupSize divides stockSize, so that no group wraps around the stock.
const groupSize = 64

// A load is a way to put items through a batcher as fast as it takes them.
type load[T any] struct {
	label           string
	kind            kind[T]
	size, producers int
	feed            func(b batcher[T], stock *[stockSize]T, from, to int)
}

func int64Load(size, producers int) load[int64] {
	return load[int64]{"int64", int64s, size, producers, addEach[int64]}
}

func (l load[T]) name() string {
	return fmt.Sprintf("%s size=%d producers=%d", l.label, l.size, l.producers)
}

// row times each entrant until its last item has been handled.
func (l load[T]) row(entrants ...entrant[T]) row {
	r := row{name: l.name()}
	for _, e := range entrants {
		r.contenders = append(r.contenders, contender{e.name, fillTheTime, func(n int) (float64, error) {
			t := &tally[T]{kind: l.kind}
			b := e.start(l.size, t)
			start, err := inParallel(l.producers, n, func(from, to int) error {
				l.feed(b, l.kind.stock, from, to)
				return nil
			})
			if err != nil {
				return 0, err
			}
			b.finish()
			return nsEach(start, n), t.check(n)
		}})
	}
	return r
}

func addEach[T any](b batcher[T], stock *[stockSize]T, from, to int) {
	for i := from; i < to; i++ {
		b.add(stock[uint(i)%stockSize])
	}
}

func addAndFlush[T any](b batcher[T], stock *[stockSize]T, from, to int) {
	for i := from; i < to; i++ {
		b.add(stock[uint(i)%stockSize])
		b.flush()
	}
}

func addGroups[T any](b batcher[T], stock *[stockSize]T, from, to int) {
	if b.addAll == nil {
		addEach(b, stock, from, to)
		return
	}
	for from < to {
		n := min(groupSize-from%groupSize, to-from)
		b.addAll(stock[from%stockSize:][:n])
		from += n
	}
}
