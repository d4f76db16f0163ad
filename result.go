package sheaf

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/lock"
)

// A Result is the answer to one item of a [Batcher], now or later. It resolves
// exactly once, however the item ends. It may be copied, shared between
// goroutines, read many times or ignored.
type Result[Out any] struct {
	sheet *sheet[Out]
	index int
}

var errNoResult = errors.New("sheaf: the Result belongs to no item")

// Wait returns the item's answer, or why there is none. If ctx ends first, the
// error matches ErrInDoubt and the context's error, and the item goes on.
// Inside the batcher's own handler or callbacks, Wait returns ErrReentrant
// where it would have to wait.
func (r Result[Out]) Wait(ctx context.Context) (out Out, err error) {
	if r.sheet == nil {
		return out, errNoResult
	}
	a := &r.sheet.answers[r.index]
	if a.state.Load() == open && r.sheet.desk.owner.issued(ctx) {
		return out, ErrReentrant
	}
	for a.state.Load() == open {
		if changed := r.changed(); changed != nil && !cause.Await(ctx, changed) && a.state.Load() == open {
			return out, cause.Chain(ErrInDoubt, cause.Ended(ctx))
		}
	}
	if a.state.Load() == failed {
		return out, r.sheet.errs[r.index]
	}
	return a.out, nil
}

// changed returns a channel that is closed when r may have been resolved, or
// nil if it has been.
func (r Result[Out]) changed() <-chan struct{} {
	signal := r.sheet.waiting.Load()
	for ; signal == nil; signal = r.sheet.waiting.Load() {
		r.sheet.waiting.CompareAndSwap(nil, newSignal())
	}
	// Resolving sets the state and then takes the signal, so one of the two is seen.
	if r.sheet.answers[r.index].state.Load() != open {
		return nil
	}
	return signal.C
}

// Done returns a channel for a select, which is closed when Wait would return
// at once.
func (r Result[Out]) Done() <-chan struct{} {
	s := r.sheet
	if s == nil {
		return alreadyDone
	}
	s.desk.mu.Lock()
	defer s.desk.mu.Unlock()
	if s.answers[r.index].state.Load() != open {
		return alreadyDone
	}
	if s.selected == nil {
		s.selected = make([]*engine.Signal, len(s.answers))
	}
	if s.selected[r.index] == nil {
		s.selected[r.index] = newSignal()
	}
	return s.selected[r.index].C
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

func newSignal() *engine.Signal { return &engine.Signal{C: make(chan struct{})} }

// A sheet holds the answers of about one batch, so that they share an
// allocation and one channel wakes all their callers. Those whose answer is
// still open, after a partial failure, wait again.
type sheet[Out any] struct {
	desk    *desk
	answers []answer[Out]
	waiting atomic.Pointer[engine.Signal]

	// By index, made when first needed, and written under the desk's lock.
	errs     []error
	selected []*engine.Signal
}

func newSheet[Out any](d *desk, size int) *sheet[Out] {
	return &sheet[Out]{desk: d, answers: make([]answer[Out], size)}
}

type answer[Out any] struct {
	out   Out
	state atomic.Uint32
}

// The states of an answer.
const (
	open = iota
	delivered
	failed
)

func (s *sheet[Out]) fail(index int, err error) {
	if s.errs == nil {
		s.errs = make([]error, len(s.answers))
	}
	s.errs[index] = err
	s.answers[index].state.Store(failed)
}

// A desk is what results need of their batcher's shell.
type desk struct {
	mu    *lock.Mutex
	owner *origin
}

// A resultSupply hands out the places on one sheet after another.
type resultSupply[Out any] struct {
	next      Result[Out]
	left      int // places on next's sheet
	batchSize int
	desk      desk
}

// maxSheet bounds what a Result that is kept holds on to.
const maxSheet = 256

// turn begins a sheet for the rest of a batch that has so many items already,
// and is expected to get about so long.
func (s *resultSupply[Out]) turn(filled, expected int) {
	if filled == s.batchSize {
		filled, expected = 0, filled
	}
	s.left = min(max(expected-filled, 3*filled, 1), s.batchSize-filled, maxSheet)
	s.next = Result[Out]{sheet: newSheet[Out](&s.desk, s.left)}
}

// release lets go of the last sheet, and with it of the answers given.
func (s *resultSupply[Out]) release() { s.next, s.left = Result[Out]{}, 0 }
