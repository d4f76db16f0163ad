package shell

import (
	"context"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// An Asker is a shell that gives each item an answer of its own.
type Asker[In, Out any] struct {
	Shell[Unkeyed, Question[In, Out]]
	supply resultSupply[Out] // under the shell's lock
	sizeOf func(In) int
}

// A Question is an item and the place for its answer.
type Question[In, Out any] struct {
	In     In
	result Result[Out]
}

// Unattended is embedded in an Asker's item type if callers often ignore their
// results. Its losses are then reported as a buffer's are, except to a waiting DoNow.
type Unattended struct{}

func (Unattended) isUnattended() {}

type unattended interface{ isUnattended() }

// Init prepares a zero Asker, or returns what is wrong with the settings. The
// handler takes the place of hooks.Send.
func (a *Asker[In, Out]) Init(settings Settings, handler func(context.Context, []In) ([]Out, error), hooks Hooks[Unkeyed, In]) error {
	answerer := &answerer[In, Out]{handler: handler, find: hooks.Partial}
	own := Hooks[Unkeyed, Question[In, Out]]{Send: answerer.send, OnError: hooks.OnError, Observer: hooks.Observer, Partial: hooks.Partial}
	if settings.ReuseBatches {
		own.Send = answerer.sendReusing
	}
	if hooks.SizeOf != nil {
		own.SizeOf = func(q Question[In, Out]) int { return hooks.SizeOf(q.In) }
	}
	if hooks.OnDrop != nil {
		own.OnDrop = func(ctx context.Context, key Unkeyed, questions []Question[In, Out], lost *engine.Tally) {
			hooks.OnDrop(ctx, key, inputsOf(questions, nil), lost)
		}
	}
	cfg, err := resolve(settings.forAnswers(), &own)
	if err != nil {
		return err
	}
	cfg.Callers = callers[In, Out]{&a.machine}
	_, cfg.Unattended = any(*new(In)).(unattended)
	cfg.Reuse = true // User code never sees the slices of questions.
	a.sizeOf = hooks.SizeOf
	a.supply = resultSupply[Out]{owner: resultOwner{&a.mu, &a.node}, batchSize: cfg.Batch.Items}
	a.onIdle = a.supply.release
	a.prepare(cfg, settings, own)
	a.watch()
	return nil
}

// Submit is Add, and returns where the item's answer will be.
func (a *Asker[In, Out]) Submit(ctx context.Context, in In) (Result[Out], error) {
	result, _, err := a.submit(ctx, in, false)
	return result, err
}

func (a *Asker[In, Out]) submit(ctx context.Context, in In, due bool) (_ Result[Out], size int, err error) {
	if a.sizeOf != nil {
		if size = a.sizeOf(in); !a.allows(size) {
			return Result[Out]{}, 0, a.refuseSize(size, 1)
		}
	}
	if !a.mu.TryLock() {
		a.mu.StandBack()
	}
	supply := &a.supply
	if filled, expected := a.machine.Filling(); filled == 0 || supply.places == 0 {
		supply.beginBlock(filled, expected)
	}
	q := Question[In, Out]{in, supply.next}
	supply.next.index++
	supply.places--
	var appended bool
	switch {
	case due:
		q.result.answer().returns = a.machine.AwaitsCallers()
	case a.sizeOf == nil:
		appended = a.machine.AppendPlain(q)
	default:
		appended = a.machine.Append(Unkeyed{}, q, size)
	}
	a.mu.Unlock()
	if !appended {
		if err := a.admitOne(ctx, Unkeyed{}, q, size, engine.Manner[Unkeyed, Question[In, Out]]{Due: due}); err != nil {
			return Result[Out]{}, 0, err
		}
	}
	return q.result, size, nil
}

// SubmitAll is AddAll, and passes the result of each item to yield if it returns nil.
func (a *Asker[In, Out]) SubmitAll(ctx context.Context, in []In, yield func(i int, result Result[Out])) error {
	questions := make([]Question[In, Out], len(in))
	var block *resultBlock[Out]
	for i := range in {
		if i%maxBlock == 0 {
			block = a.supply.newBlock(min(len(in)-i, maxBlock))
		}
		questions[i] = Question[In, Out]{in[i], Result[Out]{block, i % maxBlock}}
	}
	if err := a.AddAll(ctx, Unkeyed{}, questions); err != nil {
		return err
	}
	for i := range questions {
		yield(i, questions[i].result)
	}
	return nil
}

// Regardless returns a context with which Do, when that ends, leaves its item to be sent.
func Regardless(ctx context.Context) context.Context { return regardless{ctx} }

type regardless struct{ context.Context }

// Do submits in, which with due does not wait out MaxWait, and waits for its answer.
func (a *Asker[In, Out]) Do(ctx context.Context, in In, due bool) (out Out, err error) {
	ended := ctx.Done()
	if ended != nil && ctx.Err() != nil {
		return out, a.Refuse(1, cause.Ended(ctx))
	}
	if caller := callOf(ctx); caller != nil {
		if !caller.beginWait(&a.node, a.node.slots) {
			return out, a.Refuse(1, cause.ErrReentrant)
		}
		defer caller.endWait(&a.node)
	}
	result, size, err := a.submit(ctx, in, due)
	if err != nil {
		return out, err
	}
	// Returns are mispredicted after a goroutine switch, so the usual wait is
	// here and not two calls further down.
	if changed := result.changed(); changed != nil && ended == nil {
		<-changed
	}
	if result.answer().state.Load() == open && !result.await(ctx) {
		if err := a.leave(ctx, result, size); err != nil {
			return out, err
		}
	}
	if result.answer().returns { // Only this goroutine writes it.
		a.mu.LockBriefly()
		a.machine.Returned(a.clock)
		a.unlock()
	}
	return result.read()
}

// leave is for a caller of Do whose context has ended. It returns that caller's
// error, or nil if the answer has come after all.
func (a *Asker[In, Out]) leave(ctx context.Context, result Result[Out], size int) error {
	err := cause.Ended(ctx)
	_, mustGo := ctx.(regardless)
	now := a.lock()
	defer a.unlock()
	answer := result.answer()
	if answer.state.Load() != open {
		return nil
	}
	answer.returns, answer.left = false, !mustGo
	switch {
	case mustGo:
	case answer.started:
		a.machine.Deserted(now)
	default:
		a.machine.Withdraw(size, now)
		return err
	}
	return cause.Chain(cause.ErrInDoubt, err)
}
