package sheaf_test

import (
	"context"
	"errors"
	"slices"
	"testing/synctest"

	"github.com/sheaf/sheaf"
)

// A caller is a Deliver or a Do: a call that adds items and then waits for them.
type caller struct {
	group    []parcel
	leave    context.CancelFunc
	left     bool
	returned chan struct{}
	outcome  *promise
}

// call starts a caller. Nothing but Stats shows that its items were accepted, so it does so only
// while no other add is blocked, and turns it away if it is blocked itself.
func (h *history) call() {
	if h.anyRecord(func(r *record) bool { return r.fate == offered }) {
		return
	}
	ctx, leave := context.WithCancel(h.t.Context())
	c := &caller{leave: leave, returned: make(chan struct{})}
	n, due := 1, h.rng.IntN(2) == 0
	if h.subject.deliver != nil {
		n, due = 1+h.rng.IntN(4), true
	}
	c.group = h.offer(n)
	h.calling(c, due)
	before := h.subject.stats().Accepted

	var got receipt
	var err error
	verdict := make(chan bool, 1)
	h.calls.Go(func() {
		if h.subject.deliver != nil {
			err = h.subject.deliver(ctx, c.group...)
		} else {
			got, err = h.subject.do(ctx, c.group[0], due)
		}
		close(c.returned)
		if <-verdict {
			h.callReturned(c, got, err)
		}
	})
	synctest.Wait()
	accepted := h.subject.stats().Accepted > before
	if accepted {
		h.answered(c.group, nil)
	} else {
		leave()
		<-c.returned
		if errors.Is(err, context.Canceled) {
			err = sheaf.ErrFull
		}
		h.answered(c.group, err)
	}
	h.called(c, accepted, due)
	verdict <- accepted
}

func (m *model) calling(c *caller, due bool) {
	defer m.observe("a caller waits for", c.group, "due", due)()
	l := m.lanes[c.group[0].key]
	l.mayBeHurried = c.group[len(c.group)-1].id + 1
	for _, item := range c.group {
		m.records[item.id].caller = c
	}
}

func (m *model) called(c *caller, accepted, due bool) {
	defer m.observe("accepted", accepted)()
	if !accepted {
		return
	}
	m.callers = append(m.callers, c)
	if l := m.lanes[c.group[0].key]; due {
		l.hurried = l.mayBeHurried
	}
}

// oneLeaves ends the context of a caller that is waiting, if there is one.
func (h *history) oneLeaves() {
	defer h.observe("a caller leaves")()
	if len(h.callers) == 0 {
		return
	}
	c := pick(h.rng, h.callers...)
	if r := h.records[c.group[0].id]; h.answers && r.fate == waiting {
		h.move(c.group, cancelled, waiting)
		h.lanes[r.key].withdrawn = true
	}
	for _, item := range c.group {
		h.records[item.id].caller = nil
	}
	c.left = true
	c.leave()
}

// callReturned notes a caller's outcome. It is checked at rest, when OnDrop has told the model how
// the items ended.
func (m *model) callReturned(c *caller, got receipt, err error) {
	defer m.observe("the caller of", c.group, "gets", got, firstLine(err))()
	c.outcome = &promise{receipt: got, err: err}
	var lost *sheaf.UndeliveredError[parcel]
	if !m.answers && errors.As(err, &lost) {
		m.require(!m.hasOnDrop || len(lost.Items) == 0, "%v belong to OnDrop", lost.Items)
		m.own(lost.Items)
	}
	for _, item := range c.group {
		r := m.records[item.id]
		r.caller, r.heldAtReturn = nil, r.held()
	}
}

// checkCallers runs at rest.
func (m *model) checkCallers() {
	m.callers = slices.DeleteFunc(m.callers, func(c *caller) bool {
		switch {
		case c.outcome == nil:
			held := slices.ContainsFunc(c.group, func(p parcel) bool { return m.records[p.id].held() })
			m.require(held && !c.left, "the caller of %v is still waiting", c.group)
			return false
		case m.answers:
			m.checkDo(c, m.records[c.group[0].id])
		default:
			m.checkDeliver(c)
		}
		return true
	})
}

func (m *model) checkDo(c *caller, r *record) {
	err := c.outcome.err
	if c.left {
		withdrawn := r.fate == cancelled
		m.require(errors.Is(err, context.Canceled) && errors.Is(err, sheaf.ErrInDoubt) != withdrawn, "item %d is %s, but its caller left with %v", r.id, r.fate, err)
		return
	}
	m.checkAnswer(r, c.outcome.receipt, err)
}

func (m *model) checkDeliver(c *caller) {
	var undelivered, kept int
	for _, item := range c.group {
		r := m.records[item.id]
		if r.fate != delivered {
			undelivered++
		}
		if r.heldAtReturn && (r.held() || r.fate == delivered) {
			kept++
		}
	}
	var lost *sheaf.UndeliveredError[parcel]
	if !errors.As(c.outcome.err, &lost) {
		m.require(c.outcome.err == nil && undelivered == 0, "Deliver of %v returned %v, with %d undelivered", c.group, c.outcome.err, undelivered)
		return
	}
	early := c.left || errors.Is(lost, sheaf.ErrHalted) && m.cfg.FailurePolicy == sheaf.Halt
	m.require(kept == 0 || early && errors.Is(lost, sheaf.ErrInDoubt), "Deliver of %v did not wait for them: %v", c.group, lost)
	// An attempt can deliver an item in the very instant in which its caller stops waiting.
	m.require(lost.Count == undelivered || (early || m.closed()) && lost.Count > undelivered && lost.Count <= len(c.group),
		"Deliver of %v counts %d, want %d", c.group, lost.Count, undelivered)
}
