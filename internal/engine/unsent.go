package engine

import (
	"slices"

	"github.com/sheaf/sheaf/internal/cause"
)

// failToLoad is for an attempt that never reached the handler, because its items
// could not be had from the store. That says nothing of the destination, so it
// costs the batch no attempt, and puts no item in doubt.
//
//	the store fails as a whole      the batch is kept for another round, under any policy
//	some items are unreadable       they are set aside, and the rest go at once
//	the same, under Halt            those before them go, and then the lane halts
func (m *Machine[K, T]) failToLoad(f *Flight[K, T], failure *Failure) *Notice[K, T] {
	f.Interrupter = nil
	m.flightTimers.Remove(&f.inTimers)
	f.remember()
	f.Attempt--
	f.unsent = true
	f.lane.failures++

	first := slices.IndexFunc(failure.Fates, func(fate Fate) bool { return fate.Err != nil })
	halt := first >= 0 && m.cfg.OnFailure == Halt
	switch {
	case first >= 0 && !halt:
		return m.setAside(f, failure)
	case first > 0 && !f.current.inDoubt: // What may have landed must stay whole.
		f.divide(first)
		m.proceed(f)
		return nil
	}
	f.err = failure.Err
	m.park(f)
	m.endRound(f, halt)
	err := failure.Err
	if halt {
		err = cause.Chain(cause.ErrHalted, err)
	}
	return m.postTrouble(f.lane, f.current.era, err, 0)
}

// postTrouble makes a notice even if a flush is waiting. That hears of its items,
// but the fault concerns whoever looks after the store.
func (m *Machine[K, T]) postTrouble(l *Lane[K, T], era era, err error, lost int) *Notice[K, T] {
	n := m.post(l, era)
	n.Trouble, n.Lost = err, lost
	return n
}

// setAside counts the unreadable items of an attempt as failed. The store is not
// told to remove them, and no callback can be given them.
func (m *Machine[K, T]) setAside(f *Flight[K, T], failure *Failure) *Notice[K, T] {
	l := f.lane
	var rest, unreadable part[T]
	for i, fate := range failure.Fates {
		if fate.Err == nil {
			rest.extend(f.current.slice(i, i+1))
		} else {
			unreadable.extend(f.current.slice(i, i+1))
		}
	}
	count := len(unreadable.items)
	m.stats.Sending -= int64(count)
	m.countUnreadable(count)
	m.release(l, unreadable.items)

	lost := casualties[T]{all: unreadable, unheard: unreadable, cause: failure.Err}
	m.recordLoss(l, lost, m.latestFlush(l) >= unreadable.era)
	n := m.postTrouble(l, unreadable.era, failure.Err, count)
	if len(rest.items) == 0 {
		m.proceed(f)
		return n
	}
	f.current.part = rest
	m.park(f)
	m.pauseUntil(f, m.now)
	return n
}

func (m *Machine[K, T]) countUnreadable(count int) {
	m.stats.Failed += int64(count)
	m.failures.Permanent += int64(count)
}

// Trouble tells the callbacks of a fault of the store that concerns no batch. If
// it has cost items that the machine never knew, they count as accepted and failed,
// and the next flush reports them.
func (m *Machine[K, T]) Trouble(err error, lost int, now Time) {
	m.begin(now)
	if m.closing != nil { // No callback may begin once Close has returned.
		return
	}
	m.accepted += int64(lost)
	m.countUnreadable(lost)
	if lost > 0 {
		m.forgotten.record(loss{count: lost, causes: []error{err}})
	}
	var noKey K
	l := m.laneOf(noKey)
	m.alarms = append(m.alarms, m.postTrouble(l, m.era, err, lost))
	m.step(l)
}
