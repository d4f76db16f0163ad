package shell

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/lock"
)

// A Result is the place of one answer. sheaf.Result documents it.
type Result[Out any] struct {
	block *resultBlock[Out]
	index int
}

// A resultBlock holds the answers of about one batch, so that they share an
// allocation and one channel wakes all their callers. Those whose answer is
// still open, after a partial failure, wait again.
type resultBlock[Out any] struct {
	owner   *resultOwner
	answers []answer[Out]
	waiting atomic.Pointer[engine.Signal]

	// By index, made when first needed, and written under the owner's lock.
	errs     []error
	selected []*engine.Signal
}

// A resultOwner is what results need of their shell.
type resultOwner struct {
	mu   *lock.Mutex
	node *node
}

type answer[Out any] struct {
	out   Out
	state atomic.Uint32

	// Under the owner's lock.
	started bool // its item has left the backlog
	left    bool // its caller has stopped waiting
	returns bool // its caller will call Returned; see that in the engine
}

// The states of an answer.
const (
	open = iota
	delivered
	failed
)

func (r Result[Out]) answer() *answer[Out] { return &r.block.answers[r.index] }

var errNoResult = errors.New("sheaf: the Result belongs to no item")

// Wait returns the answer, or why there is none.
func (r Result[Out]) Wait(ctx context.Context) (out Out, err error) {
	if r.block == nil {
		return out, errNoResult
	}
	if r.answer().state.Load() == open {
		if caller := callOf(ctx); caller != nil {
			if !caller.beginWait(r.block.owner.node, anySlot) {
				return out, cause.ErrReentrant
			}
			defer caller.endWait(r.block.owner.node)
		}
		if !r.await(ctx) {
			return out, cause.Chain(cause.ErrInDoubt, cause.Ended(ctx))
		}
	}
	return r.read()
}

// await waits until r is resolved or ctx ends, and reports whether r is resolved.
func (r Result[Out]) await(ctx context.Context) bool {
	for changed := r.changed(); changed != nil; changed = r.changed() {
		if !cause.Await(ctx, changed) {
			return r.answer().state.Load() != open
		}
	}
	return true
}

// read returns the answer of a result that is resolved.
func (r Result[Out]) read() (out Out, err error) {
	if a := r.answer(); a.state.Load() == delivered {
		return a.out, nil
	}
	return out, r.block.errs[r.index]
}

// changed returns a channel that is closed when r may have been resolved, or
// nil if it has been.
func (r Result[Out]) changed() <-chan struct{} {
	for r.answer().state.Load() == open {
		signal := r.block.waiting.Load()
		if signal == nil {
			r.block.waiting.CompareAndSwap(nil, newSignal())
			continue
		}
		// Resolving sets the state and then takes the signal. The state is read again
		// after the signal, so either it is seen to be set or this signal is raised.
		if r.answer().state.Load() == open {
			return signal.C
		}
	}
	return nil
}

// Done returns a channel that is closed when r is resolved.
func (r Result[Out]) Done() <-chan struct{} {
	b := r.block
	if b == nil {
		return alreadyDone
	}
	b.owner.mu.Lock()
	defer b.owner.mu.Unlock()
	if r.answer().state.Load() != open {
		return alreadyDone
	}
	if b.selected == nil {
		b.selected = make([]*engine.Signal, len(b.answers))
	}
	if b.selected[r.index] == nil {
		b.selected[r.index] = newSignal()
	}
	return b.selected[r.index].C
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

func newSignal() *engine.Signal {
	signal := engine.NewSignal()
	return &signal
}

func (r Result[Out]) fail(err error) {
	b := r.block
	if b.errs == nil {
		b.errs = make([]error, len(b.answers))
	}
	b.errs[r.index] = err
	r.answer().state.Store(failed)
}

// A resultSupply hands out the places in one block after another.
type resultSupply[Out any] struct {
	next      Result[Out]
	places    int // left in next's block
	batchSize int
	owner     resultOwner
}

// maxBlock bounds what a Result that is kept holds on to.
const maxBlock = 256

func (s *resultSupply[Out]) newBlock(size int) *resultBlock[Out] {
	return &resultBlock[Out]{owner: &s.owner, answers: make([]answer[Out], size)}
}

// beginBlock makes a block for the rest of a batch that has so many items
// already, and is expected to get about so long.
func (s *resultSupply[Out]) beginBlock(filled, expected int) {
	if filled >= s.batchSize {
		filled, expected = 0, filled
	}
	s.places = min(max(expected-filled, 3*filled, 1), s.batchSize-filled, maxBlock)
	s.next = Result[Out]{block: s.newBlock(s.places)}
}

// release lets go of the last block, and with it of the answers given.
func (s *resultSupply[Out]) release() { s.next, s.places = Result[Out]{}, 0 }
