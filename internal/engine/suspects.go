package engine

import (
	"slices"
	"sort"

	"github.com/sheaf/sheaf/internal/marks"
)

// A Split says that one item may be at fault, but an outage looks the same: every
// item fails alone. So an item that has failed alone is only a suspect. It is
// given up if it fails again after the destination has taken some other item.
//
// That witness comes from the rest of the batch, from another slot, or from a
// probe: the next waiting item, sent ahead by itself.
//
// After a piece has failed alone, its flight does the first of these that applies:
//
//	a suspect has a witness      try it again, as the accused
//	halves are left              try the next
//	the piece was a probe        go on with the pause in which it was sent
//	it was the first suspect     try a second one, if there is no item to probe with
//	otherwise                    pause, allow one probe, and then try the first suspect

// evidence orders a lane's lone failures and its successes. Counting gives the
// order where the clock could not, since it may not move between them.
type evidence[K comparable, T any] struct {
	suspicions uint64        // counts the lone failures
	witnessed  uint64        // so many came before the start of an attempt that delivered
	prober     *Flight[K, T] // a pausing flight that may send one probe
}

// seeksWitness reports whether a success would be news.
func (e *evidence[K, T]) seeksWitness() bool { return e.witnessed < e.suspicions }

// accuses reports whether the destination has taken an item since s arose.
func (e *evidence[K, T]) accuses(s suspicion) bool { return s.number != 0 && s.number <= e.witnessed }

type suspicion struct {
	number uint64 // the lane's count of suspicions, with this one
	err    error
}

// An inquiry is a flight's search for its items at fault.
type inquiry[T any] struct {
	suspects []piece[T] // in the order of the items
	probed   load       // taken from the backlog, beyond the batch
	tries    int        // pauses for want of evidence, in this round
	opinions int        // second ones asked for; they go round the suspects
	role     role       // of the current piece
	accused  bool       // if the current piece fails alone now, it is at fault
}

type role uint8

const (
	ordinary      role = iota
	firstSuspect       // tried after each pause, so that order holds when an outage ends
	secondOpinion      // another suspect, tried with it if no item is waiting
	probe
)

// maxProbed bounds what an outage can draw out of the backlog, an item at a time.
const maxProbed = 10_000

// hasWork reports whether f has something to attempt without a pause.
func (f *Flight[K, T]) hasWork() bool { return len(f.halves) > 0 || f.hasAccused() }

func (f *Flight[K, T]) hasAccused() bool {
	return len(f.suspects) > 0 && f.lane.accuses(f.suspects[0].suspicion)
}

// choosePiece makes one of the halves or suspects the current piece.
func (m *Machine[K, T]) choosePiece(f *Flight[K, T]) {
	f.Attempt = 0 // Each piece has a round of its own.
	switch {
	case f.hasAccused():
		f.role, f.current = ordinary, f.takeSuspect(0)
	case len(f.halves) > 0:
		f.role, f.current = ordinary, pop(&f.halves)
	case f.role == secondOpinion && len(f.suspects) > 1:
		f.current = f.takeSuspect(1 + f.opinions%(len(f.suspects)-1))
		f.Attempt = f.tries
		f.opinions++
	default:
		f.role, f.current = firstSuspect, f.takeSuspect(0)
		f.Attempt = f.tries
	}
}

func (f *Flight[K, T]) takeSuspect(i int) piece[T] {
	p := f.suspects[i]
	if i == 0 {
		f.suspects[0], f.suspects = piece[T]{}, f.suspects[1:]
	} else {
		f.suspects = slices.Delete(f.suspects, i, i+1)
	}
	return p
}

// suspectsBefore returns how many suspects come before the current piece.
func (f *Flight[K, T]) suspectsBefore() int {
	return sort.Search(len(f.suspects), func(i int) bool { return f.suspects[i].first > f.current.first })
}

// suspect sets aside the current piece, one item that has failed with err.
func (m *Machine[K, T]) suspect(f *Flight[K, T], err error) *Notice[K, T] {
	l, was := f.lane, f.role
	if f.current.suspicion.number == 0 {
		l.suspicions++
		f.current.suspicion.number = l.suspicions
	}
	f.current.suspicion.err = err
	f.suspects = slices.Insert(f.suspects, f.suspectsBefore(), f.current)
	f.current, f.role = piece[T]{}, ordinary
	m.park(f)
	switch {
	case f.hasWork():
		m.pauseUntil(f, m.now)
	case was == probe: // It was sent during a pause, which goes on.
		f.resting = f.rounds > 0 && f.tries == 0
		m.pauseUntil(f, f.pauseEnd)
	case was == firstSuspect && len(f.suspects) > 1 && !m.canProbe(f):
		f.role = secondOpinion
		m.pauseUntil(f, m.now)
	default:
		return m.awaitEvidence(f)
	}
	return nil
}

