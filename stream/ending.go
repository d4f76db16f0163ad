package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/journal"
)

// The appends that end a stream have fixed sequences, so that each can be asked
// for again. An abort's is the higher, since it may follow a seal that failed.
const (
	sealSequence  = math.MaxInt64 - 1
	abortSequence = math.MaxInt64
)

type ending struct {
	sealed   bool // for certain
	aborting bool // perhaps in vain
}

// Seal closes the publisher and then ends the stream, even an empty one, so
// that its followers finish. If any value is unwritten it returns that failure
// and leaves the stream open, since readers take a sealed stream to be complete.
// Sealing a sealed stream is no error, but an aborted one gives ErrAborted.
func (p *Publisher[T]) Seal(ctx context.Context) error {
	if err := p.shut(ctx); err != nil && !p.failed.Load() {
		return err
	}
	receipt, err := p.finalReceipt()
	if p.failed.Load() {
		return cmp.Or(err, context.Cause(p.ended))
	}
	if err := p.seal(ctx, receipt.LastOffset); err != nil {
		return fmt.Errorf("sealing stream %q: %w", p.producer.name, err)
	}
	return nil
}

func (p *Publisher[T]) seal(ctx context.Context, last int64) error {
	p.mu.Lock()
	aborting, previous := p.ending.aborting, max(last, p.claimedAt)
	p.mu.Unlock()
	if aborting {
		return ErrAborted
	}
	sealer := p.producer // a copy, which knows the stream's end
	sealer.prepare(Append{Sequence: sealSequence, Previous: previous, Seal: true})
	if _, err := sealer.insist(ctx); err != nil && (!errors.Is(err, ErrSealed) || errors.Is(err, ErrAborted)) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ending.sealed = true
	return nil
}

// Abort closes the publisher and then ends the stream as failed: readers get its
// records, and then an [AbortError] with the first MaxReason bytes of reason.
// It does so even if values are unwritten, and then returns that failure too.
//
// A stream that has ended stays as it is, and so does one that has passed to another
// publisher. After a Seal that succeeded, Abort does nothing, so it can be deferred.
//
// It is often the end of ctx that calls for Abort, so it then still waits two seconds
// for the values, and two for the ending. If that is not yet written, it is retried
// in the background for Config.RetryFor.
func (p *Publisher[T]) Abort(ctx context.Context, reason string) error {
	p.mu.Lock()
	sealed := p.ending.sealed
	p.mu.Unlock()
	if sealed {
		return nil
	}
	closing, stop := linger(ctx)
	defer stop()
	unwritten := p.Close(closing)
	if p.ended.Err() == nil {
		return unwritten // from the publisher's own codec, or during another's Close
	}
	if failure := context.Cause(p.ended); reusedEpoch(failure) {
		return cmp.Or(unwritten, failure)
	}
	if err := p.abort(ctx, reason); err != nil && !errors.Is(err, ErrSealed) {
		return errors.Join(unwritten, fmt.Errorf("aborting stream %q: %w", p.producer.name, err))
	}
	return unwritten
}

func (p *Publisher[T]) abort(ctx context.Context, reason string) error {
	p.mu.Lock()
	p.ending.aborting = true
	// It vouches only for having written something. A stream that has lost part of
	// that has failed all the more, but one that knows none of it is another's.
	previous := min(max(p.progress.last, p.claimedAt), 1)
	p.mu.Unlock()
	if len(reason) > MaxReason {
		reason = strings.ToValidUTF8(reason[:MaxReason], "")
	}
	aborter := p.producer.aside(Append{Sequence: abortSequence, Previous: previous, Abort: true, Reason: reason})

	waiting, stop := linger(ctx)
	defer stop()
	outcome := make(chan error)
	go func() {
		err := cause.Protect(func() error {
			_, err := aborter.insist(context.WithoutCancel(ctx))
			return err
		})
		select {
		case outcome <- err:
		case <-waiting.Done():
			if err != nil && !errors.Is(err, ErrSealed) {
				p.journal.Log(journal.Entry{Level: slog.LevelError, Message: "a stream could not be aborted", Err: err})
			}
		}
	}()
	select {
	case err := <-outcome:
		return err
	case <-waiting.Done():
		return context.Cause(waiting)
	}
}

const lingerTime = 2 * time.Second

// linger returns a context that ends lingerTime after ctx, or from now if that has ended.
func linger(ctx context.Context) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = cause.Sleep(late, lingerTime) // cut short once nobody needs it
		cancel(context.Cause(ctx))
	})
	return late, func() {
		stop()
		cancel(nil)
	}
}
