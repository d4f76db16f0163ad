package stream_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
)

func (r *rig) yields(records iter.Seq2[stream.Record, error], want string, wantErr error) {
	r.Helper()
	got, err := drain(records)
	r.is(err, wantErr)
	equal(r, got, want)
}

func (r *rig) follower(store stream.Store, from stream.Position, want string, wantErr error) (wait func()) {
	return start(func() { r.yields(stream.Follow(r.ctx, store, name, from), want, wantErr) })
}

func (r *rig) seal() { r.is(r.publisher(verbatim, stream.Config{}).Seal(r.ctx), nil) }

// beforeRead runs f just before the nth read from now.
func (r *rig) beforeRead(n int, f func()) {
	r.onRead = func() error {
		if n--; n == 0 {
			f()
		}
		return nil
	}
}

func TestRead(t *testing.T) {
	scenario(t, "stops at the end that it first saw", func(r *rig) {
		values := strings.Repeat("v ", 1500) + "end"
		r.write(values)
		r.beforeRead(2, func() { r.write("later") })
		r.yields(stream.Read(r.ctx, r, name, stream.Oldest()), values, nil)
	})
	scenario(t, "each iteration applies the position afresh", func(r *rig) {
		records := stream.Read(r.ctx, r, name, stream.Last(2))
		r.write("a b c")
		r.yields(records, "b c", nil)
		r.write("d")
		r.yields(records, "c d", nil)
	})
	scenario(t, "bad arguments", func(r *rig) {
		for _, from := range []stream.Position{stream.At(0), stream.At(-1), stream.Last(-1)} {
			r.yields(stream.Read(r.ctx, r, name, from), "", stream.ErrInvalid)
		}
		r.yields(stream.Follow(r.ctx, r, "", stream.Oldest()), "", stream.ErrInvalid)
		r.yields(stream.Follow(r.ctx, nil, name, stream.Oldest()), "", stream.ErrInvalid)
	})
	scenario(t, "rides out a short outage", func(r *rig) {
		r.write("a")
		r.onRead = func() error {
			if time.Since(r.began) < 9*time.Second {
				return errDown
			}
			return nil
		}
		r.yields(stream.Read(r.ctx, r, name, stream.Oldest()), "a", nil)
	})
	scenario(t, "gives up on a long one", func(r *rig) {
		r.onRead = func() error { return errDown }
		r.yields(stream.Read(r.ctx, r, name, stream.Oldest()), "", errDown)
		r.between(2*time.Minute, 2*time.Minute+time.Second)
	})
	scenario(t, "fails when trimming overtakes it", func(r *rig) {
		r.retain(stream.Retention{MaxRecords: 1001})
		r.write(strings.Repeat("v ", 1001))
		r.beforeRead(2, func() { r.write(strings.Repeat("w ", 1001)) })
		r.yields(stream.Read(r.ctx, r, name, stream.Oldest()), strings.Repeat("v ", 999)+"v", stream.ErrTrimmed)
	})
	for title, from := range map[string]stream.Position{"Oldest": stream.Oldest(), "Last": stream.Last(2)} {
		scenario(t, "never finds a busy stream empty from "+title, func(r *rig) {
			r.retain(stream.Retention{MaxRecords: 2})
			r.write("a b c")
			r.beforeRead(2, func() { r.write("d e") })
			got, err := drain(stream.Read(r.ctx, r, name, from))
			if got != "b c" && got != "d e" && !errors.Is(err, stream.ErrTrimmed) {
				r.Errorf("got %q and error %v, want two records or ErrTrimmed", got, err)
			}
		})
	}
}

// deaf is a store that loses every signal.
type deaf struct{ stream.Store }

func (deaf) Watch(context.Context, string) <-chan struct{} { return nil }

// switched reads from another store after a given time, under one stream ID.
type switched struct {
	stream.Store
	replica stream.Store
	when    time.Time
}

func (s switched) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	if time.Now().After(s.when) {
		s.Store = s.replica
	}
	page, err := s.Store.Read(ctx, name, from, limit)
	page.ID = "replicated"
	return page, err
}

func TestFollow(t *testing.T) {
	scenario(t, "wakes without delay", func(r *rig) {
		wait := r.follower(r, stream.End(), "a b", nil)
		r.write("a")
		sleep(0)
		r.write("b")
		r.seal()
		wait()
		r.at(0)
	})
	scenario(t, "polls for lost signals", func(r *rig) {
		wait := r.follower(deaf{r}, stream.Oldest(), "a", nil)
		r.write("a")
		r.seal()
		wait()
		r.between(0, time.Second)
	})
	scenario(t, "waits as long as its context", func(r *rig) {
		r.write("a")
		r.yields(stream.Follow(r.within(time.Hour), r, name, stream.Oldest()), "a", context.DeadlineExceeded)
		r.at(time.Hour)
	})
	scenario(t, "leaving the loop ends the watch", func(r *rig) {
		r.write("a b")
		store := &watched{Store: r}
		for range stream.Follow(r.ctx, store, name, stream.Oldest()) {
			r.is(store.ctx.Err(), nil)
			break
		}
		r.is(store.ctx.Err(), context.Canceled)
	})
	scenario(t, "does not run on into a new stream of the same name", func(r *rig) {
		r.retain(stream.Retention{IdleExpiry: 600 * time.Millisecond})
		r.write("a")
		wait := r.follower(deaf{r}, stream.Oldest(), "a", stream.ErrExpired)
		sleep(600 * time.Millisecond)
		r.write("x y")
		wait()
	})
	scenario(t, "notices a store that went back", func(r *rig) {
		r.write("a")
		replica := r.Memory
		r.Memory = stream.NewMemory()
		r.write("a b")
		r.follower(switched{r, replica, time.Now().Add(time.Minute)}, stream.Oldest(), "a b", stream.ErrLost)()
	})
}

type watched struct {
	stream.Store
	ctx context.Context
}

func (w *watched) Watch(ctx context.Context, name string) <-chan struct{} {
	w.ctx = ctx
	return w.Store.Watch(ctx, name)
}
