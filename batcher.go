package sheaf

import (
	"cmp"
	"context"
	"sync"

	"github.com/sheaf/sheaf/internal/cause"
)

// A Batcher is a [Buffer] that gives each item an answer of its own.
type Batcher[In, Out any] struct {
	handler func(context.Context, []In) ([]Out, error)
	sizeOf  func(In) int
	inputs  *sync.Pool // of *[]In, with ReuseBatches
	slots   int
	crowd   crowd
	shell   shell[unkeyed, call[In, Out]]
	supply  resultSupply[Out] // under the shell's lock
}

// A call is an item and the place for its answer.
type call[In, Out any] struct {
	in     In
	result Result[Out]
}

func inputOf[In, Out any](_ unkeyed, c call[In, Out]) In { return c.in }

func inputsOf[In, Out any](calls []call[In, Out]) []In {
	return appendExported(nil, unkeyed{}, calls, inputOf)
}

// NewBatcher returns a batcher that sends its batches to handler.
//
// With a nil error or a [PartialError], the handler must return one output for
// each input, in the same order; otherwise the batch fails permanently. All
// else is as for [New], but since each caller hears of its own failure, the
// defaults are one attempt and Discard, and neither the log nor a later Flush
// repeats it.
func NewBatcher[In, Out any](handler func(ctx context.Context, batch []In) ([]Out, error), cfg Config[In]) (*Batcher[In, Out], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	cfg.Retry.Attempts = cmp.Or(cfg.Retry.Attempts, 1)
	cfg.FailurePolicy = cmp.Or(cfg.FailurePolicy, Discard)
	settings, err := resolve[call[In, Out]](cfg)
	if err != nil {
		return nil, err
	}
	b := &Batcher[In, Out]{handler: handler, sizeOf: cfg.SizeOf, slots: settings.Runners}
	if cfg.ReuseBatches {
		b.inputs = &sync.Pool{New: func() any { return new([]In) }}
	}
	b.supply = resultSupply[Out]{desk: desk{&b.shell.mu, &b.shell.notifying}, batchSize: settings.Batch.Items}
	settings.Settled = b.resolve
	settings.Reuse = true // user code never sees the slices of calls
	hooks := unkeyedHooks(cfg, b.send, inputsOf)
	hooks.onIdle = b.supply.release
	if err := b.shell.init(settings, hooks); err != nil {
		return nil, err
	}
	return b, nil
}

// Do submits in and waits for its answer. It refuses a context that has ended.
// If ctx ends after the item was accepted, the item is still sent, and the
// error matches ErrInDoubt as well as the context's error.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In) (out Out, err error) {
	endless := ctx.Done() == nil
	if !endless && ctx.Err() != nil || b.shell.inside(ctx) {
		return out, b.refuseCall(ctx)
	}
	result, err := b.Submit(ctx, in)
	if err != nil {
		return out, err
	}
	// Returns are mispredicted after a goroutine switch, so the usual wait is
	// here and not two calls further down.
	if changed := result.changed(); changed != nil && endless {
		<-changed
		if a := &result.sheet.answers[result.index]; a.state.Load() == delivered {
			return a.out, nil
		}
	}
	return result.Wait(ctx)
}

// DoNow is like Do, but does not wait out MaxWait. The item goes as soon as a
// slot is free, so callers share a batch only while an earlier one is under way.
func (b *Batcher[In, Out]) DoNow(ctx context.Context, in In) (out Out, err error) {
	if ctx.Err() != nil || b.shell.inside(ctx) {
		return out, b.refuseCall(ctx)
	}
	result, err := b.Submit(ctx, in)
	if err != nil {
		return out, err
	}
	round, hurry := b.crowd.join()
	if hurry || b.slots > 1 {
		b.Hurry()
	}
	out, err = result.Wait(ctx)
	if b.crowd.leave(round) {
		b.Hurry()
	}
	return out, err
}

func (b *Batcher[In, Out]) refuseCall(ctx context.Context) error {
	if ctx.Err() != nil {
		return b.shell.refuse(1, cause.Ended(ctx))
	}
	return b.shell.refuse(1, ErrReentrant)
}

