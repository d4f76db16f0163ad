package engine

import "time"

// Keys share two things, the backlog and the slots. The rules here keep those
// that fail or hang from taking all of either.

// slowAfter is how long an attempt runs before it counts as slow.
const slowAfter = time.Second

// A record is what a lane's last attempt showed.
type record struct {
	failed  bool          // it delivered nothing
	slow    bool          // it took slowAfter or longer
	timeout time.Duration // the default timeout, where that has grown
}

// A standing is where review has placed a lane among the others.
type standing struct {
	health  health
	share   load // what it adds to the machine's failingLoad
	class   class
	stalled bool // its running attempt has become slow
	retired bool
}

// health says whose room a lane uses.
type health uint8

const (
	healthy health = iota
	failing
)

// reviewHealth keeps the account of what the failing lanes hold.
//
// A lane that holds nothing is healthy whatever its record: it could never clear
// its name if its next add were kept out. One that has stalled counts as failing
// already, since an attempt that hangs may never get to fail.
func (m *Machine[K, T]) reviewHealth(l *Lane[K, T]) {
	now, share := healthy, load{}
	f := l.flights.Front()
	holdsItems := f != nil || l.items > 0
	slowAsUsual := l.record.slow && !l.record.failed
	unwell := l.record.failed || l.halted != nil || l.stalled && !slowAsUsual
	if m.cfg.Keyed && holdsItems && unwell {
		now, share = failing, *l.usage()
		if f != nil {
			share.add(f.charge.Items, f.charge.Bytes)
		}
	}
	if now != l.health {
		m.starved[l.health].Remove(&l.inStarved)
		m.byAge[l.health].Remove(&l.inByAge)
		m.failingLanes += int(now) - int(l.health)
		l.health = now
	}
	if share != l.share {
		m.failingLoad.replace(l.share, share)
		l.share = share
	}
}

// failingLimit is how much the failing lanes may add up to: half of the backlog.
func (m *Machine[K, T]) failingLimit() Limit {
	half := func(limit int) int {
		if limit == Unlimited {
			return Unlimited
		}
		return limit - limit/2
	}
	return Limit{half(m.cfg.Backlog.Items), half(m.cfg.Backlog.Bytes)}
}

// sharedLimit is the limit on the load of all lanes.
//
// Lanes can fill the backlog first and fail afterwards. What they then hold past
// their half comes on top of the limit, by up to another half, so that the
// healthy lanes still have theirs. One item of each lane always counts, which
// keeps the number of lanes within the limit.
func (m *Machine[K, T]) sharedLimit() Limit {
	limit := m.cfg.Backlog
	if m.failingLanes == 0 {
		return limit
	}
	raise := func(limit, held int) int {
		half := limit / 2
		return limit + min(max(held-(limit-half), 0), half, Unlimited-limit)
	}
	return Limit{raise(limit.Items, m.failingLoad.items-m.failingLanes), raise(limit.Bytes, m.failingLoad.bytes())}
}

// A class is a set of lanes with a limit of its own on slots.
type class uint8

const (
	prompt class = iota // new, or doing well; the only lane is always of this class
	failsFast
	deliversSlowly
	failsSlowly
	classCount
)

// makesRoom reports whether a slow attempt lets another start beside it.
func (m *Machine[K, T]) makesRoom() bool { return m.cfg.MaxSlots > m.cfg.Slots }

func (m *Machine[K, T]) reviewClass(l *Lane[K, T]) {
	if l.running > 0 { // Its slot must go back to the class that it came from.
		return
	}
	now := prompt
	switch {
	case l.record.failed && l.record.slow && m.makesRoom():
		now = failsSlowly
	case l.record.failed:
		now = failsFast
	case l.record.slow && m.makesRoom():
		now = deliversSlowly
	}
	if now != l.class {
		m.classes[l.class].ready.Remove(&l.inReady)
		m.classes[l.class].lingering.Remove(&l.inLingering)
		l.class = now
	}
}

// classHasSlot reports whether the lanes of a class may take another slot.
//
// The room that slow attempts make is not for keys known to be slow, or a
// destination that is slow for all would get MaxSlots calls at once. The classes
// are kept apart so that no key waits behind those that are worse off.
func (m *Machine[K, T]) classHasSlot(c class) bool {
	q, half := &m.classes[c], m.cfg.Slots-m.cfg.Slots/2
	switch {
	case c == prompt:
		return true
	case c != failsFast:
		return q.running < m.cfg.Slots
	case m.makesRoom():
		return q.running-q.stalled < half
	}
	return q.running < half
}
