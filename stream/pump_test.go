package stream_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
)

func (r *rig) take(p *publisher, want string) stream.Batch[string] {
	r.Helper()
	batch, err := p.Take(r.ctx)
	r.is(err, nil)
	equal(r, strings.Join(batch.Values, " "), want)
	return batch
}

func (r *rig) pumpEnds(p *publisher, want error) {
	r.Helper()
	_, err := p.Take(r.ctx)
	r.is(err, want)
}

func TestPump(t *testing.T) {
	scenario(t, "offers a batch again unchanged", func(r *rig) {
		p := r.publisher(nil, stream.Config{})
		defer p.Free()
		r.push(p, "a b")
		first := r.take(p, "a b")
		r.at(100 * time.Millisecond)
		clear(first.Values)
		r.push(p, "c")
		sleep(time.Hour)
		equal(r, r.take(p, "a b").ID, first.ID)
		r.is(p.Write(r.ctx, first.ID, encode("A", "B")), nil)
		r.holds("A B")
		r.take(p, "c")
	})
	scenario(t, "refuses calls out of place", func(r *rig) {
		p := r.publisher(nil, stream.Config{MaxSize: 1})
		r.is(p.Write(r.ctx, 1, encode("x")), stream.ErrPump)
		r.push(p, "a b")
		id := r.take(p, "a").ID
		for _, wrong := range []int64{-1, 0, id + 1} {
			r.is(p.Write(r.ctx, wrong, encode("x")), stream.ErrPump)
			r.is(p.Fail(wrong, errCodec), stream.ErrPump)
		}
		r.is(p.Fail(id, nil), stream.ErrPump)
		r.is(p.Write(r.ctx, id, encode("a")), nil)
		r.is(p.Write(r.ctx, id, encode("x")), stream.ErrPump)
		next := r.take(p, "b").ID
		r.is(p.Fail(id, errCodec), stream.ErrPump)
		r.is(p.Write(r.ctx, next, encode("b")), nil)
		r.holds("a b")
	})
	scenario(t, "is refused beside a codec", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.pumpEnds(p, stream.ErrPump)
		r.is(p.Write(r.ctx, 1, encode("x")), stream.ErrPump)
		r.is(p.Fail(1, errCodec), stream.ErrPump)
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
	})
	scenario(t, "an abandoned write goes on with its own copy", func(r *rig) {
		r.script(hang, r.land)
		p := r.publisher(nil, stream.Config{})
		r.push(p, "a")
		records := encode("a")
		r.is(p.Write(r.within(time.Second), r.take(p, "a").ID, records), context.DeadlineExceeded)
		clear(records[0])
		_, err := p.Take(r.within(time.Second))
		r.is(err, context.DeadlineExceeded)
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		r.holds("a")
	})
	scenario(t, "works while a scope closes the publisher", func(r *rig) {
		p := r.publisher(nil, stream.Config{MaxSize: 2})
		var scope sheaf.Scope
		r.is(scope.Add(p), nil)
		r.push(p, "a b c")
		closing := start(func() { r.is(scope.Close(r.ctx), nil) })
		r.is(p.Push(r.ctx, "d"), sheaf.ErrClosed)
		r.is(p.Write(r.ctx, r.take(p, "a b").ID, encode("a", "b")), nil)
		r.is(p.Write(r.ctx, r.take(p, "c").ID, encode("c")), nil)
		r.pumpEnds(p, stream.ErrDone)
		closing()
		r.holds("a b c")
	})
}

func TestPumpIsToldOfTheEnd(t *testing.T) {
	scenario(t, "Fail", func(r *rig) {
		p := r.publisher(nil, stream.Config{MaxSize: 1})
		r.push(p, "a b")
		r.is(p.Fail(r.take(p, "a").ID, errCodec), nil)
		r.pumpEnds(p, errCodec)
		r.flush(p, stream.Receipt{Unwritten: 2}, errCodec)
	})
	scenario(t, "a wrong record count", func(r *rig) {
		p := r.publisher(nil, stream.Config{})
		r.push(p, "a")
		err := p.Write(r.ctx, r.take(p, "a").ID, encode("a", "a"))
		mentions(r, err, "2 records")
		r.pumpEnds(p, err)
		r.flush(p, stream.Receipt{Unwritten: 1}, err)
		r.holds("")
	})
	scenario(t, "a refusal", func(r *rig) {
		r.script(failWith(stream.ErrSealed))
		p := r.publisher(nil, stream.Config{})
		r.push(p, "a")
		r.is(p.Write(r.ctx, r.take(p, "a").ID, encode("a")), stream.ErrSealed)
		r.pumpEnds(p, stream.ErrSealed)
	})
	scenario(t, "Free with a batch taken and a Flush waiting", func(r *rig) {
		p := r.publisher(nil, stream.Config{})
		r.push(p, "a b")
		id := r.take(p, "a b").ID
		flushing := start(func() { r.flush(p, stream.Receipt{Unwritten: 2}, stream.ErrFreed) })
		p.Free()
		flushing()
		r.is(p.Write(r.ctx, id, encode("a", "b")), stream.ErrFreed)
		r.unwritten(p, "a b")
		r.holds("")
	})
	scenario(t, "Free while Take waits", func(r *rig) {
		p := r.publisher(nil, stream.Config{})
		taking := start(func() { r.pumpEnds(p, stream.ErrFreed) })
		p.Free()
		taking()
	})
	scenario(t, "a Close that runs out of time", func(r *rig) {
		for range 500 { // the closing buffer and the waiting batch race to name the cause
			p := r.publisher(nil, stream.Config{})
			r.push(p, "a")
			r.is(p.Close(r.within(time.Second)), context.DeadlineExceeded)
			r.pumpEnds(p, context.DeadlineExceeded)
			r.unwritten(p, "a")
			if r.Failed() {
				return
			}
		}
	})
}
