package sheaf_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/sheaf/sheaf"
)

// A load is a number of items and their size.
type load struct{ items, bytes int }

func (l load) with(parcels ...parcel) load {
	for _, p := range parcels {
		l.items++
		l.bytes += p.size
	}
	return l
}

func (l load) within(limit load) bool  { return l.items <= limit.items && l.bytes <= limit.bytes }
func (l load) reaches(limit load) bool { return l.items >= limit.items || l.bytes >= limit.bytes }

func (m *model) batchLimit() load   { return load{m.cfg.MaxSize, m.cfg.MaxBytes} }
func (m *model) backlogLimit() load { return load{m.cfg.MaxQueued, m.cfg.MaxQueuedBytes} }

// trigger names a reason for a batch to start with the given item, or is empty if there is none.
func (m *model) trigger(front *record, backlog load) string {
	switch {
	case backlog.reaches(m.batchLimit()):
		return "a batch is full"
	case backlog.reaches(m.backlogLimit()):
		return "the backlog is full"
	case slices.ContainsFunc(m.boundaries, func(boundary int) bool { return front.id < boundary }):
		return "a flush covers it"
	case m.cfg.MaxWait == 0, front.fate == waiting && time.Since(front.accepted) >= m.cfg.MaxWait:
		return "it is due"
	}
	return ""
}

func (m *model) checkNewBatch(batch []parcel) {
	first, last := batch[0].id, batch[len(batch)-1].id
	m.require(load{}.with(batch...).within(m.batchLimit()), "batch %v is over a limit", batch)
	m.require(slices.IsSortedFunc(batch, byID), "batch %v is out of order", batch)
	for _, boundary := range m.boundaries {
		m.require(last < boundary || first >= boundary, "batch %v crosses the flush boundary before item %d", batch, boundary)
	}
	for _, r := range m.records[:last] {
		overtaken := r.held() && !slices.Contains(batch, r.parcel) && (r.id > first || m.cfg.MaxInFlight == 1)
		// A waiting item may have been shed by an add whose OnDrop has yet to run.
		m.require(!overtaken || r.fate == waiting && m.cfg.Overflow != sheaf.Block, "batch %v overtakes item %d", batch, r.id)
	}

	// Whatever changed in this instant may have been in the backlog when the batch was cut.
	var backlog load
	for _, r := range m.records[first:] {
		if r.fate == offered || r.fate == waiting || r.since.Equal(time.Now()) {
			backlog = backlog.with(r.parcel)
		}
	}
	m.require(m.trigger(m.records[first], backlog) != "", "batch %v started for no reason", batch)
}

// checkAtRest runs when every goroutine is blocked, so whatever could happen should have.
func (m *model) checkAtRest(stats sheaf.Stats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var (
		count          = map[fate]int64{}
		front, blocked *record
		backlog        load
		busySlots      int
		roundRunning   bool
	)
	for _, r := range m.records {
		count[r.fate]++
		switch r.fate {
		case offered:
			blocked = cmp.Or(blocked, r)
		case waiting:
			front, backlog = cmp.Or(front, r), backlog.with(r.parcel)
			m.require(blocked == nil, "item %d got in ahead of a blocked add", r.id)
		case underWay, delivered:
			m.require(front == nil && blocked == nil, "item %d was sent ahead of an earlier one", r.id)
			if b := m.batches[r.id]; b != nil && r.fate == underWay {
				busySlots++
				roundRunning = roundRunning || !b.betweenRounds
			}
		}
	}

	m.require(busySlots <= m.cfg.MaxInFlight, "%d batches are under way", busySlots)
	if front != nil && busySlots < m.cfg.MaxInFlight && !m.halted {
		reason := m.trigger(front, backlog)
		m.require(reason == "", "item %d waits beside a free slot, though %s", front.id, reason)
		m.require(blocked == nil, "an add is blocked beside a free slot")
	}
	if front != nil && !backlog.within(m.backlogLimit()) {
		oneGroup := backlog.items <= len(front.group)
		m.require(oneGroup && m.cfg.Overflow == sheaf.Block, "the backlog of %+v is over a limit", backlog)
	}
	if blocked != nil {
		noRoom := front != nil && !backlog.with(blocked.group...).within(m.backlogLimit())
		m.require(noRoom, "the add of %v is blocked though there is room", blocked.group)
		m.require(m.cfg.Overflow == sheaf.Block && !m.halted && !m.closed, "the add of %v must not block", blocked.group)
	}
	for f := range m.flushes {
		unsettled := slices.ContainsFunc(f.covered, (*record).held)
		// A halt ends a Flush at once. Close, which would lose them, lets the other slots' rounds finish.
		m.require(unsettled && (!m.halted || m.closed && roundRunning), "a Flush or Close waits though nothing that it covers can move")
	}

	want := stats
	want.Accepted, want.Refused = int64(len(m.records))-count[offered]-count[refused], count[refused]
	want.Queued, want.Sending, want.Delivered = count[waiting], count[underWay], count[delivered]
	want.Failed, want.Dropped, want.Canceled = count[failed], count[shed], count[cancelled]
	m.require(stats == want, "Stats = %+v, want %+v", stats, want)
}

// checkOwners runs after Close. A failed item may lack an owner only if nobody was there to take it.
func (m *model) checkOwners() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.records {
		m.require(!r.held() && r.fate != offered, "item %d is still %s after Close", r.id, r.fate)
		if r.fate == failed && (m.hasOnDrop || r.awaited) {
			m.require(r.owners == 1, "failed item %d has %d owners", r.id, r.owners)
		}
	}
}
