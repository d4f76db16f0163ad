package engine

import (
	"slices"
	"sort"
)

// maxCauses bounds the errors that a loss keeps.
const maxCauses = 4

// A loss sums up undelivered items.
type loss struct {
	count    int
	inDoubt  int     // those that may have landed are among so many from the front
	first    uint64  // the lowest item number
	doubtEnd uint64  // above the numbers of those that may have landed
	causes   []error // the first few and the latest
}

func (l *loss) merge(other loss) {
	if l.count == 0 || other.count > 0 && other.first < l.first {
		l.first = other.first
	}
	switch {
	case other.inDoubt > 0:
		l.inDoubt = l.count + other.inDoubt
	case other.first < l.doubtEnd:
		l.inDoubt += other.count
	}
	l.count += other.count
	l.doubtEnd = max(l.doubtEnd, other.doubtEnd)
	for _, err := range other.causes {
		l.addCause(err)
	}
}

func (l *loss) addCause(err error) {
	if err != nil {
		l.causes = append(slices.Clip(l.causes[:min(len(l.causes), maxCauses-1)]), err)
	}
}

// loss describes p, which is not empty. The cause may be nil.
func (p part[T]) loss(cause error) loss {
	l := loss{count: len(p.items), first: p.first}
	if p.inDoubt {
		l.inDoubt, l.doubtEnd = l.count, p.number(l.count-1)+1
	}
	l.addCause(cause)
	return l
}

// A ledger is a lane's running total of items given up. A flush reports all that
// no other had reported when it was called. That is a difference of two totals,
// so a loss costs the same however many flushes are waiting.
type ledger[T any] struct {
	total     loss
	causes    []entry[error] // the latest few
	reported  []entry[era]   // each says that flushes of that era or later start from there
	unclaimed []unclaimed[T] // by era
	awaitedBy era            // the latest flush that was waiting for any of the items
}

// An entry is something that held when a ledger's total had the given count.
type entry[V any] struct {
	value V
	count int
}

// unclaimed are items for the first flush of the given era or a later one to take.
type unclaimed[T any] struct {
	part[T]
	from  era
	spare Limit // what they use of the machine's room for those that no flush awaited
}

// losses is the machine's state for reporting them.
type losses[T any] struct {
	ledgers   int       // how many lanes have one
	forgotten ledger[T] // of idle lanes that were too many to keep
	spare     load      // see keepForNextFlush
	reports   int64     // counts the changes to what has been reported
}

// maxIdleLedgers bounds the idle lanes that are kept only to tell a flush of
// their loss. Past it, the loss is remembered without its key.
const maxIdleLedgers = 1024

func (g *ledger[T]) record(lost loss) {
	causes := lost.causes
	lost.causes = nil
	g.total.merge(lost)
	for _, err := range causes {
		g.causes = append(g.causes[max(len(g.causes)-maxCauses+1, 0):], entry[error]{err, g.total.count})
	}
}

// start returns how much had been reported when a flush of the given era was called.
func (g *ledger[T]) start(flush era) int {
	n := sort.Search(len(g.reported), func(i int) bool { return g.reported[i].value > flush })
	if n == 0 {
		return 0
	}
	return g.reported[n-1].count
}

// since returns what a flush of the given era has to report.
func (g *ledger[T]) since(flush era) loss {
	start := g.start(flush)
	if start == g.total.count {
		return loss{}
	}
	sum := g.total
	sum.count, sum.inDoubt = sum.count-start, max(sum.inDoubt-start, 0)
	if sum.inDoubt == 0 {
		sum.doubtEnd = 0
	}
	return sum
}

// causesSince returns the causes that are still known of that.
func (g *ledger[T]) causesSince(flush era) (causes []error) {
	start := g.start(flush)
	for _, cause := range g.causes {
		if cause.count > start {
			causes = append(causes, cause.value)
		}
	}
	return causes
}

// markReported keeps the losses so far from the flushes that are yet to be called.
func (m *Machine[K, T]) markReported(g *ledger[T]) {
	if g.start(m.era) == g.total.count {
		return
	}
	m.reports++
	if n := len(g.reported); n > 0 && g.reported[n-1].value == m.era {
		g.reported = g.reported[:n-1]
	}
	g.reported = append(g.reported, entry[era]{m.era, g.total.count})
}

