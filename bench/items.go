package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
)

// stockSize is the number of distinct items. Producers go round a stock made
// in advance, so the loop around an add costs one load and one indirect call,
// whoever the contender is.
const stockSize = 1024

// A kind is a type of item. It has a sum for each form in which batches
// arrive, so that no handler pays for a conversion or for a call per item.
type kind[T any] struct {
	stock    *[stockSize]T
	sum      func([]T) uint64
	sumBoxed func([]any) uint64
}

func stockOf[T any](item func(random uint64) T) *[stockSize]T {
	random := rand.New(rand.NewPCG(1, 2))
	var stock [stockSize]T
	for i := range stock {
		stock[i] = item(random.Uint64())
	}
	return &stock
}

var int64s = kind[int64]{
	stock: stockOf(func(r uint64) int64 { return int64(r) }),
	sum: func(batch []int64) (sum uint64) {
		for _, v := range batch {
			sum += uint64(v)
		}
		return sum
	},
	sumBoxed: func(batch []any) (sum uint64) {
		for _, v := range batch {
			sum += uint64(v.(int64))
		}
		return sum
	},
}

type (
	wide     [16]uint64  // 128 bytes
	kibibyte [128]uint64 // 1 KiB
)

var wides, kibibytes = arrays[wide](), arrays[kibibyte]()

// arrays makes a kind whose first word alone counts towards the sum.
func arrays[T wide | kibibyte]() kind[T] {
	return kind[T]{
		stock: stockOf(func(r uint64) (item T) {
			item[0] = r
			return item
		}),
		sum: func(batch []T) (sum uint64) {
			for i := range batch {
				sum += batch[i][0]
			}
			return sum
		},
		sumBoxed: func(batch []any) (sum uint64) {
			for _, v := range batch {
				sum += v.(T)[0]
			}
			return sum
		},
	}
}

var texts = kind[string]{
	stock: stockOf(func(r uint64) string { return strings.Repeat("x", 16+int(r%240)) }),
	sum: func(batch []string) (sum uint64) {
		for _, v := range batch {
			sum += uint64(len(v))
		}
		return sum
	},
	sumBoxed: func(batch []any) (sum uint64) {
		for _, v := range batch {
			sum += uint64(len(v.(string)))
		}
		return sum
	},
}

// A tally is the far end of a run. Its counters are atomic because some
// contenders run their handler on more than one goroutine.
type tally[T any] struct {
	kind kind[T]

	_          [64]byte // keeps the counters off the producers' cache lines
	items, sum atomic.Uint64
	_          [64]byte
}

func (t *tally[T]) handle(batch []T)        { t.record(len(batch), t.kind.sum(batch)) }
func (t *tally[T]) handleBoxed(batch []any) { t.record(len(batch), t.kind.sumBoxed(batch)) }

func (t *tally[T]) record(items int, sum uint64) {
	t.items.Add(uint64(items))
	t.sum.Add(sum)
}

// check fails unless what arrived is the first n items of the endless stock.
func (t *tally[T]) check(n int) error {
	stock := t.kind.stock[:]
	want := uint64(n/stockSize)*t.kind.sum(stock) + t.kind.sum(stock[:n%stockSize])
	if items, sum := t.items.Load(), t.sum.Load(); items != uint64(n) || sum != want {
		return fmt.Errorf("handled %d items with checksum %x, want %d with %x", items, sum, n, want)
	}
	return nil
}

// letters returns a record of the given size.
func letters(size int) []byte {
	record := make([]byte, size)
	for i := range record {
		record[i] = byte('a' + i%26)
	}
	return record
}

// expect is the check of a run whose items are all alike.
func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s arrived, want %d", got, what, want)
	}
	return nil
}
