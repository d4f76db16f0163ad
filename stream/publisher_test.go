package stream_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/hint"
)

func TestBatching(t *testing.T) {
	scenario(t, "a value waits 100 ms", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		sleep(99 * time.Millisecond)
		r.push(p, "b")
		r.holds("")
		sleep(time.Millisecond)
		r.holds("a b")
	})
	scenario(t, "NoWait", func(r *rig) {
		r.push(r.publisher(verbatim, stream.Config{MaxWait: stream.NoWait}), "a")
		sleep(0)
		r.holds("a")
	})
	scenario(t, "1000 values make a batch", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, strings.Repeat("v ", 1001))
		sleep(0)
		equal(r, strings.Count(r.log(), "v"), 1000)
		r.flush(p, stream.Receipt{LastOffset: 1001}, nil)
	})
	scenario(t, "one batch is in flight and a full backlog blocks", func(r *rig) {
		r.script(hang, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, strings.Repeat("v ", 1000))
		r.push(p, strings.Repeat("v ", 10_000))
		r.at(0)
		r.is(p.Push(r.within(time.Second), "refused"), context.DeadlineExceeded)
		r.holds("")
		r.push(p, "v")
		r.flush(p, stream.Receipt{LastOffset: 11_001}, nil)
	})
	scenario(t, "nothing pushed makes no stream", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "")
		r.flush(p, stream.Receipt{}, nil)
		r.is(p.Close(r.ctx), nil)
		_, err := r.Read(r.ctx, name, 1, 0)
		r.is(err, stream.ErrNotFound)
	})
	scenario(t, "a batch is split by count and by bytes", func(r *rig) {
		r.limits = stream.Limits{Records: 3, RecordBytes: 4, Bytes: 5}
		var parts []int
		r.onAppend = func(ctx context.Context, a stream.Append) (int64, error) {
			parts = append(parts, len(a.Records))
			return r.land(ctx, a)
		}
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b c d eeee fff ggg")
		r.flush(p, stream.Receipt{LastOffset: 7}, nil)
		r.holds("a b c d eeee fff ggg")
		equal(r, parts, []int{3, 2, 1, 1})
	})
}