// prune forgets what only flushes before the given era would need, and reports
// whether nothing is left.
func (g *ledger[T]) prune(earliest era) (empty bool) {
	for len(g.reported) > 1 && g.reported[1].value <= earliest {
		g.reported = g.reported[1:]
	}
	return g.start(earliest) == g.total.count && len(g.unclaimed) == 0
}

// recordLoss enters items that were given up in l's ledger. A flush is waiting
// for them if awaited is set.
//
//	who is waiting            the count goes to                  without OnDrop, the items go to
//	a Delivery                it, and the flushes waiting now    it
//	a Batcher's caller        it, and the flushes waiting now    a flush that covers them, if any
//	only a flush              the flushes waiting now            the first that covers them to end
//	nobody                    the next flush                     the same, up to one batch
//
// Under Unattended, a caller who Waits counts as a Delivery, and any other as nobody.
func (m *Machine[K, T]) recordLoss(l *Lane[K, T], lost casualties[T], awaited bool) {
	// A caller who has heard of a loss has reported it, to all but the flushes that are waiting now.
	heard := m.callersHearAll() || len(lost.unheard.items) == 0
	counted := lost.all
	if m.latestFlush(l) < 0 {
		if heard {
			return
		}
		counted = lost.unheard
	}
	if l.ledger == nil {
		l.ledger = &ledger[T]{awaitedBy: -1}
		m.ledgers++
	}
	l.failures++
	g := l.ledger
	upToDate := g.start(m.era) == g.total.count
	g.record(counted.loss(lost.cause))
	if heard && upToDate {
		m.markReported(g)
	}

	if awaited {
		g.awaitedBy = m.latestFlush(l)
	}
	switch {
	case m.cfg.DropHook || m.cfg.Store != nil || len(lost.unheard.items) == 0:
	case awaited:
		g.keep(unclaimed[T]{part: lost.unheard, from: lost.unheard.era})
	case !heard:
		m.keepForNextFlush(g, lost)
	}
}

// keepForNextFlush keeps items that nobody is there to take, up to one batch of
// them for all lanes together. Those that were given up first are kept.
func (m *Machine[K, T]) keepForNextFlush(g *ledger[T], lost casualties[T]) {
	const mostWithoutMaxSize = 10_000
	limit := Limit{m.cfg.Batch.Items, min(m.cfg.Batch.Bytes, m.cfg.Backlog.Bytes)}
	if limit.Items == Unlimited {
		limit.Items = mostWithoutMaxSize
	}
	p, room := lost.unheard, m.spare.room(limit)
	if m.spare.items > 0 {
		if room.Items <= 0 || room.Bytes < lost.bytes {
			return
		}
		var fitting part[T] // A copy, so that the rest can be collected.
		fitting.extend(p.slice(0, min(len(p.items), room.Items)))
		p = fitting
	}
	m.spare.add(len(p.items), lost.bytes)
	g.keep(unclaimed[T]{part: p, spare: Limit{len(p.items), lost.bytes}})
}

func (g *ledger[T]) keep(u unclaimed[T]) {
	at := sort.Search(len(g.unclaimed), func(i int) bool { return g.unclaimed[i].from > u.from })
	g.unclaimed = slices.Insert(g.unclaimed, at, u)
}

// claim hands over, in order, the items in g that a flush of the given era may take.
func (m *Machine[K, T]) claim(g *ledger[T], flush era) (all part[T]) {
	n := 0
	for ; n < len(g.unclaimed) && g.unclaimed[n].from <= flush; n++ {
		u := g.unclaimed[n]
		all.extend(u.part)
		m.spare.remove(u.spare.Items, u.spare.Bytes)
	}
	clear(g.unclaimed[:n])
	g.unclaimed = g.unclaimed[n:]
	all.sort()
	return all
}

// keepsLedger reports whether an idle lane must stay for the sake of its ledger.
func (m *Machine[K, T]) keepsLedger(l *Lane[K, T]) bool {
	g := l.ledger
	return g != nil && (m.ledgers <= maxIdleLedgers || len(g.unclaimed) > 0 || g.awaitedBy >= m.earliestFlush(l))
}

// forgetLedger drops l's ledger, and keeps any loss in it without the key.
func (m *Machine[K, T]) forgetLedger(l *Lane[K, T]) {
	if l.ledger != nil {
		flush := m.earliestFlush(l)
		lost := l.ledger.since(flush)
		lost.causes = l.ledger.causesSince(flush)
		m.forgotten.record(lost)
		l.ledger = nil
		m.ledgers--
	}
}
