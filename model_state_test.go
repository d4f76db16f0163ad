package sheaf_test

import (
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
	fate     fate
	since    time.Time // when it met that fate
	accepted time.Time
	group    []parcel
	owners   int  // how many callers or callbacks were handed it as undelivered
	awaited  bool // a Flush or Close was still waiting for it after it failed
}

func (r *record) held() bool { return r.fate == waiting || r.fate == underWay }

type modelBatch struct {
	items         []parcel
	attempts      int
	inRound       int
	betweenRounds bool
}

type modelFlush struct {
	covered  []*record // the items that were held at the call
	owesLoss bool      // an earlier loss had not been reported
}

// The model follows every item by what callers, the handler and OnDrop can see. It knows nothing of
// how the buffer schedules, only what must hold when a batch starts and when all is at rest.
type model struct {
	t         *testing.T
	cfg       sheaf.Config[parcel]
	hasOnDrop bool
	start     time.Time

	mu         sync.Mutex
	records    []*record
	batches    map[int]*modelBatch // by first item
	flushes    map[*modelFlush]bool
	boundaries []int // for each flush, the first id that it does not cover
	running    int
	halted     bool
	closed     bool
	unreported bool
	broken     bool // only the first violation is reported, since the rest follow from it
	trace      []string
}

func newModel(t *testing.T, cfg sheaf.Config[parcel]) *model {
	return &model{t: t, cfg: cfg, start: time.Now(), batches: map[int]*modelBatch{}, flushes: map[*modelFlush]bool{}}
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

func (m *model) offering(sizes []int) []parcel {
	group := make([]parcel, len(sizes))
	defer m.observe("add", len(m.records), "sizes", sizes)()
	for i, size := range sizes {
		group[i] = parcel{len(m.records), size}
		m.records = append(m.records, &record{parcel: group[i], fate: offered, group: group})
	}
	return group
}

func (m *model) answered(group []parcel, err error) {
	defer m.observe("add", group[0].id, "returns", firstLine(err))()
	tooLarge := slices.ContainsFunc(group, func(p parcel) bool { return p.size > min(m.cfg.MaxBytes, m.cfg.MaxQueuedBytes) })
	if err != nil {
		m.move(group, refused, offered)
		m.require(errors.Is(err, sheaf.ErrTooLarge) && tooLarge ||
			errors.Is(err, sheaf.ErrClosed) && m.closed ||
			errors.Is(err, sheaf.ErrHalted) && m.halted ||
			(errors.Is(err, sheaf.ErrFull) || errors.Is(err, context.DeadlineExceeded)) && m.cfg.Overflow == sheaf.Block,
			"%v was refused for no reason: %v", group, err)
		return
	}
	m.require(!tooLarge && !m.closed, "%v was accepted, though too large or too late", group)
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

// abandoned tells whether Close has taken the batch from under the handler.
func (m *model) abandoned(batch []parcel) bool {
	return m.closed && m.records[batch[0].id].fate == failed
}

func (m *model) attempting(batch []parcel) (attempt int) {
	defer m.observe("attempt", batch)()
	m.running++
	m.require(m.running <= m.cfg.MaxInFlight, "%d handlers run at once", m.running)
	b := m.batches[batch[0].id]
	if b == nil {
		b = &modelBatch{items: slices.Clone(batch)}
		m.batches[batch[0].id] = b
	}
	switch first := m.records[batch[0].id]; {
	case m.abandoned(batch):
		m.require(first.since.Equal(time.Now()), "%v was attempted after it was given up", batch)
	case b.attempts == 0:
		m.checkNewBatch(batch)
		m.move(batch, underWay, offered, waiting)
	default:
		m.require(first.fate == underWay, "%v was retried, but is %s", batch, first.fate)
	}
	m.require(slices.Equal(batch, b.items), "%v was retried as %v", b.items, batch)
	b.attempts++
	b.inRound++
	b.betweenRounds = false
	return b.attempts
}

func (m *model) attempted(batch []parcel, err error) {
	defer m.observe("attempt", batch, "ends", err)()
	m.running--
	b, permanent := m.batches[batch[0].id], errors.Is(err, errRejected)
	m.require(slices.Equal(batch, b.items), "%v became %v during the call", b.items, batch)
	switch {
	case m.abandoned(batch):
	case err == nil:
		m.move(batch, delivered, underWay)
	case !permanent && b.inRound < m.cfg.Retry.Attempts:
	case m.cfg.FailurePolicy == sheaf.Discard, m.cfg.FailurePolicy == sheaf.Keep && permanent:
		m.move(batch, failed, underWay)
		m.unreported = true
	default:
		b.inRound, b.betweenRounds = 0, true
		m.halted = m.cfg.FailurePolicy == sheaf.Halt
	}
}

func (m *model) dropped(_ context.Context, items []parcel, reason error) {
	defer m.observe("OnDrop", items, firstLine(reason))()
	if errors.Is(reason, sheaf.ErrFull) {
		m.require(m.cfg.Overflow != sheaf.Block, "%v was shed under Block", items)
		m.move(items, shed, offered, waiting)
		return
	}
	m.own(items)
}

// own notes that undelivered items were handed to somebody.
func (m *model) own(items []parcel) {
	m.require(slices.IsSortedFunc(items, byID), "undelivered items are out of order: %v", items)
	for _, item := range items {
		r := m.records[item.id]
		// Close may give up on a handler in the very instant in which that handler succeeds.
		if m.closed && (r.held() || r.fate == delivered && r.since.Equal(time.Now())) {
			r.fate, r.since = failed, time.Now()
		}
		r.owners++
		m.require(r.fate == failed && r.owners == 1, "item %v is %s and has %d owners", item, r.fate, r.owners)
	}
}

func byID(a, b parcel) int { return a.id - b.id }

// cancel runs the call under the model's lock, since a batch may start as soon as it has made room.
func (m *model) cancel(call func() []parcel) {
	defer m.observe("Cancel")()
	var want []parcel
	for _, r := range m.records {
		if b := m.batches[r.id]; r.fate == underWay && b != nil && b.betweenRounds {
			want = append(want, b.items...)
		} else if r.fate == waiting {
			want = append(want, r.parcel)
		}
	}
	got := call()
	m.require(slices.Equal(got, want), "Cancel returned %v, want %v", got, want)
	m.move(got, cancelled, waiting, underWay)
}

func (m *model) resuming() {
	defer m.observe("Resume")()
	m.halted = false
}

func (m *model) flushing() *modelFlush {
	defer m.observe("Flush")()
	return m.cover()
}

func (m *model) closing() *modelFlush {
	defer m.observe("Close")()
	f := m.cover()
	m.closed = true
	return f
}

func (m *model) cover() *modelFlush {
	f := &modelFlush{owesLoss: m.unreported && len(m.flushes) == 0 && !m.closed}
	for _, r := range m.records {
		if r.held() {
			f.covered = append(f.covered, r)
		}
	}
	if len(f.covered) > 0 {
		m.boundaries = append(m.boundaries, f.covered[len(f.covered)-1].id+1)
	}
	m.flushes[f] = true
	return f
}

func (m *model) flushed(f *modelFlush, err error) {
	defer m.observe("Flush or Close returns", firstLine(err))()
	delete(m.flushes, f)
	for _, r := range f.covered {
		r.awaited = r.awaited || r.fate == failed && r.since.Before(time.Now())
	}
	if err == nil {
		m.require(!f.owesLoss, "nil hides an earlier loss")
		for _, r := range f.covered {
			m.require(!r.held() && r.fate != failed, "nil was returned, but covered item %d is %s", r.id, r.fate)
		}
		return
	}
	m.unreported = false
	var lost *sheaf.UndeliveredError[parcel]
	if !errors.As(err, &lost) {
		m.require(m.closed && errors.Is(err, context.DeadlineExceeded), "got %v, want an UndeliveredError", err)
		return
	}
	m.require(lost.InDoubt <= lost.Count && len(lost.Items) <= lost.Count, "inconsistent counts in %+v", *lost)
	m.require(!m.hasOnDrop || len(lost.Items) == 0, "%v belong to OnDrop", lost.Items)
	m.own(lost.Items)
}

func (m *model) isHalted() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.halted
}

func (m *model) holdsAnything() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.records, func(r *record) bool { return r.held() || r.fate == offered })
}
