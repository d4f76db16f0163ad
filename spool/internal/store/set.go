package store

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"sort"
)

// A Span is the record numbers from its first element up to its second.
type Span [2]uint64

// A Set of record numbers is spans in order, with gaps between them.
type Set []Span

// NumbersOf returns the numbers of refs.
func NumbersOf(refs []Ref) (s Set) {
	return slices.AppendSeq(s, spans(refs)).normalized()
}

// spans yields the runs of consecutive numbers in refs.
func spans(refs []Ref) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for from, i := 0, 1; i <= len(refs); i++ {
			if i == len(refs) || refs[i].Number != refs[i-1].Number+1 {
				if !yield(Span{refs[from].Number, refs[i-1].Number + 1}) {
					return
				}
				from = i
			}
		}
	}
}

// normalized makes a Set of any spans, in their own memory.
func (s Set) normalized() Set {
	slices.SortFunc(s, func(a, b Span) int { return cmp.Compare(a[0], b[0]) })
	merged := s[:0]
	for _, span := range s {
		if n := len(merged); n > 0 && merged[n-1][1] >= span[0] {
			merged[n-1][1] = max(merged[n-1][1], span[1])
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// from returns the spans that end after number.
func (s Set) from(number uint64) Set {
	return s[sort.Search(len(s), func(i int) bool { return s[i][1] > number }):]
}

// Has reports whether number is in s.
func (s Set) Has(number uint64) bool {
	rest := s.from(number)
	return len(rest) > 0 && rest[0][0] <= number
}

// skipTo is Has for numbers in rising order. It drops the spans that lie before.
func (s *Set) skipTo(number uint64) (has bool) {
	for len(*s) > 0 && (*s)[0][1] <= number {
		*s = (*s)[1:]
	}
	return len(*s) > 0 && (*s)[0][0] <= number
}

// Overlaps reports whether any number is in both sets.
func (s Set) Overlaps(other Set) bool {
	return slices.ContainsFunc(other, func(span Span) bool {
		rest := s.from(span[0])
		return len(rest) > 0 && rest[0][0] < span[1]
	})
}

// end returns the number after the highest in s.
func (s Set) end() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1][1]
}

func (s Set) count() (n uint64) {
	for _, span := range s {
		n += span[1] - span[0]
	}
	return n
}

// valid reports whether s is in order and lies below end.
func (s Set) valid(end uint64) bool {
	for i, span := range s {
		if span[0] >= span[1] || span[1] > end || i > 0 && s[i-1][1] >= span[0] {
			return false
		}
	}
	return true
}

// A packedSet takes spans in any order, and keeps each in a few bytes: a signed
// varint from the end of the last one to its start, and a varint of its length.
type packedSet struct {
	data []byte
	end  uint64
}

func pack(s Set) (p packedSet) {
	for _, span := range s {
		p.add(span)
	}
	return p
}

func (p *packedSet) add(span Span) {
	p.data = binary.AppendUvarint(binary.AppendVarint(p.data, int64(span[0]-p.end)), span[1]-span[0])
	p.end = span[1]
}

// unpack reads the data of a packedSet, up to any that is malformed.
func unpack(data []byte) (s Set) {
	for end := uint64(0); ; {
		gap, n := binary.Varint(data)
		length, m := binary.Uvarint(data[max(n, 0):])
		first := end + uint64(gap)
		if end = first + length; n <= 0 || m <= 0 || end <= first {
			return s.normalized()
		}
		s, data = append(s, Span{first, end}), data[n+m:]
	}
}
