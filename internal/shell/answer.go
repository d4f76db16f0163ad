package shell

import (
	"context"
	"slices"
	"sync"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/marks"
)

// An answerer runs the handler of an Asker.
type answerer[In, Out any] struct {
	handler func(context.Context, []In) ([]Out, error)
	find    marks.PartialFinder
	spares  sync.Pool // of *[]In
}

// inputsOf returns the items of questions, in spare if that has room.
func inputsOf[In, Out any](questions []Question[In, Out], spare []In) []In {
	if cap(spare) < len(questions) {
		spare = make([]In, len(questions))
	}
	inputs := spare[:len(questions)]
	for i := range questions {
		inputs[i] = questions[i].In
	}
	return inputs
}

// send notes the handler's outputs. They count only once the engine has settled their items.
func (a *answerer[In, Out]) send(ctx context.Context, _ Unkeyed, questions []Question[In, Out]) error {
	outputs, err := a.handler(ctx, inputsOf(questions, nil))
	return a.note(questions, outputs, err)
}

// sendReusing is send for a handler that does not keep its slice.
func (a *answerer[In, Out]) sendReusing(ctx context.Context, _ Unkeyed, questions []Question[In, Out]) error {
	inputs, ok := a.spares.Get().(*[]In)
	if !ok {
		inputs = new([]In)
	}
	*inputs = inputsOf(questions, *inputs)
	outputs, err := a.handler(ctx, slices.Clip(*inputs))
	err = a.note(questions, outputs, err) // first, since the outputs may be the inputs
	clear(*inputs)
	a.spares.Put(inputs)
	return err
}

func (a *answerer[In, Out]) note(questions []Question[In, Out], outputs []Out, err error) error {
	if err != nil {
		if reading := marks.ReadWith(a.find, err); len(reading.Partials) == 0 || len(reading.Beside) > 0 {
			return err // No item is delivered.
		}
	}
	if len(outputs) != len(questions) {
		return handlerFault("%d answers for %d items", len(outputs), len(questions))
	}
	for i := range questions {
		questions[i].result.answer().out = outputs[i]
	}
	return err
}

// callers implements engine.Callers, and so runs under the shell's lock.
type callers[In, Out any] struct {
	machine *engine.Machine[Unkeyed, Question[In, Out]]
}

func (callers[In, Out]) Started(questions []Question[In, Out]) {
	for i := range questions {
		questions[i].result.answer().started = true
	}
}

func (callers[In, Out]) Left(q Question[In, Out]) bool { return q.result.answer().left }

func (callers[In, Out]) Waits(q Question[In, Out]) bool { return q.result.answer().returns }

func (c callers[In, Out]) Settled(questions []Question[In, Out], err error, inDoubt bool) (returning int) {
	if err != nil && err != cause.ErrFull { //nolint:errorlint // The engine's own, for shedding.
		err = marks.OfItem(err, inDoubt)
	}
	for i := range questions {
		r := questions[i].result
		if r.answer().returns {
			returning++
		}
		if err == nil {
			r.answer().state.Store(delivered)
		} else {
			r.fail(err)
		}
		if r.block.selected != nil {
			c.machine.Wake(r.block.selected[r.index])
		}
		if i == len(questions)-1 || questions[i+1].result.block != r.block {
			c.machine.Wake(r.block.waiting.Swap(nil))
		}
	}
	return returning
}
