package stream_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/stream"
)

func TestResending(t *testing.T) {
	scenario(t, "the identical append for two minutes", func(r *rig) {
		var sent []stream.Append
		r.onAppend = func(_ context.Context, a stream.Append) (int64, error) {
			sent = append(sent, a)
			r.write("other")
			return 0, errDown
		}
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b")
		r.flush(p, stream.Receipt{Unwritten: 2, InDoubt: 2}, errDown)
		r.between(2*time.Minute, 2*time.Minute+time.Second)
		if len(sent) < 120 || len(sent) > 170 {
			r.Errorf("got %d attempts, want 120 to 170", len(sent))
		}
		for _, a := range sent {
			equal(r, a, sent[0])
		}
	})
	scenario(t, "a silent store is given about as long", func(r *rig) {
		r.script(hang)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1, InDoubt: 1}, context.DeadlineExceeded)
		r.between(2*time.Minute, 2*time.Minute+6*time.Second)
	})
	scenario(t, "a process that was frozen tries again", func(r *rig) {
		r.script(func(ctx context.Context, a stream.Append) (int64, error) {
			time.Sleep(time.Hour)
			return hang(ctx, a)
		}, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
	})
	scenario(t, "each part has the whole time", func(r *rig) {
		r.limits.Records = 1
		r.script(hang, r.land, hang, r.land, hang, r.land, hang, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b c d")
		r.flush(p, stream.Receipt{LastOffset: 4}, nil)
		r.holds("a b c d")
	})
	for title, cfg := range map[string]stream.Config{
		"RetryFor": {RetryFor: 150 * time.Millisecond},
		"Attempts": {Retry: backoff.Policy{Attempts: 3}},
		"RetryIf":  {Retry: backoff.Policy{RetryIf: func(_ error, attempt int) bool { return attempt < 3 }}},
	} {
		scenario(t, "ends by "+title, func(r *rig) {
			r.script(failWith(errDown))
			cfg.Retry.Jitter = backoff.NoJitter
			p := r.publisher(verbatim, cfg)
			r.push(p, "a")
			r.flush(p, stream.Receipt{Unwritten: 1, InDoubt: 1}, errDown)
			r.at(150 * time.Millisecond)
		})
	}
	scenario(t, "honours RetryAfter", func(r *rig) {
		r.script(failWith(backoff.RetryAfter(3*time.Second, errDown)), r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		r.between(3*time.Second, 4*time.Second)
	})
}

func TestInDoubt(t *testing.T) {
	notWritten := errors.Join(stream.ErrNotWritten, errDown)
	for title, c := range map[string]struct {
		first, later error
		inDoubt      int64
	}{
		"never written":               {notWritten, notWritten, 0},
		"unknown, then not written":   {errDown, notWritten, 2},
		"not written, then unknown":   {notWritten, errDown, 2},
		"fenced":                      {stream.ErrFenced, stream.ErrFenced, 0},
		"unknown, then fenced":        {errDown, stream.ErrFenced, 2},
		"unknown, then sealed":        {errDown, stream.ErrSealed, 0},
		"fenced as the client resent": {notWritten, errors.Join(stream.ErrFenced, sheaf.ErrInDoubt), 2},
		"forgotten":                   {errDown, stream.ErrForgotten, 2},
	} {
		scenario(t, title, func(r *rig) {
			r.script(r.land, failWith(c.first), failWith(c.later))
			p := r.publisher(verbatim, stream.Config{MaxSize: 2})
			r.push(p, "a b c d e")
			r.flush(p, stream.Receipt{LastOffset: 2, Unwritten: 3, InDoubt: c.inDoubt}, c.later)
			r.unwritten(p, "c d e")
		})
	}
	scenario(t, "a store that cannot be read was never sent anything", func(r *rig) {
		r.onRead = func() error { return errDown }
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1}, errDown)
	})
}

func TestFailureIsFinal(t *testing.T) {
	for title, fail := range map[string]func() error{
		"error":   func() error { return backoff.Permanent(errCodec) },
		"Split":   func() error { return backoff.Permanent(sheaf.Split(errCodec)) },
		"partial": func() error { return backoff.Permanent(&sheaf.PartialError{Errs: map[int]error{1: errCodec}}) },
		"panic":   func() error { panic(errCodec) },
		"Goexit":  func() error { runtime.Goexit(); return nil },
	} {
		check := func(r *rig, p *publisher, want stream.Receipt, written, unwritten string) {
			r.push(p, "a b c d e f g")
			receipt, err := p.Flush(r.ctx)
			equal(r, receipt, want)
			r.counts(err, want)
			if title == "Goexit" {
				mentions(r, err, "Goexit")
			} else {
				mentions(r, err, errCodec.Error())
			}
			r.is(err, p.Push(r.ctx, "h"))
			r.unwritten(p, unwritten)
			sleep(time.Minute)
			r.holds(written)
		}
		scenario(t, "codec "+title, func(r *rig) {
			p := r.publisher(func(_ context.Context, values []string) ([][]byte, error) {
				if values[0] == "d" {
					return nil, fail()
				}
				return encode(values...), nil
			}, stream.Config{MaxSize: 3})
			check(r, p, stream.Receipt{LastOffset: 3, Unwritten: 4}, "a b c", "d e f g")
		})
		scenario(t, "store "+title, func(r *rig) {
			r.limits.Records = 2
			r.script(r.land, func(context.Context, stream.Append) (int64, error) { return 0, fail() }, r.land)
			check(r, r.publisher(verbatim, stream.Config{MaxSize: 5}), stream.Receipt{LastOffset: 2, Unwritten: 5, InDoubt: 2}, "a b", "c d e f g")
		})
	}
	scenario(t, "a codec is not retried", func(r *rig) {
		p := r.publisher(func(context.Context, []string) ([][]byte, error) { return nil, errCodec }, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1}, errCodec)
		r.at(0)
	})
	scenario(t, "a blocked Push hears of it", func(r *rig) {
		r.script(hang, failWith(stream.ErrSealed))
		p := r.publisher(verbatim, stream.Config{MaxSize: 1, MaxQueued: 1})
		r.push(p, "a b")
		r.is(p.Push(r.ctx, "c"), stream.ErrSealed)
		r.unwritten(p, "a b")
	})
}

