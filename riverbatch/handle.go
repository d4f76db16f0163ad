package riverbatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf"
)

var (
	// ErrItemFailed is wrapped around the text of the error with which a worker
	// gave up an item, or with which its job ended.
	ErrItemFailed = errors.New("riverbatch: item failed")

	// ErrJobGone means that an item's job was deleted before its answer was read.
	ErrJobGone = errors.New("riverbatch: the job has been deleted")
)

// A Handle follows one item of a [Coalescer]. It may be copied, shared or ignored.
type Handle[Out any] struct{ placed sheaf.Result[placement] }

// Job waits until the item's job is inserted, and returns the job's ID and the
// item's index in it.
func (h Handle[Out]) Job(ctx context.Context) (id int64, index int, err error) {
	p, err := h.placed.Wait(ctx)
	if err != nil {
		return 0, 0, err
	}
	return p.job.id, p.index, nil
}

// Wait returns the item's answer, as soon as an attempt has stored it. While
// the database is down it goes on waiting. If ctx ends first, the error matches
// sheaf.ErrInDoubt, and the item is still worked.
func (h Handle[Out]) Wait(ctx context.Context) (out Out, err error) {
	p, err := h.placed.Wait(ctx)
	if err != nil {
		return out, err
	}
	a, err := p.job.await(ctx, p.index)
	switch {
	case err != nil:
		return out, err
	case a.value() == nil:
		return out, fmt.Errorf("%w: job %d, item %d: %s", ErrItemFailed, p.job.id, p.index, a.Error)
	}
	if err := json.Unmarshal(a.value(), &out); err != nil {
		return out, fmt.Errorf("riverbatch: decoding the answer to job %d, item %d: %w", p.job.id, p.index, err)
	}
	return out, nil
}
