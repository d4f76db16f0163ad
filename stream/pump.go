package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

// A Batch is some values for the pump to encode.
type Batch[T any] struct {
	ID     int64
	Values []T
}

// Take waits for the next batch of a publisher that has no codec. The caller
// encodes it, anywhere, and answers with Write or Fail. Until then, Take gives
// the same batch again. It goes on working while the publisher closes, and then
// returns ErrDone, or the publisher's failure.
func (p *Publisher[T]) Take(ctx context.Context) (Batch[T], error) {
	if p.pump == nil {
		return Batch[T]{}, errHasCodec
	}
	for p.ended.Err() == nil {
		o, offered := p.pump.look()
		if o != nil {
			return Batch[T]{o.id, slices.Clone(o.values)}, nil
		}
		select {
		case <-offered:
		case <-p.ended.Done():
		case <-ctx.Done():
			return Batch[T]{}, cause.Ended(ctx)
		}
	}
	return Batch[T]{}, context.Cause(p.ended)
}

// Write gives the records for the batch with the given ID, one for each value,
// and waits until they are written or the publisher fails. If ctx ends first,
// the write goes on, and must not be repeated. Write copies the records.
func (p *Publisher[T]) Write(ctx context.Context, id int64, records [][]byte) error {
	o, err := p.answer(id, encoding{records: frame.Clone(records)})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(p.ended, func() { stop(context.Cause(p.ended)) })()
	switch {
	case cause.Await(ctx, o.written):
		return nil
	case p.ended.Err() != nil:
		return context.Cause(p.ended)
	}
	return cause.Ended(ctx)
}

// Fail reports that the batch with the given ID cannot be encoded, which fails
// the publisher with reason.
func (p *Publisher[T]) Fail(id int64, reason error) error {
	if reason == nil {
		return fmt.Errorf("%w: Fail needs a reason", ErrPump)
	}
	_, err := p.answer(id, encoding{err: reason})
	if err == nil {
		<-p.ended.Done()
	}
	return err
}

var errHasCodec = fmt.Errorf("%w: the publisher has a codec", ErrPump)

func (p *Publisher[T]) answer(id int64, e encoding) (*offer[T], error) {
	switch {
	case p.pump == nil:
		return nil, errHasCodec
	case p.failed.Load():
		return nil, context.Cause(p.ended)
	}
	return p.pump.answer(id, e)
}

// A pump is a codec that has the caller do its work.
type pump[T any] struct {
	mu       sync.Mutex
	latest   *offer[T] // until it is written
	count    int64
	answered bool
	offered  chan struct{} // closed at the next offer, if anyone waits
}

type offer[T any] struct {
	id      int64
	values  []T
	reply   chan encoding
	written chan struct{}
}

type encoding struct {
	records [][]byte
	err     error
}

func (p *pump[T]) encode(ctx context.Context, values []T) ([][]byte, error) {
	p.mu.Lock()
	p.count++
	o := &offer[T]{p.count, values, make(chan encoding, 1), make(chan struct{})}
	p.latest, p.answered = o, false
	if p.offered != nil {
		close(p.offered)
		p.offered = nil
	}
	p.mu.Unlock()

	select {
	case e := <-o.reply:
		return e.records, e.err
	case <-ctx.Done():
		return nil, errors.Join(errors.New("the pump did not answer"), cause.Ended(ctx))
	}
}

// look returns the batch on offer, or a channel that tells of the next.
func (p *pump[T]) look() (*offer[T], <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest != nil && !p.answered {
		return p.latest, nil
	}
	if p.offered == nil {
		p.offered = make(chan struct{})
	}
	return nil, p.offered
}

func (p *pump[T]) answer(id int64, e encoding) (*offer[T], error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case id < 1 || id > p.count:
		return nil, fmt.Errorf("%w: there is no batch %d", ErrPump, id)
	case id < p.count || p.answered:
		return nil, fmt.Errorf("%w: batch %d has been answered already", ErrPump, id)
	}
	p.answered = true
	p.latest.reply <- e
	return p.latest, nil
}

func (p *pump[T]) written() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.latest.written)
	p.latest = nil
}
