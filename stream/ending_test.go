package stream_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/stream"
)

func (r *rig) abortedFor(reason, values string) {
	r.Helper()
	got, err := drain(stream.Follow(r.ctx, r.Memory, name, stream.Oldest()))
	var aborted *stream.AbortError
	if !errors.As(err, &aborted) || aborted.Reason != reason || got != values {
		r.Errorf("a follower got %q and error %v, want %q and an abort for %q", got, err, values, reason)
	}
}

func (r *rig) ended() context.Context {
	ctx, cancel := context.WithCancel(r.ctx)
	cancel()
	return ctx
}

func TestAbort(t *testing.T) {
	scenario(t, "writes what waits, even if its context has ended", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b")
		r.is(p.Abort(r.ended(), "canceled"), nil)
		r.abortedFor("canceled", "a b")
		r.is(p.Push(r.ctx, "c"), sheaf.ErrClosed)
		r.at(0)
	})
	scenario(t, "outlasts its context by four seconds at most", func(r *rig) {
		r.onAppend = hang
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.is(p.Abort(r.within(time.Second), "why"), context.DeadlineExceeded)
		r.at(5 * time.Second)
		sleep(3 * time.Minute) // by when it has given up
	})
	scenario(t, "goes on in the background through a failover", func(r *rig) {
		r.onAppend = func(ctx context.Context, a stream.Append) (int64, error) {
			if time.Since(r.began) < 30*time.Second {
				return hang(ctx, a)
			}
			return r.land(ctx, a)
		}
		r.is(r.publisher(verbatim, stream.Config{}).Abort(r.ended(), "why"), context.Canceled)
		r.at(2 * time.Second)
		r.abortedFor("why", "")
	})
	scenario(t, "leaves a new stream of the same name alone", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		r.Memory = stream.NewMemory()
		r.write("another's")
		r.is(p.Abort(r.ctx, "why"), stream.ErrLost)
		equal(r, r.sealed(), false)
	})
	scenario(t, "leaves the stream to a publisher that had the epoch first", func(r *rig) {
		cfg := stream.Config{Producer: "p", Epoch: 1}
		owner, claiming, pushing := r.publisher(verbatim, cfg), r.publisher(verbatim, cfg), r.publisher(verbatim, cfg)
		r.push(owner, "a")
		r.is(owner.Close(r.ctx), nil)
		_, err := claiming.Claim(r.ctx)
		r.is(err, stream.ErrConflict)
		r.push(pushing, "b")
		for _, p := range []*publisher{claiming, pushing} {
			r.is(p.Abort(r.ctx, "why"), stream.ErrConflict)
		}
		equal(r, r.sealed(), false)
	})
	scenario(t, "calls no store after a seal", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.is(p.Seal(r.ctx), nil)
		r.onAppend = failWith(errDown)
		r.is(p.Abort(r.ctx, "deferred"), nil)
		r.holds("a")
	})
	scenario(t, "leaves a seal whose reply was lost", func(r *rig) {
		r.script(func(ctx context.Context, a stream.Append) (int64, error) {
			_, err := r.loseReply(ctx, a)
			return 0, backoff.Permanent(err)
		}, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.is(p.Seal(r.ctx), errDown)
		r.is(p.Abort(r.ctx, "deferred"), nil)
		r.yields(stream.Follow(r.ctx, r, name, stream.Oldest()), "", nil)
	})
	scenario(t, "ends the stream of a failed publisher, and returns its failure", func(r *rig) {
		r.limits.RecordBytes = 3
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a enormous b")
		r.is(p.Seal(r.ctx), stream.ErrTooLarge)
		err := p.Abort(r.ctx, "failed")
		r.counts(err, stream.Receipt{Unwritten: 2})
		r.abortedFor("failed", "a")
	})
	scenario(t, "shuts out an append that is still on its way", func(r *rig) {
		var late stream.Append
		r.script(func(_ context.Context, a stream.Append) (int64, error) {
			late = a
			return 0, backoff.Permanent(errDown)
		}, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.is(p.Abort(r.ctx, "why"), errDown)
		_, err := r.land(r.ctx, late)
		r.is(err, stream.ErrStale)
		r.abortedFor("why", "")
	})
	scenario(t, "after Free writes no value", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		p.Free()
		r.is(p.Abort(r.ctx, "why"), stream.ErrFreed)
		r.abortedFor("why", "")
	})
	scenario(t, "keeps its first reason, and cannot be sealed", func(r *rig) {
		r.script(failWith(errDown), r.loseReply, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.is(p.Abort(r.ctx, "first"), nil)
		r.is(p.Abort(r.ctx, "second"), nil)
		r.is(p.Seal(r.ctx), stream.ErrAborted)
		r.abortedFor("first", "")
	})
	scenario(t, "cuts a long reason between characters", func(r *rig) {
		r.is(r.publisher(verbatim, stream.Config{}).Abort(r.ctx, strings.Repeat("流", stream.MaxReason)), nil)
		r.abortedFor(strings.Repeat("流", stream.MaxReason/3), "")
	})
	scenario(t, "is not told to a read that began before it", func(r *rig) {
		values := strings.Repeat("v ", 1500) + "end"
		r.write(values)
		r.beforeRead(2, func() { r.is(r.publisher(verbatim, stream.Config{}).Abort(r.ctx, "later"), nil) })
		r.yields(stream.Read(r.ctx, r, name, stream.Oldest()), values, nil)
	})
}

func TestClaim(t *testing.T) {
	named := func(r *rig, epoch int64) *publisher {
		return r.publisher(verbatim, stream.Config{Producer: "p", Epoch: epoch})
	}
	claims := func(r *rig, p *publisher, want int64, wantErr error) {
		r.Helper()
		last, err := p.Claim(r.ctx)
		r.is(err, wantErr)
		equal(r, last, want)
	}
	scenario(t, "retries, and can be repeated", func(r *rig) {
		r.write("a b")
		r.script(failWith(errDown), r.loseReply, r.land)
		p := named(r, 2)
		claims(r, p, 2, nil)
		claims(r, p, 2, nil)
		r.flush(p, stream.Receipt{}, nil)
		r.push(p, "c")
		r.is(p.Seal(r.ctx), nil)
		r.holds("a b c")
	})
	scenario(t, "is refused", func(r *rig) {
		claims(r, r.publisher(verbatim, stream.Config{}), 0, stream.ErrInvalid)
		p := named(r, 2)
		r.push(p, "a")
		claims(r, p, 0, stream.ErrInvalid)
		r.is(p.Close(r.ctx), nil)
		claims(r, named(r, 1), 0, stream.ErrFenced)
		claims(r, named(r, 2), 0, stream.ErrConflict)
		p = named(r, 3)
		r.is(p.Seal(r.ctx), nil)
		claims(r, p, 0, sheaf.ErrClosed)
		claims(r, named(r, 4), 0, stream.ErrSealed)
	})
	scenario(t, "that is lost fails the next append", func(r *rig) {
		old := stream.Append{Producer: "p", Epoch: 1, Sequence: 1, Records: encode("a")}
		_, _ = r.land(r.ctx, old)
		p := named(r, 2)
		claims(r, p, 1, nil)

		r.Memory = stream.NewMemory() // a replica that has only the first append
		_, _ = r.land(r.ctx, old)
		r.push(p, "b")
		r.flush(p, stream.Receipt{Unwritten: 1}, stream.ErrLost)
	})
}
