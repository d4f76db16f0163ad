package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/journal"
)

// A Publisher writes values to one stream, in order and in batches. Its first
// failure is final: it writes nothing more, so that the stream has no gap.
// It is safe for concurrent use, and can be a member of a sheaf.Scope.
type Publisher[T any] struct {
	buffer  *sheaf.Buffer[T]
	codec   Codec[T]
	pump    *pump[T] // instead of a codec
	limits  Limits
	journal journal.Journal

	anonymous bool
	flushes   atomic.Int64 // calls of Flush and Close under way

	// ended is done once nothing more will be written. Its cause is the failure,
	// or ErrDone.
	ended  context.Context
	end    context.CancelCauseFunc
	failed atomic.Bool // spares Push a look at ended
	freed  context.Context
	free   context.CancelFunc

	// Only the handler touches these, until the buffer has closed.
	producer producer
	records  [][]byte // of the batch under way, and not yet written

	mu        sync.Mutex
	progress  progress
	sequence  int64  // of the latest append of records, or of the claim
	claimedAt int64  // the stream's end at the claim
	ending    ending // what has been asked of the stream
	unwritten []T    // once the buffer has closed on them
}

type progress struct {
	last    int64 // offset
	written int64 // values
	inDoubt int64
}

// A Receipt says how far a publisher has come.
type Receipt struct {
	// LastOffset is that of the last value known to be written, or 0.
	LastOffset int64

	// Unwritten counts the values that were pushed and are not known to be written.
	Unwritten int64

	// InDoubt says how many of those, from the front, may have landed all the
	// same. They did so all together or not at all.
	InDoubt int64
}

// NewPublisher returns a publisher for the named stream, which its first append
// makes if need be. With a nil codec, the caller does the encoding and must run
// the pump: see [Publisher.Take].
func NewPublisher[T any](store Store, name string, codec Codec[T], cfg Config) (*Publisher[T], error) {
	if err := checkSource(store, name); err != nil {
		return nil, err
	}
	anonymous := cfg.Producer == ""
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	p := &Publisher[T]{codec: codec, limits: store.Limits(), anonymous: anonymous}
	p.producer = producer{store: store, name: name, cfg: &cfg}
	p.ended, p.end = context.WithCancelCause(context.Background())
	p.freed, p.free = context.WithCancel(context.Background())
	if codec == nil {
		p.pump = new(pump[T])
		p.codec = p.pump.encode
	}
	p.journal.Name, p.journal.Logger = "stream", cfg.Logger
	settings := batching[T](cfg)
	settings.OnDrop = p.keep
	if cfg.OnError != nil {
		settings.OnError = func(context.Context, error) {
			// Not in the buffer's callback, for which Unwritten and Close would wait.
			go p.journal.Call("OnError", func() { cfg.OnError(context.Background(), context.Cause(p.ended)) })
		}
	}
	if p.buffer, err = sheaf.New(p.handle, settings); err != nil {
		return nil, err
	}
	return p, nil
}

func checkSource(store Store, name string) error {
	if store == nil {
		return fmt.Errorf("%w: the store is nil", ErrInvalid)
	}
	return CheckName(name)
}

// Push accepts all the values or, with an error, none. It returns at once while
// the backlog has room; ctx bounds only the wait for that. After a failure it
// returns that failure, and after Close sheaf.ErrClosed.
func (p *Publisher[T]) Push(ctx context.Context, values ...T) error {
	if !p.failed.Load() {
		var err error
		if len(values) == 1 {
			err = p.buffer.Add(ctx, values[0])
		} else {
			err = p.buffer.AddAll(ctx, values...)
		}
		if err == nil || !p.failed.Load() {
			return err
		}
	}
	return context.Cause(p.ended)
}

