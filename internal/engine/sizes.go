package engine

// sizes holds the size of each item of a backlog, as running totals, so that the
// size of a batch is one subtraction. The totals may wrap around.
type sizes struct {
	totals []uint64 // from head on, up to and including each item
	head   int
	before uint64 // the total before the front item
	last   uint64
}

func (s *sizes) push(size int) {
	if len(s.totals) == cap(s.totals) {
		s.reclaim()
	}
	s.last += uint64(size)
	s.totals = append(s.totals, s.last)
}

// reclaim moves the totals to the start of their slice, if that frees half of it.
func (s *sizes) reclaim() {
	if s.head >= len(s.totals)/2 {
		s.totals, s.head = s.totals[:copy(s.totals, s.totals[s.head:])], 0
	}
}

// sum returns the size of the first n items.
func (s *sizes) sum(n int) uint64 {
	if n == 0 {
		return 0
	}
	return s.totals[s.head+n-1] - s.before
}

// sumOfLast returns the size of the last n items.
func (s *sizes) sumOfLast(n int) int {
	return int(s.last - s.before - s.sum(len(s.totals)-s.head-n))
}

func (s *sizes) dropFront(n int) {
	s.before += s.sum(n)
	s.head += n
}

func (s *sizes) dropBack() {
	s.last -= uint64(s.sumOfLast(1))
	s.totals = s.totals[:len(s.totals)-1]
}

// release is for a backlog that is empty. It keeps room for about so many items.
func (s *sizes) release(expected int) {
	if cap(s.totals) > 4*max(expected, 8) {
		*s = sizes{}
	}
}
