package sheaf_test

import (
	"context"
	"errors"

	"github.com/sheaf/sheaf"
)

// A receipt is the handler's answer, which differs for each item and attempt.
type receipt struct {
	item    parcel
	attempt int
}

// A promise is an item's result, and what a caller that waited for it from the start was told.
type promise struct {
	result   sheaf.Result[receipt]
	resolved bool
	receipt  receipt
	err      error
}

// promised sets a caller waiting for each result, half of them on Done.
func (m *model) promised(group []parcel, results ...sheaf.Result[receipt]) {
	defer m.observe("results for", group)()
	m.require(len(results) == len(group), "%d results for %v", len(results), group)
	ctx := m.t.Context()
	for i, result := range results {
		p := &promise{result: result}
		m.records[group[i].id].promise = p
		go func() {
			if group[i].id%2 == 0 {
				select {
				case <-result.Done():
				case <-ctx.Done():
				}
			}
			got, err := result.Wait(ctx)
			defer m.observe("result", group[i].id, got, firstLine(err))()
			p.resolved, p.receipt, p.err = true, got, err
		}()
	}
}

func (m *model) checkPromise(r *record) {
	p := r.promise
	if p == nil {
		return
	}
	m.require(p.resolved != r.held(), "item %d is %s, but resolved = %v", r.id, r.fate, p.resolved)
	if !p.resolved {
		return
	}
	got, err := p.result.Wait(m.t.Context())
	m.require(got == p.receipt && errors.Is(err, p.err), "result %d changed from %v, %v to %v, %v", r.id, p.receipt, p.err, got, err)
	m.checkAnswer(r, got, err)
}

func (m *model) checkAnswer(r *record, got receipt, err error) {
	var want receipt
	if r.fate == delivered {
		want = receipt{r.parcel, r.lastAttempt}
	}
	m.require(got == want && m.explains(err, r), "item %d is %s (%v), but its result is %v, %v", r.id, r.fate, r.cause, got, err)
}

// explains tells whether err is the right account of how an item ended.
func (m *model) explains(err error, r *record) bool {
	switch {
	case r.fate == delivered:
		return err == nil
	case r.fate == shed:
		return errors.Is(err, sheaf.ErrFull)
	case r.fate == cancelled:
		return errors.Is(err, context.Canceled)
	case r.inDoubt && !errors.Is(err, sheaf.ErrInDoubt):
		return false
	case errors.Is(err, sheaf.ErrClosed):
		return m.closed()
	case errors.Is(r.cause, errCrashed):
		return errors.Is(err, sheaf.ErrInDoubt)
	case errors.Is(r.cause, errNonsense):
		return errors.Is(err, sheaf.ErrInDoubt)
	}
	var named parcelError
	return err != nil && errors.Is(err, r.cause) && (!errors.As(err, &named) || named.id == r.id)
}
