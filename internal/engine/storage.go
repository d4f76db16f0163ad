package engine

import (
	"unsafe"

	"github.com/sheaf/sheaf/internal/container"
)

// maxGuess bounds the bytes allocated for items that have not come yet.
const maxGuess = 1 << 20

// storage provides the slices of all lanes.
type storage[T any] struct {
	maxItems  int // in a batch
	maxSpares int
	spares    container.FreeList[[]T]
	one       [1]T // lends a lone item the form of a slice
}

// grow makes room for n more items. Batches tend to be as long as the last
// one, so in a steady flow each takes one allocation and no copying.
func (s *storage[T]) grow(items []T, n, expected int) []T {
	if items == nil {
		items = s.spares.Get()
	}
	need := len(items) + n
	if need <= cap(items) {
		return items
	}
	var item T
	guess := min(expected, maxGuess/max(int(unsafe.Sizeof(item)), 1))
	size := max(need, min(max(guess, 2*len(items), min(4*len(items), 256)), s.maxItems))
	return append(make([]T, 0, size), items...)
}

// recycle takes back a slice that nobody else holds.
func (s *storage[T]) recycle(items []T) {
	clear(items)
	s.spares.Put(items[:0], s.maxSpares)
}
