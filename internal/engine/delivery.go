package engine

import (
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/container"
)

// A Delivery waits for the items of one add, and for no others. It has an
// outcome once its caller has passed it to EndDelivery.
type Delivery[K comparable, T any] struct {
	Signal
	Outcome[K, T]

	lane       *Lane[K, T]
	first, end uint64 // the numbers of its items
	open       int    // how many are not settled
	lost       loss
	handback   part[T]
	lastNotice uint64 // that it waits for; see reviewDeliveries
	decided    bool
	link       container.Link[Delivery[K, T]]
}

func (d *Delivery[K, T]) follow(l *Lane[K, T], first uint64, n int) {
	d.lane, d.first, d.end, d.open = l, first, first+uint64(n), n
	l.deliveries.Push(d, &d.link)
}

// tellDeliveries enters how p ended with the deliveries that wait for its items.
// Those that none waits for are added to unheard, unless that is nil.
func (m *Machine[K, T]) tellDeliveries(l *Lane[K, T], settled *part[T], err error, handOver bool, unheard *part[T]) {
	p := *settled
	tell := func(d *Delivery[K, T]) {
		from, to := p.index(d.first), p.index(d.end)
		if from == to {
			return
		}
		own := p.slice(from, to)
		d.open -= to - from
		if err != nil {
			d.lost.merge(own.loss(err))
			if handOver {
				d.handback.extend(own)
			}
		}
		if unheard != nil {
			unheard.extend(p.slice(0, from))
		}
		p = p.slice(to, len(p.items))
		switch {
		case d.open > 0:
		case d.lost.count == 0:
			m.wakeDelivery(d, nil)
		default:
			l.deliveries.Remove(&d.link)
			l.spoiled.Push(d, &d.link)
			d.lastNotice = m.lastNotice + 1 // The notice of this loss is posted next, if it has not been.
		}
	}
	// They are in the order of their items, which end near the front, unless DropNewest sheds them.
	if last := l.deliveries.Back(); last != nil && p.first >= last.first {
		tell(last)
	} else {
		for d := range l.deliveries.All() {
			if len(p.items) == 0 || d.first > p.number(len(p.items)-1) {
				break
			}
			tell(d)
		}
	}
	if unheard != nil {
		unheard.extend(p)
	}
}

// reviewDeliveries ends those that have nothing left to wait for.
//
// A spoiled one has lost an item, and waits until the callbacks have had that.
func (m *Machine[K, T]) reviewDeliveries(l *Lane[K, T]) {
	for d := range l.spoiled.All() {
		if n := l.notices.Front(); n != nil && n.number <= d.lastNotice {
			break
		}
		m.wakeDelivery(d, nil)
	}
	if l.halted != nil && m.closing == nil {
		for d := range l.deliveries.All() {
			m.wakeDelivery(d, cause.Chain(cause.ErrHalted, l.halted))
		}
	}
}

func (m *Machine[K, T]) wakeDelivery(d *Delivery[K, T], reason error) {
	m.decideDelivery(d, reason)
	if m.AwaitsCallers() {
		d.lane.returning++
	}
	m.Wake(&d.Signal)
}

// EndDelivery is called when d's caller stops waiting: because d was woken, or
// else for the given reason. Any of its items that are left go on without it.
func (m *Machine[K, T]) EndDelivery(d *Delivery[K, T], reason error, clock func() Time) {
	switch {
	case !d.decided:
		m.decideDelivery(d, reason)
	case m.AwaitsCallers():
		m.returned(d.lane, clock)
	}
}

// decideDelivery gives d its outcome. The reason says why it does not wait for the rest.
func (m *Machine[K, T]) decideDelivery(d *Delivery[K, T], reason error) {
	l := d.lane
	if d.open > 0 || d.lost.count == 0 {
		l.deliveries.Remove(&d.link)
	} else {
		l.spoiled.Remove(&d.link)
	}
	d.decided = true
	d.Tally = Tally{d.lost.count, d.lost.inDoubt, cause.Join(d.lost.causes...)}
	if d.handback.sort(); len(d.handback.items) > 0 {
		d.Handbacks = []Handback[K, T]{{l.key, d.handback.items, min(d.InDoubt, len(d.handback.items))}}
	}
	if d.open > 0 { // The buffer keeps these, so they may yet land.
		d.Count += d.open
		d.InDoubt = d.Count
		d.Err = cause.Chain(cause.ErrInDoubt, reason, d.Err)
	}
	d.Err = m.blame(l, d.Err)
}
