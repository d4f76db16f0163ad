package sheaf_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

// A fate is where an item stands.
type fate string

const (
	offered   fate = "offered"
	refused   fate = "refused"
	waiting   fate = "waiting"
	underWay  fate = "under way"
	delivered fate = "delivered"
	failed    fate = "failed"
	shed      fate = "shed"
	cancelled fate = "cancelled"
)

type record struct {
	parcel
	fate        fate
	since       time.Time // when it met that fate
	accepted    time.Time
	group       []parcel
	batch       *modelBatch
	lastAttempt int
	cause       error // of that attempt
	promise     *promise
	owners      int  // how many callers or callbacks were handed it as undelivered
	awaited     bool // a Flush or Close was still waiting for it after it failed
	inDoubt     bool // an attempt at it may have landed

	caller       *caller // who is waiting for it
	heldAtReturn bool    // of that caller
	loose        bool
	suspicion
}

func (r *record) held() bool { return r.fate == waiting || r.fate == underWay }

func (r *record) justChanged() bool { return r.since.Equal(time.Now()) }

// A lane is the items of one key. A Buffer or Batcher has one lane.
type lane struct {
	records    []*record
	boundaries []int // for each flush, the first id that it does not cover
	running    int
	halted     bool
	troubled   bool // an attempt has gone wrong at some time
	unreported bool
	lastFailed bool // its last attempt delivered nothing
	hung       bool // its running attempt waits for a timeout

	pausedAt, pausedUntil time.Time
	hurried, mayBeHurried int  // the first id that no caller has made due, and that none has tried to
	withdrawn             bool // an item has been, and may have passed on its deadline
	deliveries            []attemptSpan
}

func (l *lane) paused() bool { return time.Now().Before(l.pausedUntil) }

type modelFlush struct {
	ctx      context.Context
	lanes    []*lane
	covered  []*record   // the items that were held at the call
	behind   *modelFlush // the Close that it waits for
	owesLoss bool        // an earlier loss had not been reported
}

// The model follows every item by what callers, the handler and OnDrop can see. It knows nothing of
// how the buffer schedules, only what must hold when a batch starts and when all is at rest.
type model struct {
	t         *testing.T
	cfg       sheaf.Config[parcel]
	laneLimit load
	laneSlots int
	keyed     bool
	hasOnDrop bool
	answers   bool // each item has a result, which also reports its loss
	start     time.Time

	mu      sync.Mutex
	records []*record
	lanes   []*lane // by key
	flushes map[*modelFlush]bool
	callers []*caller
	running int
	closer  *modelFlush // the first Close
	broken  bool        // only the first violation is reported, since the rest follow from it
	trace   []string
}

func newModel(t *testing.T, cfg sheaf.Config[parcel]) *model {
	m := &model{t: t, cfg: cfg, start: time.Now(), lanes: []*lane{{}}, flushes: map[*modelFlush]bool{}}
	m.laneLimit, m.laneSlots = m.backlogLimit(), cfg.MaxInFlight
	return m
}

func (m *model) closed() bool { return m.closer != nil }

// everyKey stands for all keys where a call can be aimed at one.
const everyKey = -1

func (m *model) lanesOf(key int) []*lane {
	if key == everyKey {
		return m.lanes
	}
	return m.lanes[key : key+1]
}

// observe locks the model and adds a line to the trace that a failure prints.
func (m *model) observe(what ...any) (unlock func()) {
	m.mu.Lock()
	m.trace = append(m.trace, fmt.Sprint(time.Since(m.start), " ", what))
	return m.mu.Unlock
}

func (m *model) require(ok bool, format string, args ...any) {
	if !ok && !m.broken {
		m.broken = true
		m.t.Helper()
		m.t.Errorf("at %v: %s", time.Since(m.start), fmt.Sprintf(format, args...))
	}
}

// move gives items a new fate. An item can be seen to leave before its add has returned.
func (m *model) move(items []parcel, to fate, from ...fate) {
	for _, item := range items {
		r := m.records[item.id]
		m.require(r.parcel == item && slices.Contains(from, r.fate), "item %v is %s, but was %s", item, to, r.fate)
		if r.fate == offered {
			r.accepted = time.Now()
		}
		r.fate, r.since = to, time.Now()
	}
}

func (m *model) offering(key int, sizes []int) []parcel {
	group := make([]parcel, len(sizes))
	defer m.observe("add", len(m.records), "key", key, "sizes", sizes)()
	for i, size := range sizes {
		group[i] = parcel{len(m.records), key, size}
		r := &record{parcel: group[i], fate: offered, group: group}
		m.records, m.lanes[key].records = append(m.records, r), append(m.lanes[key].records, r)
	}
	return group
}

func (m *model) answered(group []parcel, err error) {
	defer m.observe("add", group[0].id, "returns", firstLine(err))()
	tooLarge := slices.ContainsFunc(group, func(p parcel) bool { return p.size > min(m.cfg.MaxBytes, m.cfg.MaxQueuedBytes) })
	tooLarge = tooLarge || m.keyed && m.cfg.Overflow == sheaf.Block && len(group) > 1 && !load{}.with(group...).within(m.laneLimit)
	if err != nil {
		m.move(group, refused, offered)
		m.require(errors.Is(err, sheaf.ErrTooLarge) && tooLarge ||
			errors.Is(err, sheaf.ErrClosed) && m.closed() ||
			errors.Is(err, sheaf.ErrHalted) && m.lanes[group[0].key].halted ||
			(errors.Is(err, sheaf.ErrFull) || errors.Is(err, context.DeadlineExceeded)) && m.cfg.Overflow == sheaf.Block,
			"%v was refused for no reason: %v", group, err)
		return
	}
	m.require(!tooLarge && !m.closed(), "%v was accepted, though too large or too late", group)
	for _, item := range group {
		if m.records[item.id].fate == offered {
			m.move([]parcel{item}, waiting, offered)
		}
	}
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(fmt.Sprint(err), "\n")
	return line
}

