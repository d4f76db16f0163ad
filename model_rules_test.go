package sheaf_test

import (
	"cmp"
	"errors"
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
func (m *model) trigger(front *record, own, shared load) string {
	switch {
	case own.reaches(m.batchLimit()):
		return "a batch is full"
	case own.reaches(m.laneLimit), shared.reaches(m.backlogLimit()):
		return "the backlog is full"
	case slices.ContainsFunc(m.lanes[front.key].boundaries, func(boundary int) bool { return front.id < boundary }):
		return "a flush covers it"
	case m.cfg.MaxWait == 0, front.fate == waiting && time.Since(front.accepted) >= m.cfg.MaxWait:
		return "it is due"
	case front.id < m.lanes[front.key].hurried:
		return "a caller has made it due"
	}
	return ""
}

// mayBeCharged tells whether a batch can count against the shared limit, as
// happens only when more keys are pausing than there are slots.
func (m *model) mayBeCharged(b *modelBatch) bool {
	return b != nil && b.troubled && len(m.lanes) > m.cfg.MaxInFlight &&
		slices.ContainsFunc(b.members, func(r *record) bool { return r.held() || r.justChanged() })
}

// recentBacklog is the most that can have been waiting in this instant: in the
// lane of front from that item on, and together with the other lanes.
func (m *model) recentBacklog(front parcel) (own, shared load) {
	for _, r := range m.records {
		queued := r.fate == offered || r.fate == waiting || r.justChanged()
		if queued && r.key == front.key && r.id >= front.id {
			own, shared = own.with(r.parcel), shared.with(r.parcel)
		} else if queued && r.key != front.key || m.mayBeCharged(r.batch) {
			shared = shared.with(r.parcel)
		}
	}
	return own, shared
}

// mayBeFailing tells whether a key can count as failing, for the half of the backlog that such keys may hold.
func (m *model) mayBeFailing(l *lane) bool {
	recentFailure := slices.ContainsFunc(l.records, func(r *record) bool { return r.cause != nil && (r.held() || r.justChanged()) })
	return m.keyed && (l.lastFailed || l.hung || l.halted || recentFailure)
}

func half(limit int) int { return limit - limit/2 }

// failingHalfAdmits tells whether l certainly has room for a group, as far as that half goes.
func (m *model) failingHalfAdmits(l *lane, group []parcel) bool {
	var held load
	for _, r := range m.records {
		if m.mayBeFailing(m.lanes[r.key]) && (r.held() || r.justChanged() || r.fate == offered) {
			held = held.with(r.parcel)
		}
	}
	return !m.mayBeFailing(l) || held.with(group...).within(load{half(m.cfg.MaxQueued), half(m.cfg.MaxQueuedBytes)})
}

// failingKeysRunning counts the attempts of keys whose last one failed.
func (m *model) failingKeysRunning() (n int) {
	for _, l := range m.lanes {
		if m.keyed && l.lastFailed {
			n += l.running
		}
	}
	return n
}

func (m *model) checkSlotsOfFailingKeys() {
	m.require(m.failingKeysRunning() <= half(m.cfg.MaxInFlight), "failing keys have %d slots", m.failingKeysRunning())
}

// mayStart tells whether l would be given a slot now.
func (m *model) mayStart(l *lane) bool {
	return m.running < m.cfg.MaxInFlight && !l.paused() && !l.inquiring() &&
		(!m.keyed || !l.lastFailed || m.failingKeysRunning() < half(m.cfg.MaxInFlight))
}

func (m *model) checkNewBatch(batch []parcel, probe bool) {
	first, last, l := batch[0].id, batch[len(batch)-1].id, m.lanes[batch[0].key]
	m.require(load{}.with(batch...).within(m.batchLimit()), "batch %v is over a limit", batch)
	m.require(slices.IsSortedFunc(batch, byKeyAndID), "batch %v is out of order", batch)
	for _, boundary := range l.boundaries {
		m.require(last < boundary || first >= boundary, "batch %v crosses the flush boundary before item %d", batch, boundary)
	}
	for _, r := range l.records {
		overtaken := r.id < last && r.held() && !slices.Contains(batch, r.parcel) && (r.id > first || m.laneSlots == 1) && (!probe || !r.loose)
		// A waiting item may have been shed by an add whose OnDrop has yet to run.
		m.require(!overtaken || r.fate == waiting && m.cfg.Overflow != sheaf.Block, "batch %v overtakes item %d", batch, r.id)
	}
	own, shared := m.recentBacklog(batch[0])
	excused := probe || l.withdrawn || first < l.mayBeHurried || !m.failingHalfAdmits(l, []parcel{{size: 1}})
	m.require(excused || m.trigger(m.records[first], own, shared) != "", "batch %v started for no reason", batch)
}

func (m *model) checkShedding(items []parcel) {
	own, shared := m.recentBacklog(parcel{key: items[0].key})
	m.require(!own.within(m.laneLimit) || !shared.within(m.backlogLimit()) || !m.failingHalfAdmits(m.lanes[items[0].key], nil),
		"%v was shed though there is room", items)
}

// checkBlame holds a Flush or Close that failed in its own time to the keys that had trouble.
func (m *model) checkBlame(f *modelFlush, err error) {
	if f.ctx.Err() != nil || m.closed() && m.closer.ctx.Err() != nil {
		return
	}
	m.require(slices.ContainsFunc(f.lanes, func(l *lane) bool { return l.troubled }), "no attempt went wrong, yet: %v", err)
	var named *sheaf.KeyError[int]
	if errors.As(err, &named) {
		l := m.lanes[named.Key]
		m.require(l.troubled && slices.Contains(f.lanes, l), "the wrong key is blamed: %v", err)
	}
	for _, r := range f.covered {
		m.require(m.lanes[r.key].troubled || !r.held() && r.fate != failed, "item %d of a healthy key was left %s", r.id, r.fate)
	}
}

// A survey is the state of a lane at rest.
type survey struct {
	*lane
	front, blocked *record
	backlog        load
	batches        []*modelBatch // under way
}

func (m *model) survey(l *lane) survey {
	s := survey{lane: l}
	for _, r := range l.records {
		switch r.fate {
		case offered:
			s.blocked = cmp.Or(s.blocked, r)
		case waiting:
			s.front, s.backlog = cmp.Or(s.front, r), s.backlog.with(r.parcel)
			m.require(s.blocked == nil, "item %d got in ahead of a blocked add", r.id)
		case underWay, delivered:
			m.require(s.front == nil && s.blocked == nil, "item %d was sent ahead of an earlier one", r.id)
			if r.fate == underWay && !r.loose && !slices.Contains(s.batches, r.batch) {
				s.batches = append(s.batches, r.batch)
			}
		}
	}
	return s
}

// admits tells whether a backlog has room for a group. An empty one takes any.
func (l load) admits(group []parcel, limit load) bool {
	return l.items == 0 || l.with(group...).within(limit)
}

// starvation says whether an add waits for shared room alone, so that later ones wait behind it.
type starvation struct {
	any, failing bool // one may, for want of any room or of that of the failing keys
	surely       bool // one of a healthy key does
}

// checkAtRest runs when every goroutine is blocked, so whatever could happen should have.
func (m *model) checkAtRest(stats sheaf.Stats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var (
		count           = map[fate]int64{}
		oldest          *record
		shared, charged load // charged adds the batches that may count too
	)
	for _, r := range m.records {
		count[r.fate]++
		if r.fate == waiting {
			oldest, shared = cmp.Or(oldest, r), shared.with(r.parcel)
		}
		if r.fate == waiting || m.mayBeCharged(r.batch) {
			charged = charged.with(r.parcel)
		}
		m.checkPromise(r)
	}
	m.checkCallers()
	m.checkBound(oldest, shared, m.sharedBound())

	surveys := make([]survey, len(m.lanes))
	var starved starvation
	for key, l := range m.lanes {
		s := m.survey(l)
		surveys[key] = s
		if s.blocked == nil || !s.backlog.admits(s.blocked.group, m.laneLimit) {
			continue
		}
		if m.mayBeFailing(l) {
			starved.failing = starved.failing || !m.failingHalfAdmits(l, s.blocked.group)
		}
		starved.any = starved.any || !charged.admits(s.blocked.group, m.backlogLimit())
		starved.surely = starved.surely || !m.mayBeFailing(l)
	}
	for _, s := range surveys {
		m.checkLane(s, shared, starved)
	}
	for f := range m.flushes {
		moving := slices.ContainsFunc(cmp.Or(f.behind, f).covered, func(r *record) bool { return r.held() && m.worthWaitingFor(surveys[r.key]) })
		m.require(moving, "a Flush or Close waits though nothing that it covers can move")
	}

	want := stats
	want.Accepted, want.Refused = int64(len(m.records))-count[offered]-count[refused], count[refused]
	want.Queued, want.Sending, want.Delivered = count[waiting], count[underWay], count[delivered]
	want.Failed, want.Dropped, want.Canceled = count[failed], count[shed], count[cancelled]
	m.require(stats == want, "Stats = %+v, want %+v", stats, want)
}

// sharedBound allows for keys that filled the backlog and failed afterwards, and for one
// group that could not wait for them.
func (m *model) sharedBound() load {
	bound := m.backlogLimit()
	if m.keyed && slices.ContainsFunc(m.lanes, func(l *lane) bool { return l.troubled || l.hung }) {
		bound.items += bound.items/2 + m.laneLimit.items
		bound.bytes += min(bound.bytes/2, sheaf.Unlimited-bound.bytes)
		bound.bytes += min(m.cfg.MaxQueuedBytes, sheaf.Unlimited-bound.bytes)
	}
	return bound
}

func (m *model) checkBound(front *record, backlog, limit load) {
	if !backlog.within(limit) {
		oneGroup := backlog.items <= len(front.group)
		m.require(oneGroup && m.cfg.Overflow == sheaf.Block, "the backlog of %+v is over the limit of %+v", backlog, limit)
	}
}

func (m *model) checkLane(s survey, shared load, starved starvation) {
	m.require(len(s.batches) <= m.laneSlots, "%d batches are under way", len(s.batches))
	m.checkBound(s.front, s.backlog, m.laneLimit)
	if m.mayStart(s.lane) {
		if s.front != nil && len(s.batches) < m.laneSlots && !s.halted {
			if m.sharedBound() != m.backlogLimit() {
				shared = load{} // The limit may have risen.
			}
			reason := m.trigger(s.front, s.backlog, shared)
			m.require(reason == "", "item %d waits beside a free slot, though %s", s.front.id, reason)
			m.require(s.blocked == nil && !starved.surely, "an add is blocked beside a free slot")
		}
		for _, b := range s.batches {
			m.require(!b.freshHalf, "the half %v waits beside a free slot", b.next)
		}
	}
	if s.blocked != nil {
		group := s.blocked.group
		m.require(starved.any || starved.failing && m.mayBeFailing(s.lane) || !s.backlog.admits(group, m.laneLimit), "the add of %v is blocked though there is room", group)
		m.require(m.cfg.Overflow == sheaf.Block && !s.halted && !m.closed(), "the add of %v must not block", group)
	}
}

// A halt ends a Flush at once. Close, which would lose them, lets the other slots' rounds finish.
func (m *model) worthWaitingFor(s survey) bool {
	return !s.halted || m.closed() && slices.ContainsFunc(s.batches, func(b *modelBatch) bool { return !b.betweenRounds })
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