// Flush waits until every value pushed before it is written, the publisher
// fails or ctx ends. The receipt is valid in each case. The error is a
// *sheaf.UndeliveredError[T] that wraps the cause; for the values, see Unwritten.
func (p *Publisher[T]) Flush(ctx context.Context) (Receipt, error) {
	p.flushes.Add(1)
	defer p.flushes.Add(-1)
	covered := p.buffer.Stats().Accepted
	err := p.buffer.Flush(ctx)
	if err != nil && p.failed.Load() && !errors.Is(err, sheaf.ErrReentrant) {
		return p.finalReceipt()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	receipt := Receipt{LastOffset: p.progress.last, Unwritten: max(covered-p.progress.written, 0)}
	if receipt.Unwritten == 0 && !errors.Is(err, sheaf.ErrReentrant) {
		return receipt, nil
	}
	var left *sheaf.UndeliveredError[T]
	if errors.As(err, &left) {
		err = left.Err
	}
	receipt.InDoubt = min(p.progress.inDoubt, receipt.Unwritten)
	return receipt, unwrittenError[T](receipt, err)
}

// Close refuses further pushes and waits as Flush does. The stream stays open
// to other publishers. If ctx ends first, the publisher fails with what it still
// holds. Close returns nil only if every value that was pushed is written.
func (p *Publisher[T]) Close(ctx context.Context) error {
	if err := p.shut(ctx); !p.failed.Load() {
		return err
	}
	receipt, err := p.finalReceipt()
	if err != nil && ctx.Err() != nil { // The error of a deferred Close is seldom read.
		p.journal.Log(journal.Entry{Level: slog.LevelError, Message: "values left unwritten at Close", Count: int(receipt.Unwritten), Err: context.Cause(p.ended)})
		p.journal.Drain()
	}
	return err
}

// Free ends the publisher at once, without writing more. All that it holds
// counts as unwritten, a batch that the pump has taken included. After Close it
// does nothing, so it can be deferred.
func (p *Publisher[T]) Free() {
	p.fail(ErrFreed)
	p.free()
	_ = p.shut(p.freed)
	_, _ = p.finalReceipt() // waits, if another Close was under way
}

// Unwritten returns, in order, the values that a failed or freed publisher did
// not write. The first Receipt.InDoubt of them may be in the stream.
func (p *Publisher[T]) Unwritten() []T {
	if !p.failed.Load() {
		return nil
	}
	_, _ = p.finalReceipt()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.unwritten)
}

// Stats returns the accounts of the publisher's buffer.
func (p *Publisher[T]) Stats() sheaf.Stats { return p.buffer.Stats() }

// shut closes the buffer. Free cuts its wait short.
func (p *Publisher[T]) shut(ctx context.Context) error {
	p.flushes.Add(1)
	defer p.flushes.Add(-1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.freed, cancel)()
	err := p.buffer.Close(ctx)
	if err == nil {
		p.end(ErrDone)
	}
	return err
}

// fail ends the publisher with err, unless it has ended already.
func (p *Publisher[T]) fail(err error) {
	p.end(fmt.Errorf("stream %q: %w", p.producer.name, err))
	if context.Cause(p.ended) != ErrDone { //nolint:errorlint // A failure may wrap another publisher's ErrDone.
		p.failed.Store(true)
	}
}

// keep is the buffer's OnDrop. Under Halt, only its Close drops anything.
func (p *Publisher[T]) keep(_ context.Context, values []T, reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fail(errors.Unwrap(reason))
	// The running attempt may have written some, of which the buffer has not heard.
	p.unwritten = values[p.progress.written-p.buffer.Stats().Delivered:]
}

// finalReceipt is for a publisher that has ended. Closing its buffer takes no
// time then, and brings what it holds to keep.
func (p *Publisher[T]) finalReceipt() (Receipt, error) {
	_ = p.shut(context.Background())
	_ = p.buffer.Close(context.Background()) // waits for keep, even after Free
	p.mu.Lock()
	defer p.mu.Unlock()
	receipt := Receipt{p.progress.last, int64(len(p.unwritten)), p.progress.inDoubt}
	if receipt.Unwritten == 0 {
		return receipt, nil
	}
	return receipt, unwrittenError[T](receipt, context.Cause(p.ended))
}

func unwrittenError[T any](r Receipt, err error) error {
	return &sheaf.UndeliveredError[T]{Count: int(r.Unwritten), InDoubt: int(r.InDoubt), Err: err}
}