// Submit is like [Buffer.Add], and returns where the item's answer will be.
func (b *Batcher[In, Out]) Submit(ctx context.Context, in In) (Result[Out], error) {
	s, size := &b.shell, 0
	if b.sizeOf != nil {
		if size = b.sizeOf(in); !s.allows(size) {
			return Result[Out]{}, s.refuseSize(size, 1)
		}
	}
	now, supply := s.lockToAdd(), &b.supply
	if filled, expected := s.machine.Only.Filling(); filled == 0 || supply.left == 0 {
		supply.turn(filled, expected)
	}
	c := call[In, Out]{in, supply.next}
	supply.next.index++
	supply.left--
	if b.sizeOf == nil && !s.stamped && s.machine.Only.AppendUnsized(c) || s.machine.Append(unkeyed{}, c, size, now) {
		s.mu.Unlock()
	} else if err := s.addOne(ctx, unkeyed{}, c, size); err != nil {
		return Result[Out]{}, err
	}
	return c.result, nil
}

// TrySubmit is like Submit, but returns ErrFull where Submit would wait.
func (b *Batcher[In, Out]) TrySubmit(in In) (Result[Out], error) { return b.Submit(noWait, in) }

// SubmitAll is like [Buffer.AddAll], and returns a result for each item.
func (b *Batcher[In, Out]) SubmitAll(ctx context.Context, in ...In) ([]Result[Out], error) {
	calls, results := make([]call[In, Out], len(in)), make([]Result[Out], len(in))
	var current *sheet[Out]
	for i := range in {
		if i%maxSheet == 0 {
			current = newSheet[Out](&b.supply.desk, min(len(in)-i, maxSheet))
		}
		results[i] = Result[Out]{current, i % maxSheet}
		calls[i] = call[In, Out]{in[i], results[i]}
	}
	var sizeOf func(call[In, Out]) int
	if b.sizeOf != nil {
		sizeOf = func(c call[In, Out]) int { return b.sizeOf(c.in) }
	}
	if err := b.shell.addAll(ctx, unkeyed{}, calls, sizeOf); err != nil {
		return nil, err
	}
	return results, nil
}

// send runs the handler and notes its outputs. They count only once the engine
// has settled their items.
func (b *Batcher[In, Out]) send(ctx context.Context, _ unkeyed, calls []call[In, Out]) error {
	var inputs []In
	if b.inputs != nil {
		spare := b.inputs.Get().(*[]In)
		inputs = *spare
		defer func() {
			clear(inputs)
			*spare = inputs
			b.inputs.Put(spare)
		}()
	}
	if cap(inputs) < len(calls) {
		inputs = make([]In, len(calls))
	}
	inputs = inputs[:len(calls)]
	for i := range calls {
		inputs[i] = calls[i].in
	}

	outputs, err := b.handler(ctx, inputs)
	if err != nil {
		if partials, _ := instructions(err); len(partials) == 0 {
			return err
		}
	}
	if len(outputs) != len(calls) {
		return handlerFault("%d answers for %d items", len(outputs), len(calls))
	}
	for i := range calls {
		r := calls[i].result
		r.sheet.answers[r.index].out = outputs[i]
	}
	return err
}

// resolve is the engine's Settled hook.
func (b *Batcher[In, Out]) resolve(calls []call[In, Out], err error) {
	m := &b.shell.machine
	for i := range calls {
		s, index := calls[i].result.sheet, calls[i].result.index
		if err == nil {
			s.answers[index].state.Store(delivered)
		} else {
			s.fail(index, err)
		}
		if s.selected != nil {
			m.Wake(s.selected[index])
		}
		if i == len(calls)-1 || calls[i+1].result.sheet != s {
			m.Wake(s.waiting.Swap(nil))
		}
	}
}

// Flush is like [Buffer.Flush].
func (b *Batcher[In, Out]) Flush(ctx context.Context) error {
	return undelivered(b.shell.flush(ctx, nil), inputOf)
}

// Hurry is like [Buffer.Hurry].
func (b *Batcher[In, Out]) Hurry() { b.shell.hurry() }

// Close is like [Buffer.Close]. The results of what is left fail with an error
// that matches ErrClosed, and also ErrInDoubt if the handler has seen the item.
func (b *Batcher[In, Out]) Close(ctx context.Context) error {
	return undelivered(b.shell.close(ctx), inputOf)
}

// Cancel is like [Buffer.Cancel]. The results of the items that it returns
// fail with an error that matches context.Canceled.
func (b *Batcher[In, Out]) Cancel() []In { return cancel(&b.shell, nil, inputOf) }

// Resume is like [Buffer.Resume].
func (b *Batcher[In, Out]) Resume() { b.shell.resume(nil) }

// Len returns the number of items waiting.
func (b *Batcher[In, Out]) Len() int { return int(b.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (b *Batcher[In, Out]) Pending() bool { return b.shell.pending() }

// Stats returns the accounts.
func (b *Batcher[In, Out]) Stats() Stats { return b.shell.stats() }
