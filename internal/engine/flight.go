package engine

import (
	"slices"
	"time"

	"github.com/sheaf/sheaf/internal/container"
)

// A Flight is a batch under way. Between Next and Finish, the caller may read
// its exported fields without excluding other calls, apart from Interrupter.
type Flight[K comparable, T any] struct {
	Key      K
	Items    []T  // those of this attempt
	Attempt  int  // within the round, from 1
	Retry    bool // the handler has seen these items before
	Since    Time // when the batch's first item was accepted
	Deadline Time // of this attempt, or Never
	Pressing bool // with a Store: something is waiting for this attempt to end

	// Interrupter is set by the caller after Next. It becomes nil when it is handed
	// back through Ready.
	Interrupter Interrupter

	lane   *Lane[K, T] // nil once it has landed
	batch  part[T]     // as it was cut
	bytes  int
	phase  phase
	charge Limit // see park
	attemptClock

	*history[T] // nil until an attempt fails

	inLane, inQueue container.Link[Flight[K, T]]
	inTimers        container.Entry[Flight[K, T]]
}

// Waited returns how long before this attempt the batch's first item was accepted.
func (f *Flight[K, T]) Waited() time.Duration { return time.Duration(f.started - f.Since) }

type phase uint8

const (
	assigned phase = iota // in the run queue
	running
	parked // pausing, halted or waiting for a slot
)

const maxSpareFlights = 64

// fill makes the front of its lane's backlog the batch of f.
func (m *Machine[K, T]) fill(f *Flight[K, T], trigger *int64) {
	l := f.lane
	*trigger++
	f.Since = l.front().since
	f.bytes = m.takeOff(l, m.cfg.Batch, &f.batch)
	f.Items = slices.Clip(f.batch.items)
	l.flights.Push(f, &f.inLane)
}

// takeOff cuts a batch that is under way from now on.
func (m *Machine[K, T]) takeOff(l *Lane[K, T], limit Limit, p *part[T]) (bytes int) {
	bytes = m.cut(l, limit, p)
	m.stats.Sending += int64(len(p.items))
	if m.cfg.Callers != nil {
		m.cfg.Callers.Started(p.items)
	}
	return bytes
}

// Next returns a flight whose attempt the caller must now make, or nil.
func (m *Machine[K, T]) Next(now Time) *Flight[K, T] {
	f := m.runQueue.Front()
	if f != nil {
		m.begin(now)
		m.runQueue.Remove(&f.inQueue)
		m.beginAttempt(f)
		m.watchAttempt(f)
		f.Pressing = m.cfg.Store != nil && (f.lane.items > 0 || m.othersWait(f.lane))
		m.stirred = true
	}
	return f
}

// Continue is a short cut for Finish and Next after a delivery. If the lane's
// next batch is full and nothing else waits, one batch just takes the other's
// place in f. Otherwise it returns false, and the caller goes on with Finish.
func (m *Machine[K, T]) Continue(f *Flight[K, T], now Time) bool {
	l := f.lane
	if l == nil || l.closed.Len() == 0 || f.history != nil || l.health == failing || l.seeksWitness() ||
		l.record != (record{}) || now-f.started >= Time(slowAfter) || m.othersWait(l) {
		return false
	}
	m.begin(now)

	// The gates are asked as they would be with f gone.
	if !m.hasFreeSlotWithout(1) || !m.mayCutWithout(l, 1) {
		return false
	}
	// With only a closed chunk to go from a lane that has no other slot, the lane
	// stands where it did, and so does the fast path's allowance.
	trigger := m.trigger(l)
	if trigger == nil || !l.frontChunkIsBatch(m.cfg.Batch) || l.flights.Len() < m.laneSlots {
		return false
	}
	m.deliver(l, &f.batch)
	m.unload(f)
	m.fill(f, trigger)
	m.beginAttempt(f) // Its timer is left as it is: one that is early does no harm.
	return true
}

// othersWait reports whether the end of a batch of l could concern anything but its next one.
func (m *Machine[K, T]) othersWait(l *Lane[K, T]) bool {
	waiting := l.retries.Len() + l.blocked.Len() + l.flushes.Len() + l.deliveries.Len() + m.flushes.Len()
	for i := range m.classes {
		waiting += m.classes[i].ready.Len()
	}
	return waiting+m.starved[healthy].Len()+m.starved[failing].Len() > 0 || m.closing != nil || l.inByAge.Queued()
}

