package engine

import (
	"slices"

	"github.com/sheaf/sheaf/internal/container"
)

const (
	maxCauses = 4

	// maxDebtors bounds the idle lanes that are kept only to tell a flush of
	// their loss. Past it, the loss is remembered without its key.
	maxDebtors = 1024
)

// A loss sums up undelivered items.
type loss struct {
	count    int
	inDoubt  int     // those that may have landed are among so many from the front
	first    uint64  // the lowest item number
	doubtEnd uint64  // above the numbers of those that may have landed
	causes   []error // the first few and the latest
}

func (l *loss) merge(other loss) {
	if l.count == 0 || other.count > 0 && other.first < l.first {
		l.first = other.first
	}
	switch {
	case other.inDoubt > 0:
		l.inDoubt = l.count + other.inDoubt
	case other.first < l.doubtEnd:
		l.inDoubt += other.count
	}
	l.count += other.count
	l.doubtEnd = max(l.doubtEnd, other.doubtEnd)
	for _, err := range other.causes {
		l.blame(err)
	}
}

func (l *loss) blame(err error) {
	if err != nil {
		l.causes = append(slices.Clip(l.causes[:min(len(l.causes), maxCauses-1)]), err)
	}
}

// loss describes p, which is not empty. The cause may be nil.
func (p part[T]) loss(cause error) loss {
	l := loss{count: len(p.items), first: p.numbers[0]}
	if p.inDoubt {
		l.inDoubt, l.doubtEnd = l.count, p.numbers[l.count-1]+1
	}
	l.blame(cause)
	return l
}

// A Notice is work for the user's callbacks. What it concerns is not settled
// until the caller has passed it to Noticed.
type Notice[K comparable, T any] struct {
	Key     K
	Failure error // of a round that no flush was waiting for
	Kept    int   // items that the round left under way

	Items   []T // undelivered, and owned by no flush
	InDoubt int
	Cause   error

	lane      *Lane[K, T]
	first     uint64
	hasRunner bool
	link      container.Link[Notice[K, T]]
}

func (m *Machine[K, T]) post(l *Lane[K, T], first uint64) *Notice[K, T] {
	n := &Notice[K, T]{Key: l.key, lane: l, first: first}
	l.notices.Push(n, &n.link)
	m.notices++
	return n
}

// Noticed records that the callbacks for n have returned.
func (m *Machine[K, T]) Noticed(n *Notice[K, T], now Time) {
	m.begin(now)
	n.lane.notices.Remove(&n.link)
	m.notices--
	if n.hasRunner {
		m.freeRunner(n.lane)
	}
	m.step(n.lane)
}

// report tells the flushes that wait for f of its failure and of what it lost,
// and returns a notice for what is left to tell.
func (m *Machine[K, T]) report(f *Flight[K, T], failure error, lost part[T], lossCause error) *Notice[K, T] {
	l := f.lane
	if l.watcherOf(f.first) != nil {
		failure = nil
	}
	unowned := len(lost.items) > 0 && !m.lose(l, lost, lossCause)
	if failure == nil && !unowned {
		return nil
	}
	n := m.post(l, f.first)
	n.Failure = failure
	if unowned {
		n.Items, n.InDoubt, n.Cause = lost.items, lost.loss(nil).inDoubt, lossCause
	}
	return n
}

// lose records that p, which lies within one batch, was given up. It reports
// whether a flush took the items.
func (m *Machine[K, T]) lose(l *Lane[K, T], p part[T], cause error) bool {
	sum := p.loss(cause)
	for w := range l.watches.All() {
		// After Close, its own flush answers for what the earlier ones do not cover.
		if !m.closed || w.covers(p.numbers[0]) {
			w.loss.merge(sum)
		}
	}
	if m.cfg.Settled == nil {
		if l.unreported.count == 0 {
			m.debtors++
		}
		l.unreported.merge(sum)
	}
	owner := l.watcherOf(p.numbers[0])
	if owner == nil || m.cfg.DropHook {
		return false
	}
	owner.owned.extend(p)
	return true
}

func (m *Machine[K, T]) clearDebt(l *Lane[K, T]) {
	if l.unreported.count > 0 {
		m.debtors--
		l.unreported = loss{}
	}
}
