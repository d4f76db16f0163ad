package sheaf

import (
	"context"

	"github.com/sheaf/sheaf/internal/shell"
)

// A Batcher is a [Buffer] that gives each item an answer of its own.
type Batcher[In, Out any] struct {
	asker shell.Asker[In, Out]
}

// NewBatcher returns a batcher that sends its batches to handler.
//
// With a nil error or a [PartialError], the handler must return one output for
// each input, in the same order; otherwise the batch fails permanently. All
// else is as for [New], but since each caller hears of its own failure, the
// defaults are one attempt and Discard, and neither the log nor a later Flush
// repeats it. Any setting in Retry brings the usual five attempts.
func NewBatcher[In, Out any](handler func(ctx context.Context, batch []In) ([]Out, error), cfg Config[In]) (*Batcher[In, Out], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	b := new(Batcher[In, Out])
	if err := b.asker.Init(settingsOf(cfg), handler, cfg.hooks()); err != nil {
		return nil, err
	}
	return b, nil
}

// Do submits in and waits for its answer. It refuses a context that has ended.
//
// If ctx ends before the item's batch starts, the item is withdrawn and never
// sent, and counts as cancelled. If it ends later, the item goes on, and the
// error matches ErrInDoubt as well as the context's error. For an item that must
// be sent either way, use Submit.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In) (Out, error) {
	return b.asker.Do(ctx, in, false)
}

// DoNow is like Do, but does not wait out MaxWait. The item goes as soon as a
// slot is free, so callers share a batch only while an earlier one is under way.
func (b *Batcher[In, Out]) DoNow(ctx context.Context, in In) (Out, error) {
	return b.asker.Do(ctx, in, true)
}

// Submit is like [Buffer.Add], and returns where the item's answer will be.
func (b *Batcher[In, Out]) Submit(ctx context.Context, in In) (Result[Out], error) {
	result, err := b.asker.Submit(ctx, in)
	return Result[Out]{result}, err
}

// TrySubmit is like Submit, but returns ErrFull where Submit would wait.
func (b *Batcher[In, Out]) TrySubmit(in In) (Result[Out], error) { return b.Submit(shell.NoWait, in) }

// SubmitAll is like [Buffer.AddAll], and returns a result for each item.
func (b *Batcher[In, Out]) SubmitAll(ctx context.Context, in ...In) ([]Result[Out], error) {
	results := make([]Result[Out], len(in))
	if err := b.asker.SubmitAll(ctx, in, func(i int, result shell.Result[Out]) { results[i].place = result }); err != nil {
		return nil, err
	}
	return results, nil
}

// Flush is like [Buffer.Flush].
func (b *Batcher[In, Out]) Flush(ctx context.Context) error {
	return undelivered(b.asker.Flush(ctx, nil), inputOf)
}

// Hurry is like [Buffer.Hurry].
func (b *Batcher[In, Out]) Hurry() { b.asker.Hurry(shell.Unkeyed{}) }

// Close is like [Buffer.Close]. The results of what is left fail with an error
// that matches ErrClosed, and also ErrInDoubt if the handler has seen the item.
func (b *Batcher[In, Out]) Close(ctx context.Context) error {
	return undelivered(b.asker.Close(ctx), inputOf)
}

// Cancel is like [Buffer.Cancel]. The results of the items that it returns
// fail with an error that matches context.Canceled.
func (b *Batcher[In, Out]) Cancel() []In { return exported(b.asker.Cancel(nil), inputOf) }

// Resume is like [Buffer.Resume].
func (b *Batcher[In, Out]) Resume() { b.asker.Resume(nil) }

// Len returns the number of items waiting.
func (b *Batcher[In, Out]) Len() int { return int(b.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (b *Batcher[In, Out]) Pending() bool { return b.asker.Pending() }

// Stats returns the accounts.
func (b *Batcher[In, Out]) Stats() Stats { return Stats(b.asker.Stats()) }

func inputOf[In, Out any](_ shell.Unkeyed, q shell.Question[In, Out]) In { return q.In }