func TestMarksInAPassingErrorChangeNothing(t *testing.T) {
	for title, err := range map[string]error{
		"Split":         sheaf.Split(errDown),
		"partial":       &sheaf.PartialError{Errs: map[int]error{1: errDown}},
		"empty partial": &sheaf.PartialError{},
	} {
		scenario(t, title, func(r *rig) {
			r.script(failWith(err), r.land)
			p := r.publisher(verbatim, stream.Config{})
			r.push(p, "a b c d")
			r.flush(p, stream.Receipt{LastOffset: 4}, nil)
			r.holds("a b c d")
		})
	}
}

func TestOnError(t *testing.T) {
	failing := func(r *rig, cfg stream.Config) *publisher {
		r.script(failWith(stream.ErrSealed))
		return r.publisher(verbatim, cfg)
	}
	scenario(t, "is called once and may use the publisher", func(r *rig) {
		var p *publisher
		calls := 0
		p = failing(r, stream.Config{OnError: func(ctx context.Context, err error) {
			r.is(err, stream.ErrSealed)
			r.unwritten(p, "a b")
			r.is(p.Close(ctx), stream.ErrSealed)
			p.Free()
			calls++
		}})
		r.push(p, "a b")
		sleep(time.Minute)
		equal(r, calls, 1)
	})
	scenario(t, "is silent when Flush hears", func(r *rig) {
		p := failing(r, stream.Config{OnError: func(_ context.Context, err error) { r.Errorf("OnError got %v", err) }})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1}, stream.ErrSealed)
		sleep(time.Minute)
	})
	for want, onError := range map[string]func(context.Context, error){
		"sealed": nil,
		"oops":   func(context.Context, error) { panic("oops") },
	} {
		scenario(t, "the log says "+want, func(r *rig) {
			var log strings.Builder
			r.push(failing(r, stream.Config{OnError: onError, Logger: slog.New(slog.NewTextHandler(&log, nil))}), "secret")
			sleep(time.Minute)
			if text := log.String(); !strings.Contains(text, want) || strings.Contains(text, "secret") {
				r.Errorf("got log %q, want %q in it and no value", text, want)
			}
		})
	}
}

func TestPublisherNoticesLoss(t *testing.T) {
	scenario(t, "of the whole stream", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		r.Memory = stream.NewMemory()
		r.write("x y")
		r.push(p, "b")
		r.flush(p, stream.Receipt{LastOffset: 1, Unwritten: 1}, stream.ErrLost)
		r.holds("x y")
	})
	scenario(t, "when it seals", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.is(p.Close(r.ctx), nil)
		r.Memory = stream.NewMemory()
		r.is(p.Seal(r.ctx), stream.ErrLost)
		equal(r, r.sealed(), false)
	})
	scenario(t, "when its predecessor has filled the hole", func(r *rig) {
		old := r.publisher(verbatim, stream.Config{Producer: "p", Epoch: 1})
		p := r.publisher(verbatim, stream.Config{Producer: "p", Epoch: 2})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		r.Memory = stream.NewMemory()
		r.push(old, "x")
		r.flush(old, stream.Receipt{LastOffset: 1}, nil)
		r.push(p, "b")
		r.flush(p, stream.Receipt{LastOffset: 1, Unwritten: 1}, stream.ErrLost)
		r.holds("x")
	})
}

func TestForgottenProducer(t *testing.T) {
	const crowd = 5000
	gather := func(r *rig) {
		for i := range crowd {
			_, err := r.land(r.ctx, stream.Append{Producer: strconv.Itoa(i), Epoch: 1, Sequence: 1, Records: encode("x")})
			r.is(err, nil)
		}
	}
	scenario(t, "goes on after a quiet spell", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		sleep(time.Minute)
		gather(r)
		r.push(p, "b")
		r.flush(p, stream.Receipt{LastOffset: crowd + 2}, nil)
	})
	scenario(t, "goes on if it is forgotten between two appends", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		gather(r)
		r.push(p, "b")
		r.flush(p, stream.Receipt{LastOffset: crowd + 2}, nil)
	})
	scenario(t, "does not write twice after the store's own resend", func(r *rig) {
		r.script(func(ctx context.Context, a stream.Append) (int64, error) {
			_, _ = r.land(ctx, a)
			gather(r)
			_, err := r.land(ctx, a)
			return 0, errors.Join(err, sheaf.ErrInDoubt)
		}, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1, InDoubt: 1}, stream.ErrForgotten)
	})
	scenario(t, "does not write twice", func(r *rig) {
		r.script(func(ctx context.Context, a stream.Append) (int64, error) {
			defer gather(r)
			return r.loseReply(ctx, a)
		}, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1, InDoubt: 1}, stream.ErrForgotten)
		equal(r, strings.Count(r.log(), "a"), 1)
	})
}
