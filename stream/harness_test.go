package stream_test

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
)

const name = "events"

var (
	errDown  = errors.New("the store is down")
	errCodec = errors.New("cannot encode")
)

type (
	publisher  = stream.Publisher[string]
	appendFunc = func(ctx context.Context, a stream.Append) (int64, error)
)

// A rig is a memory store whose calls a test can replace. It lives in a
// synctest bubble, which fails the test if a goroutine is left blocked.
type rig struct {
	*testing.T
	*stream.Memory
	ctx   context.Context
	began time.Time

	limits   stream.Limits
	onAppend appendFunc
	onRead   func() error // runs first; an error replaces the read
}

func bubble(t *testing.T, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, Memory: stream.NewMemory(), ctx: t.Context(), began: time.Now()}
		r.limits, r.onAppend, r.onRead = r.Memory.Limits(), r.land, func() error { return nil }
		test(r)
	})
}

func scenario(t *testing.T, title string, test func(r *rig)) {
	t.Helper()
	t.Run(title, func(t *testing.T) { bubble(t, test) })
}

func (r *rig) Limits() stream.Limits { return r.limits }

func (r *rig) Append(ctx context.Context, _ string, a stream.Append) (int64, error) {
	return r.onAppend(ctx, a)
}

func (r *rig) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	if err := r.onRead(); err != nil {
		return stream.Page{}, err
	}
	return r.Memory.Read(ctx, name, from, limit)
}

// land appends whether or not the caller is still waiting, as a server would.
func (r *rig) land(ctx context.Context, a stream.Append) (int64, error) {
	return r.Memory.Append(context.WithoutCancel(ctx), name, a)
}

func failWith(err error) appendFunc {
	return func(context.Context, stream.Append) (int64, error) { return 0, err }
}

func hang(ctx context.Context, _ stream.Append) (int64, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

func (r *rig) loseReply(ctx context.Context, a stream.Append) (int64, error) {
	_, err := r.land(ctx, a)
	return 0, errors.Join(err, errDown)
}

// script gives each append the next step, and repeats the last.
func (r *rig) script(steps ...appendFunc) {
	r.onAppend = func(ctx context.Context, a stream.Append) (int64, error) {
		step := steps[0]
		if len(steps) > 1 {
			steps = steps[1:]
		}
		return step(ctx, a)
	}
}

func (r *rig) retain(retention stream.Retention) {
	var err error
	r.Memory, err = stream.NewMemoryWithRetention(retention)
	r.is(err, nil)
}

func encode(values ...string) [][]byte {
	records := make([][]byte, len(values))
	for i, value := range values {
		records[i] = []byte(value)
	}
	return records
}

func verbatim(_ context.Context, values []string) ([][]byte, error) { return encode(values...), nil }

func (r *rig) publisher(codec stream.Codec[string], cfg stream.Config) *publisher {
	r.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	p, err := stream.NewPublisher(r, name, codec, cfg)
	r.is(err, nil)
	return p
}

// push takes values as one string, with spaces between them.
func (r *rig) push(p *publisher, values string) {
	r.Helper()
	r.is(p.Push(r.ctx, strings.Fields(values)...), nil)
}

// write appends as a producer of its own, past any script.
func (r *rig) write(values string) {
	r.Helper()
	p, err := stream.NewPublisher(r.Memory, name, verbatim, stream.Config{})
	r.is(err, nil)
	r.push(p, values)
	r.is(p.Close(r.ctx), nil)
}

func (r *rig) flush(p *publisher, want stream.Receipt, wantErr error) {
	r.Helper()
	r.flushUntil(r.ctx, p, want, wantErr)
}

func (r *rig) flushUntil(ctx context.Context, p *publisher, want stream.Receipt, wantErr error) {
	r.Helper()
	receipt, err := p.Flush(ctx)
	r.is(err, wantErr)
	equal(r, receipt, want)
	if wantErr != nil {
		r.counts(err, want)
	}
}

func (r *rig) counts(err error, want stream.Receipt) {
	r.Helper()
	var left *sheaf.UndeliveredError[string]
	if !errors.As(err, &left) || int64(left.Count) != want.Unwritten || int64(left.InDoubt) != want.InDoubt {
		r.Errorf("got error %v, want an UndeliveredError that agrees with %+v", err, want)
	}
}

func (r *rig) unwritten(p *publisher, want string) {
	r.Helper()
	equal(r, strings.Join(p.Unwritten(), " "), want)
}

func (r *rig) log() string {
	r.Helper()
	got, err := drain(stream.Read(r.ctx, r.Memory, name, stream.Oldest()))
	if !errors.Is(err, stream.ErrNotFound) {
		r.is(err, nil)
	}
	return got
}

func (r *rig) holds(want string) {
	r.Helper()
	equal(r, r.log(), want)
}

func (r *rig) sealed() bool {
	page, _ := r.Memory.Read(r.ctx, name, 1, 0)
	return page.Sealed
}

func drain(records iter.Seq2[stream.Record, error]) (string, error) {
	var values []string
	for record, err := range records {
		if err != nil {
			return strings.Join(values, " "), err
		}
		values = append(values, string(record.Data))
	}
	return strings.Join(values, " "), nil
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, stop := context.WithTimeout(r.ctx, d)
	r.Cleanup(stop)
	return ctx
}

// start runs f until it blocks. The function that it returns waits for f's end.
func start(f func()) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	synctest.Wait()
	return func() { <-done }
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) at(want time.Duration) {
	r.Helper()
	equal(r, time.Since(r.began), want)
}

func (r *rig) between(earliest, latest time.Duration) {
	r.Helper()
	if now := time.Since(r.began); now < earliest || now > latest {
		r.Errorf("the time is %v, want %v to %v", now, earliest, latest)
	}
}

func (r *rig) is(err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Errorf("got error %v, want %v", err, want)
	}
}

func mentions(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one that mentions %q", err, want)
	}
}

func equal[T any](r *rig, got, want T) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Errorf("got %+v, want %+v", got, want)
	}
}
