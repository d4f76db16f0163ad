package engine

import "sort"

// A part is some items of one lane, in order, with their numbers.
type part[T any] struct {
	items   []T
	first   uint64
	numbers []uint64 // nil if they count up from first
	era     era      // that of the first item
	inDoubt bool
}

func (p *part[T]) number(i int) uint64 {
	if p.numbers == nil {
		return p.first + uint64(i)
	}
	return p.numbers[i]
}

// index returns the position of the first item with the given number or a higher one.
func (p *part[T]) index(number uint64) int {
	return sort.Search(len(p.items), func(i int) bool { return p.number(i) >= number })
}

// slice shares p's memory, and cannot be appended to.
func (p part[T]) slice(from, to int) part[T] {
	if from < to {
		p.first = p.number(from)
	}
	p.items = p.items[from:to:to]
	if p.numbers != nil {
		p.numbers = p.numbers[from:to:to]
	}
	return p
}

// extend appends a copy of more.
func (p *part[T]) extend(more part[T]) {
	n := len(p.items)
	switch {
	case len(more.items) == 0:
		return
	case n == 0:
		p.first, p.era = more.first, more.era
	}
	if p.numbers != nil || more.numbers != nil || more.first != p.first+uint64(n) {
		for i := len(p.numbers); i < n; i++ {
			p.numbers = append(p.numbers, p.first+uint64(i))
		}
		for i := range more.items {
			p.numbers = append(p.numbers, more.number(i))
		}
	}
	p.items = append(p.items, more.items...)
	p.inDoubt = p.inDoubt || more.inDoubt
}

// sort restores the order of a part that was extended out of turn, as retries
// and slots can make it.
func (p *part[T]) sort() {
	if p.numbers != nil {
		sort.Sort(byNumber[T](*p))
		p.first = p.numbers[0]
	}
}

type byNumber[T any] part[T]

func (p byNumber[T]) Len() int           { return len(p.items) }
func (p byNumber[T]) Less(i, j int) bool { return p.numbers[i] < p.numbers[j] }
func (p byNumber[T]) Swap(i, j int) {
	p.items[i], p.items[j] = p.items[j], p.items[i]
	p.numbers[i], p.numbers[j] = p.numbers[j], p.numbers[i]
}