func (m *model) dropped(_ context.Context, items []parcel, reason error) {
	defer m.observe("OnDrop", items, firstLine(reason))()
	if errors.Is(reason, sheaf.ErrFull) {
		m.require(m.cfg.Overflow != sheaf.Block, "%v was shed under Block", items)
		m.checkShedding(items)
		m.move(items, shed, offered, waiting)
		return
	}
	if !errors.Is(reason, sheaf.ErrClosed) {
		m.giveUpLoose(items)
	}
	m.own(items)
}

func (m *model) giveUp(r *record) {
	m.move([]parcel{r.parcel}, failed, underWay)
	if !m.answers && r.caller == nil {
		m.lanes[r.key].unreported = true
	}
}

// own notes that undelivered items were handed to somebody.
func (m *model) own(items []parcel) {
	m.require(slices.IsSortedFunc(groupedByKey(items), byKeyAndID), "undelivered items are out of order: %v", items)
	for _, item := range items {
		r := m.records[item.id]
		// Close may give up on a handler in the very instant in which that handler succeeds.
		if m.closed() && (r.held() || r.fate == delivered && r.justChanged()) {
			r.fate, r.since = failed, time.Now()
		}
		r.owners++
		m.require(r.fate == failed && r.owners == 1, "item %v is %s and has %d owners", item, r.fate, r.owners)
	}
}

func byKeyAndID(a, b parcel) int { return cmp.Or(a.key-b.key, a.id-b.id) }

// groupedByKey keeps the order within each key, which is the only order promised.
func groupedByKey(items []parcel) []parcel {
	return slices.SortedStableFunc(slices.Values(items), func(a, b parcel) int { return a.key - b.key })
}

// cancel runs the call under the model's lock, since a batch may start as soon as it has made room.
func (m *model) cancel(key int, call func(key int) []parcel) {
	defer m.observe("Cancel", key)()
	got := groupedByKey(call(key))
	var want []parcel
	for _, l := range m.lanesOf(key) {
		for _, r := range l.records {
			underWayButIdle := r.fate == underWay && (r.batch.betweenRounds && !r.loose || r.loose && slices.Contains(got, r.parcel))
			if r.fate == waiting || underWayButIdle {
				want = append(want, r.parcel)
			}
		}
	}
	m.require(slices.Equal(got, want), "Cancel returned %v, want %v", got, want)
	m.move(got, cancelled, waiting, underWay)
}

func (m *model) resuming(key int) {
	defer m.observe("Resume", key)()
	for _, l := range m.lanesOf(key) {
		l.halted = false
	}
}

func (m *model) flushing(ctx context.Context, key int) *modelFlush {
	defer m.observe("Flush", key)()
	f := m.cover(ctx, key)
	f.behind = m.closer
	return f
}

func (m *model) closing(ctx context.Context) *modelFlush {
	defer m.observe("Close")()
	f := m.cover(ctx, everyKey)
	m.closer = cmp.Or(m.closer, f)
	return f
}

func (m *model) cover(ctx context.Context, key int) *modelFlush {
	f := &modelFlush{ctx: ctx, lanes: m.lanesOf(key)}
	for _, l := range f.lanes {
		f.owesLoss = f.owesLoss || l.unreported && len(m.flushes) == 0 && !m.closed()
		before := len(f.covered)
		for _, r := range l.records {
			if r.held() {
				f.covered = append(f.covered, r)
			}
		}
		if len(f.covered) > before {
			l.boundaries = append(l.boundaries, f.covered[len(f.covered)-1].id+1)
		}
	}
	m.flushes[f] = true
	return f
}

func (m *model) flushed(f *modelFlush, err error) {
	defer m.observe("Flush or Close returns", firstLine(err))()
	delete(m.flushes, f)
	for _, r := range f.covered {
		r.awaited = r.awaited || r.fate == failed && !r.justChanged()
	}
	if err == nil {
		m.require(!f.owesLoss, "nil hides an earlier loss")
		for _, r := range f.covered {
			m.require(!r.held() && r.fate != failed, "nil was returned, but covered item %d is %s", r.id, r.fate)
		}
		return
	}
	for _, l := range f.lanes {
		l.unreported = false
	}
	var lost *sheaf.UndeliveredError[parcel]
	if !errors.As(err, &lost) {
		m.require(m.closed() && errors.Is(err, context.DeadlineExceeded), "got %v, want an UndeliveredError", err)
		return
	}
	m.require(lost.InDoubt <= lost.Count && len(lost.Items) <= lost.Count, "inconsistent counts in %+v", *lost)
	m.require(!m.hasOnDrop || len(lost.Items) == 0, "%v belong to OnDrop", lost.Items)
	m.own(lost.Items)
	m.checkBlame(f, err)
}

func (m *model) haltedKeys() (keys []int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, l := range m.lanes {
		if l.halted {
			keys = append(keys, key)
		}
	}
	return keys
}

func (m *model) anyRecord(matching func(*record) bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.records, matching)
}