// Finish ends an attempt; a nil failure means that all was delivered. If it
// returns a notice, the slot stays in use until Noticed.
func (m *Machine[K, T]) Finish(f *Flight[K, T], failure *Failure, now Time) (n *Notice[K, T]) {
	m.begin(now)
	l := f.lane
	if l == nil { // Abort has written it off.
		return nil
	}
	switch {
	case failure == nil:
		m.endAttempt(f, true)
		m.deliver(l, f.attempted())
		m.proceed(f)
	case failure.Unsent:
		n = m.failToLoad(f, failure)
	default:
		m.endAttempt(f, failure.deliversAny())
		n = m.fail(f, failure)
	}
	if n != nil {
		n.hasSlot = true
		if m.makesRoom() { // A callback has no timer to say when it has become slow.
			m.stall(l)
		}
	} else {
		m.freeSlot(l)
	}
	m.step(l)
	return n
}

// attempted returns the items of f's attempt.
func (f *Flight[K, T]) attempted() *part[T] {
	if f.history == nil {
		return &f.batch
	}
	return &f.current.part
}

// deliver settles items under way that the handler has confirmed.
func (m *Machine[K, T]) deliver(l *Lane[K, T], p *part[T]) {
	m.stats.Sending -= int64(len(p.items))
	m.settle(l, &m.stats.Delivered, p, nil, nil)
}

// giveUp settles items under way that will have no other attempt.
func (m *Machine[K, T]) giveUp(l *Lane[K, T], p *part[T], err error, lost *casualties[T]) {
	m.stats.Sending -= int64(len(p.items))
	lost.all.extend(*p)
	if m.cfg.Unattended {
		lost.unheard.extend(m.unawaited(p))
		m.settle(l, &m.stats.Failed, p, err, nil)
		return
	}
	m.settle(l, &m.stats.Failed, p, err, &lost.unheard)
}

// land ends a flight whose slice no handler is using.
func (m *Machine[K, T]) land(f *Flight[K, T]) {
	m.unload(f)
	*f = Flight[K, T]{}
	m.spareFlights.Put(f, maxSpareFlights)
}

func (m *Machine[K, T]) unload(f *Flight[K, T]) {
	f.lane.flights.Remove(&f.inLane)
	if m.cfg.Reuse {
		m.storage.recycle(f.batch.items)
	}
}

// park takes f's slot away. As many parked flights as there are slots come free.
// Any more count against the shared limit, or each new key with a failing
// destination would add a batch to memory. With a Store, they all count anyway.
func (m *Machine[K, T]) park(f *Flight[K, T]) {
	f.phase = parked
	if m.uncharged < m.cfg.Slots || !m.cfg.Keyed || m.cfg.Store != nil {
		m.uncharged++
		return
	}
	f.charge = Limit{len(f.batch.items) + f.probed.items, f.bytes + min(f.probed.bytes(), Unlimited-f.bytes)}
	m.load.add(f.charge.Items, f.charge.Bytes)
	m.chargedLoad.add(f.charge.Items, f.charge.Bytes)
}

func (m *Machine[K, T]) unpark(f *Flight[K, T]) {
	l := f.lane
	m.flightTimers.Remove(&f.inTimers)
	l.retries.Remove(&f.inQueue)
	if l.prober == f {
		l.prober = nil
	}
	if f.charge.Items == 0 {
		m.uncharged--
	}
	m.load.remove(f.charge.Items, f.charge.Bytes)
	m.chargedLoad.remove(f.charge.Items, f.charge.Bytes)
	f.charge = Limit{}
}

// pauseUntil schedules the next attempt of a parked flight.
func (m *Machine[K, T]) pauseUntil(f *Flight[K, T], end Time) {
	f.pauseEnd = end
	m.flightTimers.Set(f, &f.inTimers, end, end > m.now)
	if end <= m.now {
		f.lane.retries.Push(f, &f.inQueue)
	}
}
