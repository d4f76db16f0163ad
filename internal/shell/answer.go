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
	spares  *sync.Pool // of *[]In, if the handler's slices may be reused
}

func newAnswerer[In, Out any](handler func(context.Context, []In) ([]Out, error), find marks.PartialFinder, reuse bool) *answerer[In, Out] {
	a := &answerer[In, Out]{handler: handler, find: find}
	if reuse {
		a.spares = &sync.Pool{New: func() any { return new([]In) }}
	}
	return a
}

func appendInputs[In, Out any](inputs []In, questions []Question[In, Out]) []In {
	inputs = slices.Grow(inputs, len(questions))
	for i := range questions {
		inputs = append(inputs, questions[i].In)
	}
	return inputs
}

// send notes the handler's outputs. They count only once the engine has settled their items.
func (a *answerer[In, Out]) send(ctx context.Context, _ Unkeyed, questions []Question[In, Out]) error {
	var inputs []In
	if a.spares != nil {
		spare := a.spares.Get().(*[]In)
		inputs = *spare
		defer func() {
			clear(inputs)
			*spare = inputs[:0]
			a.spares.Put(spare)
		}()
	}
	inputs = appendInputs(inputs, questions)

	outputs, err := a.handler(ctx, inputs)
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