// awaitEvidence pauses a parked flight that has only suspects, and no witness.
// Each such pause counts as an attempt of its round.
func (m *Machine[K, T]) awaitEvidence(f *Flight[K, T]) *Notice[K, T] {
	l, era, failure := f.lane, f.era(), f.err
	f.tries++
	if f.tries < m.cfg.Retry.Attempts {
		m.backOff(f, f.tries)
		m.offerProbe(f)
		return nil
	}
	if m.cfg.OnFailure == Discard {
		lost := casualties[T]{cause: failure, bytes: f.bytes}
		for _, s := range f.suspects {
			m.giveUp(l, &s.part, s.suspicion.err, &lost)
		}
		m.unpark(f)
		m.land(f)
		return m.report(l, era, failure, lost)
	}
	m.endRound(f, false)
	m.offerProbe(f)
	n := m.report(l, era, failure, casualties[T]{})
	if n != nil {
		n.Kept = len(f.suspects)
	}
	return n
}

// offerProbe lets f send one probe during the pause that it has just begun. Only
// Keep needs any: under Discard the round ends, and Halt must keep the order.
func (m *Machine[K, T]) offerProbe(f *Flight[K, T]) {
	if m.cfg.OnFailure == Keep {
		f.lane.prober = f
	}
}

func (m *Machine[K, T]) canProbe(f *Flight[K, T]) bool {
	return m.cfg.OnFailure == Keep && f.lane.items > 0 && !f.probed.full(Limit{maxProbed, m.cfg.Backlog.Bytes})
}

// wantsProbe reports whether l has a probe to send. With a slot for a new batch
// it needs none.
func (m *Machine[K, T]) wantsProbe(l *Lane[K, T]) bool {
	return l.prober != nil && m.canProbe(l.prober) && l.flights.Len() >= m.laneSlots
}

func (m *Machine[K, T]) prepareProbe(f *Flight[K, T]) {
	bytes := m.takeOff(f.lane, Limit{1, Unlimited}, &f.current.part)
	f.probed.add(len(f.current.items), bytes) // A repeat from a Store goes whole.
	f.role, f.accused, f.resting = probe, false, false
	f.Items, f.Attempt, f.Retry = slices.Clip(f.current.items), 0, false
}

// witness takes note that f's attempt has delivered something.
func (m *Machine[K, T]) witness(f *Flight[K, T]) {
	if f.history != nil && f.current.suspicion.number != 0 {
		f.acquit()
	}
	l := f.lane
	if f.seen <= l.witnessed {
		return
	}
	l.witnessed = f.seen
	// The sooner a suspect is tried again, the less chance that a new outage has begun.
	for other := range l.flights.All() {
		if other.phase == parked && !other.halted && len(other.current.items) == 0 && other.hasAccused() {
			m.pauseUntil(other, m.now)
		}
	}
}

// acquit is for a suspect that has been delivered after all. There was an outage
// then, so the suspects after it proved nothing by failing, and must not be given
// up by the next one. Those of the batch go together again.
func (f *Flight[K, T]) acquit() {
	from := f.suspectsBefore()
	batchEnd := f.batch.first + uint64(len(f.batch.items))
	var together part[T]
	var probes []piece[T]
	for _, s := range f.suspects[from:] {
		if s.first < batchEnd && !s.inDoubt && len(probes) == 0 {
			together.extend(s.part)
		} else {
			probes = append(probes, piece[T]{part: s.part})
		}
	}
	f.suspects = slices.Delete(f.suspects, from, len(f.suspects))
	slices.Reverse(probes)
	f.halves = append(f.halves, probes...)
	if len(together.items) > 0 {
		f.halves = append(f.halves, piece[T]{part: together})
	}
}

// doubtEvidence is for a failure that is no item's fault. The destination may be
// down again, so f's suspects need a new witness.
func (m *Machine[K, T]) doubtEvidence(f *Flight[K, T]) {
	l := f.lane
	renew := func(s *suspicion) {
		if l.accuses(*s) {
			l.suspicions++
			s.number = l.suspicions
		}
	}
	renew(&f.current.suspicion)
	for i := range f.suspects {
		renew(&f.suspects[i].suspicion)
	}
}

// convict makes the failure of a lone item permanent.
func convict(failure *Failure) {
	err := marks.Permanent(failure.Err)
	failure.Fates[0].Err, failure.Fates[0].Permanent = err, true
	failure.Err, failure.Refusal = err, err
}
