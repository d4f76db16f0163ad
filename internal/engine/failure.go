package engine

import (
	"slices"
	"time"
)

// A Failure describes an attempt that did not deliver all its items.
type Failure struct {
	Fates   []Fate // one for each item of the attempt
	Err     error  // the causes of all that failed
	Refusal error  // the causes of those that failed permanently
	Split   bool   // try the halves apart, if there are any
	After   time.Duration
}

// A Fate is what an attempt did with one item.
type Fate struct {
	Err       error // nil means delivered
	Permanent bool
	InDoubt   bool // it may have landed all the same
}

// A part is some items of one lane, with their numbers.
type part[T any] struct {
	items   []T
	numbers []uint64
	inDoubt bool
}

func numbered[T any](items []T, first uint64) part[T] {
	p := part[T]{items: items, numbers: make([]uint64, len(items))}
	for i := range p.numbers {
		p.numbers[i] = first + uint64(i)
	}
	return p
}

func (p part[T]) slice(from, to int) part[T] {
	return part[T]{p.items[from:to:to], p.numbers[from:to], p.inDoubt}
}

func (p *part[T]) extend(more part[T]) {
	p.items = append(p.items, more.items...)
	p.numbers = append(p.numbers, more.numbers...)
	p.inDoubt = p.inDoubt || more.inDoubt
}

// history is what a flight must remember once it has failed.
type history[T any] struct {
	current   part[T]
	halves    []part[T] // split off and still to be tried, the next one last
	err       error
	notBefore Time   // from RetryAfter
	rounds    int    // failed in a row
	failedAt  uint64 // the lane's count of failed rounds, as of this flight's last
	halted    bool
}

func (f *Flight[K, T]) remember() {
	if f.history == nil {
		f.history = &history[T]{current: numbered(f.Items, f.first)}
	}
}

func (f *Flight[K, T]) attemptWith(p part[T]) {
	f.current, f.Items = p, slices.Clip(p.items)
}

// startOver gives p a round of its own.
func (f *Flight[K, T]) startOver(p part[T]) {
	f.attemptWith(p)
	f.Attempt, f.rounds, f.failedAt = 0, 0, 0
}

// unsettled returns a copy of the items that f still holds, in order.
func (f *Flight[K, T]) unsettled() (all part[T]) {
	f.remember()
	all.extend(f.current)
	for _, half := range slices.Backward(f.halves) {
		all.extend(half)
	}
	all.inDoubt = all.inDoubt || f.phase == running
	return all
}

func (f *Flight[K, T]) betweenRounds() bool {
	return f.phase == parked && f.Attempt == 0 && f.rounds > 0
}

// fail decides what becomes of each item of a failed attempt.
func (m *Machine[K, T]) fail(f *Flight[K, T], failure *Failure) *Notice[K, T] {
	f.remember()
	f.err, f.notBefore = failure.Err, After(m.now, failure.After)
	if whole, n := f.current, len(f.Items); failure.Split && n > 1 {
		whole.inDoubt = whole.inDoubt || failure.Fates[0].InDoubt
		f.halves = append(f.halves, whole.slice(n/2, n), whole.slice(0, n/2))
		m.proceed(f)
		return nil
	}

	roundOver := f.Attempt >= m.cfg.Retry.Attempts || m.cfg.OnFailure == Halt && failure.Refusal != nil
	discarding := roundOver && m.cfg.OnFailure == Discard
	var kept, lost part[T]
	for i, fate := range failure.Fates {
		one := f.current.slice(i, i+1)
		one.inDoubt = one.inDoubt || fate.InDoubt
		switch {
		case fate.Err == nil:
			m.leave(&m.stats.Delivered, one.items, nil)
		case discarding || fate.Permanent && m.cfg.OnFailure != Halt:
			m.leave(&m.stats.Failed, one.items, fate.Err)
			lost.extend(one)
			if fate.Permanent {
				m.failures.Permanent++
			}
		default:
			kept.extend(one)
		}
	}

	reported, lossCause := failure.Refusal, failure.Refusal
	if roundOver {
		reported = failure.Err
	}
	if discarding {
		lossCause = failure.Err
	}
	n := m.report(f, reported, lost, lossCause)
	if len(kept.items) == 0 {
		m.proceed(f)
		return n
	}
	f.attemptWith(kept)
	m.park(f)
	if roundOver {
		m.endRound(f)
		if n != nil {
			n.Kept = len(kept.items)
		}
	} else {
		m.backOff(f, f.Attempt)
	}
	return n
}

// endRound keeps or halts a flight that has used its attempts.
func (m *Machine[K, T]) endRound(f *Flight[K, T]) {
	l := f.lane
	l.rounds++
	f.rounds++
	f.Attempt, f.failedAt = 0, l.rounds
	switch {
	case m.cfg.OnFailure == Halt:
		f.halted = true
		if l.halted == nil {
			l.halted = f.err
		}
		m.refuseBlocked(l)
	case m.closed:
		m.backOff(f, 1) // time is short, but a busy loop would not help
	default:
		const longest = 64 // no later pause is any longer
		m.backOff(f, min(m.cfg.Retry.Attempts, longest)+min(f.rounds, longest)-1)
	}
}

func (m *Machine[K, T]) backOff(f *Flight[K, T], nth int) {
	m.pauseUntil(f, max(After(m.now, m.cfg.Retry.Pause(nth)), f.notBefore))
}
