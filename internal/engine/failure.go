package engine

import (
	"iter"
	"slices"
	"time"
)

// A Failure describes an attempt that did not deliver all its items.
type Failure struct {
	Fates   []Fate // one for each item of the attempt, or one for them all
	Err     error  // the causes of all that failed
	Refusal error  // the causes of those that failed permanently
	Split   bool   // one item may be at fault; there is one fate then
	After   time.Duration

	// Unsent means that the handler was not called. Fates then has an error for
	// each item that is unreadable, or is empty if the Store as a whole has failed.
	Unsent bool
}

// A Fate is what an attempt did with one item.
type Fate struct {
	Err       error // nil means delivered
	Permanent bool
	InDoubt   bool // it may have landed all the same
}

func (f *Failure) deliversAny() bool {
	return slices.ContainsFunc(f.Fates, func(fate Fate) bool { return fate.Err == nil })
}

// A piece is a part of a flight that is attempted by itself.
type piece[T any] struct {
	part[T]
	suspicion suspicion // zero unless it is one item that has failed alone
}

// history is what a flight must remember once it has failed. Its items are in
// current, halves and the suspects of its inquiry.
type history[T any] struct {
	current piece[T]   // being attempted, or to be attempted again; may be empty while parked
	halves  []piece[T] // split off and still to be tried, the next one last
	inquiry[T]

	err      error
	timeout  time.Duration // see firstTimeout
	pauseEnd Time
	rounds   int  // failed in a row
	failedIn era  // when the last of those ended
	resting  bool // between rounds
	halted   bool
	unsent   bool // the last attempt did not reach the handler
}

func (f *Flight[K, T]) remember() {
	if f.history == nil {
		f.history = &history[T]{current: piece[T]{part: f.batch}}
	}
}

// parts yields what f still holds, in no particular order.
func (f *Flight[K, T]) parts() iter.Seq[part[T]] {
	return func(yield func(part[T]) bool) {
		p := *f.attempted()
		p.inDoubt = p.inDoubt || f.phase == running
		if len(p.items) > 0 && !yield(p) || f.history == nil {
			return
		}
		for _, pieces := range [][]piece[T]{f.suspects, f.halves} {
			for _, p := range pieces {
				if !yield(p.part) {
					return
				}
			}
		}
	}
}

// era returns the earliest era of f's items. Only a probe can be of a later one
// than the batch.
func (f *Flight[K, T]) era() era {
	if f.history == nil || f.probed.items == 0 {
		return f.batch.era
	}
	earliest := noEra
	for p := range f.parts() {
		earliest = min(earliest, p.era)
	}
	return earliest
}

// fail decides what becomes of each item of a failed attempt.
func (m *Machine[K, T]) fail(f *Flight[K, T], failure *Failure) *Notice[K, T] {
	l := f.lane
	f.remember()
	f.err = failure.Err
	l.failures++
	l.pausedUntil = max(l.pausedUntil, After(m.now, failure.After))
	if !failure.Split {
		m.doubtEvidence(f)
		return m.applyFates(f, failure)
	}

	fate := &failure.Fates[0]
	f.current.inDoubt = f.current.inDoubt || fate.InDoubt
	switch n := len(f.Items); {
	case n > 1:
		f.divide(n / 2)
		m.proceed(f)
		return nil
	case fate.Permanent: // The handler is sure.
	case f.accused:
		convict(failure)
	case m.cfg.OnFailure == Keep, m.cfg.OnFailure == Discard && m.cfg.Retry.Attempts > 1:
		return m.suspect(f, fate.Err)
	}
	return m.applyFates(f, failure)
}

// divide puts the current piece back as two, the first of n items.
func (f *Flight[K, T]) divide(n int) {
	whole := f.current.part
	f.halves = append(f.halves, piece[T]{part: whole.slice(n, len(whole.items))}, piece[T]{part: whole.slice(0, n)})
	f.current = piece[T]{}
}

