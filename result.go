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
type Result[Out any] struct{ answer *answer[Out] }

var errNoResult = errors.New("sheaf: the Result belongs to no item")

// Wait returns the item's answer, or why there is none. If ctx ends first, the
// error matches ErrInDoubt and the context's error, and the item goes on.
// Inside the batcher's own handler or callbacks, Wait returns ErrReentrant
// where it would have to wait.
func (r Result[Out]) Wait(ctx context.Context) (out Out, err error) {
	a := r.answer
	switch {
	case a == nil:
		return out, errNoResult
	case a.end.Load() == &delivered:
		return a.out, nil
	case a.end.Load() == nil && a.gate.desk.owner.issued(ctx):
		return out, ErrReentrant
	}
	return a.wait(ctx)
}

// Done returns a channel for a select, which is closed when Wait would return
// at once.
func (r Result[Out]) Done() <-chan struct{} {
	a := r.answer
	if a == nil {
		return alreadyDone
	}
	g := a.gate
	g.desk.mu.Lock()
	defer g.desk.mu.Unlock()
	if a.end.Load() != nil {
		return alreadyDone
	}
	if g.selected == nil {
		g.selected = make(map[*answer[Out]]*engine.Signal)
	}
	if g.selected[a] == nil {
		g.selected[a] = newSignal()
	}
	return g.selected[a].C
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

func newSignal() *engine.Signal { return &engine.Signal{C: make(chan struct{})} }

type answer[Out any] struct {
	out  Out                   // valid if end is &delivered
	end  atomic.Pointer[error] // nil until the item is settled
	gate *gate[Out]
}

// delivered is the nil error that all delivered answers point to.
var delivered error

func endingFor(err error) *error {
	if err == nil {
		return &delivered
	}
	failure := err // only this branch allocates
	return &failure
}

func (a *answer[Out]) wait(ctx context.Context) (out Out, err error) {
	for a.end.Load() == nil {
		signal := a.gate.waiting.Load()
		if signal == nil {
			a.gate.waiting.CompareAndSwap(nil, newSignal())
			continue
		}
		// Settling takes the signal after it sets end, so one of the two is seen.
		if a.end.Load() == nil && !cause.Await(ctx, signal.C) && a.end.Load() == nil {
			return out, cause.Chain(ErrInDoubt, cause.Ended(ctx))
		}
	}
	if end := a.end.Load(); end != &delivered {
		return out, *end
	}
	return a.out, nil
}

// A gate is where the callers of about one batch wait, so that one channel
// wakes them all. Those whose items are not settled yet wait again.
type gate[Out any] struct {
	desk     *desk
	waiting  atomic.Pointer[engine.Signal]
	selected map[*answer[Out]]*engine.Signal // for Done; under the desk's lock
}

func (g *gate[Out]) takeSelected(a *answer[Out]) *engine.Signal {
	signal := g.selected[a]
	delete(g.selected, a)
	return signal
}

// A desk is what results need of their batcher's shell.
type desk struct {
	mu    *lock.Mutex
	owner *origin
}

// An answerSupply allocates answers many at a time, and changes their gate
// where a batch is likely to begin.
type answerSupply[Out any] struct {
	desk      desk
	batchSize int
	unused    []answer[Out]
	gate      *gate[Out]
	issued    int // at this gate
	expected  int // going by the last gate
}

// maxAnswers bounds what a Result that is kept holds on to.
const maxAnswers = 256

func (s *answerSupply[Out]) next(newBatch bool) *answer[Out] {
	if newBatch || s.gate == nil || s.issued == s.batchSize {
		s.gate, s.expected, s.issued = &gate[Out]{desk: &s.desk}, s.issued, 0
	}
	if len(s.unused) == 0 {
		s.unused = make([]answer[Out], min(max(s.expected, 3*s.issued, 1), maxAnswers))
	}
	a := &s.unused[0]
	a.gate, s.unused = s.gate, s.unused[1:]
	s.issued++
	return a
}

// release lets go of the answers given, which share memory with the unused ones.
func (s *answerSupply[Out]) release() { s.unused, s.gate = nil, nil }