func TestFlush(t *testing.T) {
	scenario(t, "gives the publisher's own last offset", func(r *rig) {
		r.write("x")
		p := r.publisher(verbatim, stream.Config{})
		r.flush(p, stream.Receipt{}, nil)
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 2}, nil)
		r.write("y")
		r.flush(p, stream.Receipt{LastOffset: 2}, nil)
		r.at(0)
	})
	scenario(t, "giving up cancels nothing", func(r *rig) {
		r.limits.Records = 2
		r.script(r.land, hang, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b c d e")
		r.flushUntil(r.within(time.Second), p, stream.Receipt{LastOffset: 2, Unwritten: 3, InDoubt: 2}, context.DeadlineExceeded)
		r.unwritten(p, "")
		r.push(p, "f")
		r.flush(p, stream.Receipt{LastOffset: 6}, nil)
		r.holds("a b c d e f")
	})
	scenario(t, "giving up during a Close still counts", func(r *rig) {
		r.script(hang, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b")
		closing := start(func() { r.is(p.Close(r.ctx), nil) })
		r.flushUntil(r.within(time.Second), p, stream.Receipt{Unwritten: 2, InDoubt: 2}, context.DeadlineExceeded)
		closing()
	})
	scenario(t, "from the codec is refused", func(r *rig) {
		var p *publisher
		p = r.publisher(func(ctx context.Context, values []string) ([][]byte, error) {
			_, err := p.Flush(ctx)
			r.is(err, sheaf.ErrReentrant)
			r.is(p.Close(ctx), sheaf.ErrReentrant)
			r.is(p.Seal(ctx), sheaf.ErrReentrant)
			return encode(values...), nil
		}, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
	})
}

func TestClose(t *testing.T) {
	scenario(t, "writes and leaves the stream open", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.is(p.Close(r.ctx), nil)
		p.Free()
		r.is(p.Close(r.ctx), nil)
		r.is(p.Push(r.ctx, "b"), sheaf.ErrClosed)
		r.flush(p, stream.Receipt{LastOffset: 1}, nil)
		r.write("x")
		r.holds("a x")
		r.at(0)
	})
	for title, before := range map[string]func(*rig, *publisher){
		"reports a new failure":      func(*rig, *publisher) {},
		"reports an unheard failure": func(*rig, *publisher) { sleep(time.Second) },
		"reports even after a look":  func(r *rig, p *publisher) { sleep(time.Second); r.unwritten(p, "a") },
		"reports even after a Flush": func(r *rig, p *publisher) { r.flush(p, stream.Receipt{Unwritten: 1}, stream.ErrSealed) },
		"reports even after a Push":  func(r *rig, p *publisher) { sleep(time.Second); r.is(p.Push(r.ctx, "b"), stream.ErrSealed) },
	} {
		scenario(t, title, func(r *rig) {
			r.script(failWith(stream.ErrSealed))
			p := r.publisher(verbatim, stream.Config{})
			r.push(p, "a")
			before(r, p)
			r.is(p.Close(r.ctx), stream.ErrSealed)
			r.flush(p, stream.Receipt{Unwritten: 1}, stream.ErrSealed)
		})
	}
	scenario(t, "at its deadline hands back what is left", func(r *rig) {
		r.limits.Records = 2
		r.script(r.land, hang)
		p := r.publisher(verbatim, stream.Config{MaxSize: 5})
		r.push(p, "a b c d e f")
		err := p.Close(r.within(time.Second))
		r.at(time.Second)
		want := stream.Receipt{LastOffset: 2, Unwritten: 4, InDoubt: 2}
		r.is(err, context.DeadlineExceeded)
		r.counts(err, want)
		r.flush(p, want, context.DeadlineExceeded)
		r.unwritten(p, "c d e f")
	})
	scenario(t, "a second one that gives up fails nothing", func(r *rig) {
		r.script(hang, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		first := start(func() { r.is(p.Close(r.ctx), nil) })
		r.is(p.Close(r.within(time.Second)), context.DeadlineExceeded)
		first()
		r.holds("a")
	})
}

func TestSeal(t *testing.T) {
	scenario(t, "writes first and can be repeated", func(r *rig) {
		r.script(r.land, r.loseReply, r.land)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		r.is(p.Seal(r.ctx), nil)
		r.is(p.Seal(r.ctx), nil)
		r.is(r.publisher(verbatim, stream.Config{}).Seal(r.ctx), nil)
		r.is(p.Push(r.ctx, "b"), sheaf.ErrClosed)
		r.holds("a")
		equal(r, r.sealed(), true)
	})
	scenario(t, "leaves an incomplete stream open", func(r *rig) {
		r.script(r.land, failWith(stream.ErrFormat), r.land)
		p := r.publisher(verbatim, stream.Config{MaxSize: 1})
		r.push(p, "a b")
		r.flush(p, stream.Receipt{LastOffset: 1, Unwritten: 1}, stream.ErrFormat)
		r.is(p.Seal(r.ctx), stream.ErrFormat)
		equal(r, r.sealed(), false)
	})
	scenario(t, "can be tried again after an outage", func(r *rig) {
		r.script(failWith(errDown))
		p := r.publisher(verbatim, stream.Config{})
		r.is(p.Seal(r.ctx), errDown)
		r.between(2*time.Minute, 2*time.Minute+time.Second)
		r.script(r.land)
		r.is(p.Seal(r.ctx), nil)
		equal(r, r.sealed(), true)
	})
	scenario(t, "is refused after Free", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		p.Free()
		r.is(p.Seal(r.ctx), stream.ErrFreed)
		equal(r, r.sealed(), false)
	})
}

func TestFree(t *testing.T) {
	scenario(t, "writes nothing", func(r *rig) {
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a b")
		p.Free()
		p.Free()
		r.is(p.Close(r.ctx), stream.ErrFreed)
		r.is(p.Push(r.ctx, "c"), stream.ErrFreed)
		r.flush(p, stream.Receipt{Unwritten: 2}, stream.ErrFreed)
		r.unwritten(p, "a b")
		sleep(time.Minute)
		r.holds("")
	})
	scenario(t, "releases a waiting Close", func(r *rig) {
		r.script(hang)
		p := r.publisher(verbatim, stream.Config{})
		r.push(p, "a")
		closing := start(func() { r.is(p.Close(r.ctx), stream.ErrFreed) })
		p.Free()
		closing()
		r.at(0)
	})
	scenario(t, "releases a blocked Push", func(r *rig) {
		r.script(hang)
		p := r.publisher(verbatim, stream.Config{MaxSize: 1, MaxQueued: 1})
		r.push(p, "a b")
		pushing := start(func() { r.is(p.Push(r.ctx, "c"), stream.ErrFreed) })
		p.Free()
		pushing()
		r.unwritten(p, "a b")
	})
	scenario(t, "fixes the receipt though the append lands later", func(r *rig) {
		r.limits.Records = 1
		r.script(func(ctx context.Context, a stream.Append) (int64, error) {
			time.Sleep(time.Second)
			return r.land(ctx, a)
		})
		p := r.publisher(verbatim, stream.Config{MaxSize: 2})
		r.push(p, "a b")
		sleep(0)
		p.Free()
		r.at(0)
		sleep(time.Minute)
		r.flush(p, stream.Receipt{Unwritten: 2, InDoubt: 1}, stream.ErrFreed)
		r.holds("a")
	})
	scenario(t, "from the codec", func(r *rig) {
		var p *publisher
		p = r.publisher(func(_ context.Context, values []string) ([][]byte, error) {
			p.Free()
			return encode(values...), nil
		}, stream.Config{})
		r.push(p, "a")
		r.flush(p, stream.Receipt{Unwritten: 1}, stream.ErrFreed)
		sleep(time.Minute)
		r.holds("")
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, cfg := range map[string]stream.Config{
		"MaxSize":                   {MaxSize: -1},
		"MaxWait":                   {MaxWait: -time.Second},
		"MaxQueued":                 {MaxQueued: -1},
		"RetryFor":                  {RetryFor: -1},
		"Timeout":                   {Timeout: -1},
		"Retry.Attempts":            {Retry: backoff.Policy{Attempts: -1}},
		"Retry.Initial":             {Retry: backoff.Policy{Initial: -1}},
		"Retry.Max":                 {Retry: backoff.Policy{Max: -1}},
		"Retry.Jitter":              {Retry: backoff.Policy{Jitter: 2}},
		"Producer":                  {Epoch: 1},
		"Epoch":                     {Producer: "p"},
		"producer name is too long": {Producer: strings.Repeat("p", stream.MaxName+1), Epoch: 1},
	} {
		_, err := stream.NewPublisher(stream.NewMemory(), name, verbatim, cfg)
		mentions(t, err, want)
	}
	for want, bad := range map[string]string{"empty": "", "too long": strings.Repeat("n", stream.MaxName+1)} {
		_, err := stream.NewPublisher(stream.NewMemory(), bad, verbatim, stream.Config{})
		mentions(t, err, want)
	}
	_, err := stream.NewPublisher(nil, name, verbatim, stream.Config{})
	mentions(t, err, "store")
}

func TestPushDoesNotAllocate(t *testing.T) {
	p, err := stream.NewPublisher(stream.NewMemory(), name, verbatim, stream.Config{MaxSize: 100_000, MaxWait: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Free()
	ctx := t.Context()
	if allocs := testing.AllocsPerRun(10_000, func() { err = p.Push(ctx, "a") }); allocs != 0 || err != nil {
		t.Errorf("got %v allocations for each Push, and error %v", allocs, err)
	}
}

func TestJSON(t *testing.T) {
	bubble(t, func(r *rig) {
		records, err := stream.JSON(r.ctx, []map[string]int{{"n": 1}, nil})
		r.is(err, nil)
		equal(r, records, encode(`{"n":1}`, "null"))
		_, err = stream.JSON(r.ctx, []any{1, func() {}})
		mentions(r, err, "value 1")
	})
}

func TestOnlyASlowStreamThatNobodyFlushesIsUnhurried(t *testing.T) {
	bubble(t, func(r *rig) {
		var unhurried []bool
		r.onAppend = func(ctx context.Context, a stream.Append) (int64, error) {
			unhurried = append(unhurried, hint.Unhurried.Given(ctx))
			return r.land(ctx, a)
		}
		p := r.publisher(verbatim, stream.Config{MaxSize: 2})
		for _, values := range []string{"first", "slow", "two full batches follow"} {
			r.push(p, values)
			sleep(time.Second)
		}
		r.push(p, "flushed")
		r.flush(p, stream.Receipt{LastOffset: 7}, nil)

		p = r.publisher(verbatim, stream.Config{MaxWait: stream.NoWait})
		for range 2 {
			r.push(p, "urgent")
			sleep(time.Second)
		}
		equal(r, unhurried, []bool{false, true, true, false, false, false, false})
	})
}