// applyFates settles the items of a failed attempt that will have no other, and
// schedules the next attempt at the rest.
func (m *Machine[K, T]) applyFates(f *Flight[K, T], failure *Failure) *Notice[K, T] {
	l, policy, era := f.lane, m.cfg.OnFailure, f.current.era
	roundOver := f.Attempt >= m.cfg.Retry.Attempts || policy == Halt && failure.Refusal != nil
	discarding := roundOver && policy == Discard
	var kept part[T]
	lost := casualties[T]{cause: failure.Refusal, bytes: f.bytes}
	each := len(f.Items) / len(failure.Fates)
	for i, fate := range failure.Fates {
		p := f.current.slice(i*each, (i+1)*each)
		p.inDoubt = p.inDoubt || fate.InDoubt
		switch {
		case fate.Err == nil:
			m.deliver(l, &p)
		case discarding || fate.Permanent && policy != Halt:
			m.giveUp(l, &p, fate.Err, &lost)
			if fate.Permanent {
				m.failures.Permanent += int64(each)
			}
		case len(failure.Fates) == 1:
			kept = p
		default:
			kept.extend(p)
		}
	}

	reported := failure.Refusal
	if roundOver {
		reported = failure.Err
	}
	if discarding {
		lost.cause = failure.Err
	}
	n := m.report(l, era, reported, lost)
	if len(kept.items) == 0 {
		m.proceed(f)
		return n
	}
	f.current.part = kept
	m.park(f)
	if !roundOver {
		m.backOff(f, f.Attempt)
		return n
	}
	m.endRound(f, policy == Halt)
	if n != nil {
		n.Kept = len(kept.items)
	}
	return n
}

// proceed moves f on once its current piece is settled or divided.
func (m *Machine[K, T]) proceed(f *Flight[K, T]) {
	if f.history == nil || len(f.halves)+len(f.suspects) == 0 {
		m.land(f)
		return
	}
	f.current = piece[T]{}
	f.rounds, f.failedIn, f.resting, f.tries = 0, 0, false, 0
	m.park(f)
	if f.hasWork() {
		m.pauseUntil(f, m.now)
	} else {
		m.backOff(f, 1)
		m.offerProbe(f)
	}
}

// prepareRetry chooses the items of f's next attempt.
func (m *Machine[K, T]) prepareRetry(f *Flight[K, T]) {
	if !f.unsent {
		m.stats.Retries++
		f.Retry = true
	}
	f.resting, f.unsent = false, false
	if len(f.current.items) == 0 {
		m.choosePiece(f)
	}
	// Only what cannot have landed may be cut again. Anything else must come
	// back unchanged, for a destination that recognises a repeat.
	if limit := m.cfg.Batch.Items; len(f.current.items) > limit && !f.current.inDoubt {
		f.divide(limit)
		f.current = pop(&f.halves)
	}
	f.accused = f.lane.accuses(f.current.suspicion)
	f.Items = slices.Clip(f.current.items)
}

func pop[E any](stack *[]E) (e E) {
	last := len(*stack) - 1
	e, (*stack)[last] = (*stack)[last], e
	*stack = (*stack)[:last]
	return e
}

// endRound keeps or halts a parked flight that has used its attempts.
func (m *Machine[K, T]) endRound(f *Flight[K, T], halt bool) {
	l := f.lane
	f.rounds++
	f.Attempt, f.tries, f.failedIn, f.resting = 0, 0, m.era, true
	switch {
	case halt:
		f.halted = true
		if l.halted == nil {
			l.halted = f.err
		}
		m.refuseBlocked(l)
	case m.closing != nil:
		m.backOff(f, 1) // Time is short, but a busy loop would not help.
	default:
		const longest = 64 // No later pause is any longer.
		m.backOff(f, min(m.cfg.Retry.Attempts, longest)+min(f.rounds, longest)-1)
	}
}

func (m *Machine[K, T]) backOff(f *Flight[K, T], nth int) {
	m.pauseUntil(f, After(m.now, m.cfg.Retry.Pause(nth)))
}
