package sheaf_test

import (
	"errors"
	"slices"

	"github.com/sheaf/sheaf"
)

// Once an item has failed alone under a plain Split, the buffer may try the items of its batch in
// any order, and send probes. The model then calls them loose. It no longer says what comes next
// or when a round ends, only what may be sent and what may be given up.

// A suspicion is what the model knows against one item, in lines of its trace.
type suspicion struct {
	failedAlone int // when it first did
	attempted   int // when its latest attempt began
	proven      bool
}

// An attemptSpan is when an attempt began and ended, in lines of the trace.
type attemptSpan struct{ began, ended int }

func (l *lane) inquiring() bool {
	return slices.ContainsFunc(l.records, func(r *record) bool { return r.loose && r.held() })
}

// mayBeProbe tells whether a new batch could be a probe.
func (m *model) mayBeProbe(batch []parcel) bool {
	l := m.lanes[batch[0].key]
	wasInquiring := slices.ContainsFunc(l.records, func(r *record) bool { return r.loose && (r.held() || r.justChanged()) })
	return m.cfg.FailurePolicy == sheaf.Keep && len(batch) == 1 && wasInquiring
}

func (b *modelBatch) loosen() {
	for _, r := range b.members {
		r.loose = true
	}
}

// attemptedLoose is attempted for loose items.
func (m *model) attemptedLoose(batch []parcel, meant verdict) {
	for i, err := range meant.errs {
		r := m.records[batch[i].id]
		r.cause, r.lastAttempt = err, r.batch.attempts
		r.inDoubt = r.inDoubt || errors.Is(err, errDown)
		r.proven = false
		switch {
		case err == nil:
			m.move(batch[i:i+1], delivered, underWay)
		case meant.split:
		case meant.unsure:
			m.failedAlone(r)
		case errors.Is(err, errRejected):
			m.giveUp(r)
		}
	}
}

func (m *model) failedAlone(r *record) {
	if r.failedAlone == 0 {
		r.failedAlone = len(m.trace)
	}
	r.proven = slices.ContainsFunc(m.lanes[r.key].deliveries, func(witness attemptSpan) bool {
		return witness.began > r.failedAlone && witness.ended < r.attempted
	})
}

// giveUpLoose is for loose items that OnDrop gets while the buffer is open.
func (m *model) giveUpLoose(items []parcel) {
	for _, item := range items {
		if r := m.records[item.id]; r.loose && r.held() {
			m.require(r.proven || m.cfg.FailurePolicy == sheaf.Discard, "item %d was given up with no evidence", r.id)
			m.giveUp(r)
		}
	}
}
