package engine

// Stats mirrors sheaf.Stats, which documents it.
type Stats struct {
	Accepted, Delivered, Failed, Dropped, Canceled, Queued, Sending int64
	Refused, Retries                                                int64
	BySize, ByBytes, ByFlush, ByTime, ByBacklog                     int64
}

// Stats returns the accounts.
func (m *Machine[K, T]) Stats() Stats {
	m.countAppended()
	stats := m.stats
	stats.Accepted = m.accepted
	stats.Queued = int64(m.load.items - m.chargedLoad.items + m.left)
	return stats
}

// Failures counts two parts of Stats.Failed. The rest ran out of attempts.
type Failures struct{ Permanent, Abandoned int64 }

// Failures returns those counts.
func (m *Machine[K, T]) Failures() Failures { return m.failures }

// Oldest returns when the oldest item that is waiting or under way was
// accepted, or Never. It looks at every lane.
func (m *Machine[K, T]) Oldest() Time {
	oldest := Never
	for l := range m.lanes.active.All() {
		if f := l.flights.Front(); f != nil {
			oldest = min(oldest, f.Since)
		} else if l.items > 0 {
			oldest = min(oldest, l.front().since)
		}
	}
	return oldest
}

// settle closes the account of p under the given counter, and tells those who
// wait for its items. Unless unheard is nil, it gets the items that no Delivery
// was waiting for.
func (m *Machine[K, T]) settle(l *Lane[K, T], counter *int64, p *part[T], err error, unheard *part[T]) {
	*counter += int64(len(p.items))
	if m.cfg.Store != nil {
		m.release(l, p.items)
		if err == nil || !m.cfg.DropHook { // Otherwise the callback has yet to read them.
			m.cfg.Store.Remove(l.key, p.items)
		}
	}
	if m.cfg.Callers != nil {
		l.returning += m.cfg.Callers.Settled(p.items, err, p.inDoubt)
	}
	if l.deliveries.Len() > 0 || unheard != nil {
		// Cancel hands the items to its own caller.
		m.tellDeliveries(l, p, err, !m.cfg.DropHook && counter != &m.stats.Canceled, unheard)
	}
}
