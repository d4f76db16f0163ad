package sheaf_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

// Times for a timeline, in its milliseconds.
const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
)

// A reply is a step that can see its batch.
type reply = func(ctx context.Context, batch []string) error

// answer gives the reply for every attempt that has no script.
func (r *rig) answer(f reply) { r.locked(func() { r.fallback = f }) }

// refusing returns err for every batch that holds one of the bad items.
func refusing(err error, bad ...string) reply {
	return func(_ context.Context, batch []string) error {
		if slices.ContainsFunc(batch, func(item string) bool { return slices.Contains(bad, item) }) {
			return err
		}
		return nil
	}
}

// needs succeeds after d, unless its context ends first.
func needs(d time.Duration) step {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// An unconfirmed error tells the rig's own accounts that a PartialError in it delivers nothing.
type unconfirmed struct{ error }

func (u unconfirmed) Unwrap() error { return u.error }

// byDefault has the defaults of a Buffer, which a Batcher has to ask for.
func byDefault() config { return config{FailurePolicy: sheaf.Keep} }

// onBufferAndKeyed is onEveryType for what a Batcher leaves to its results.
func onBufferAndKeyed(t *testing.T, cfg config, play func(r *rig), options ...func(*config)) {
	t.Run("Buffer", func(t *testing.T) { timeline(t, cfg, play, options...) })
	t.Run("Keyed", func(t *testing.T) {
		timelineOf(t, perKey(0), cfg, func(r *rig, _ keyedFront) { play(r) }, options...)
	})
}

func (r *rig) callsSoFar() (calls []event) {
	synctest.Wait()
	r.locked(func() { calls = slices.Clone(r.calls) })
	return calls
}

// dropped returns the items that OnDrop has had.
func (r *rig) dropped() string {
	synctest.Wait()
	var items []string
	r.locked(func() {
		for _, drop := range r.drops {
			items = append(items, drop.items...)
		}
	})
	return strings.Join(items, " ")
}

// withdrawnAt checks that a Do ended at its deadline, and that its item is certain not to land.
func (o *op) withdrawnAt(millis int, item string) {
	o.r.t.Helper()
	o.returns(millis, context.DeadlineExceeded).inDoubt(false)
	o.r.ownerless(item)
}

func (o *op) inDoubt(want bool) {
	o.r.t.Helper()
	equal(o.r.t, "whether "+o.name+" is in doubt", errors.Is(o.err, sheaf.ErrInDoubt), want)
}

// loggedSum adds up a numeric attribute over the records that contain all the fragments.
func (r *rig) loggedSum(attribute string, fragments ...string) (sum int) {
	synctest.Wait()
	for _, record := range r.log.with(fragments...) {
		for field := range strings.FieldsSeq(record) {
			if digits, ok := strings.CutPrefix(field, attribute+"="); ok {
				n, err := strconv.Atoi(digits)
				must(r.t, err)
				sum += n
			}
		}
	}
	return sum
}

func atMost[N ~int | ~int64 | ~uint64](t *testing.T, what string, got, limit N) {
	t.Helper()
	if got > limit {
		t.Errorf("%s = %v, want at most %v", what, got, limit)
	}
}

// A bare is one of the three types with no rig around it, for great numbers and for the real clock.
type bare struct {
	stormed
	add    func(ctx context.Context, item string) error
	tryAdd func(item string) error
}

type bareOpener func(t *testing.T, handler reply, cfg config) bare

func bareBuffer(t *testing.T, handler reply, cfg config) bare {
	b := newBuffer(t, handler, cfg)
	return bare{b, b.Add, b.TryAdd}
}

func bareBatcher(t *testing.T, handler reply, cfg config) bare {
	b, err := sheaf.NewBatcher(func(ctx context.Context, batch []string) ([]string, error) { return batch, handler(ctx, batch) }, cfg)
	must(t, err)
	refusal := func(_ sheaf.Result[string], err error) error { return err }
	return bare{
		b,
		func(ctx context.Context, item string) error { return refusal(b.Submit(ctx, item)) },
		func(item string) error { return refusal(b.TrySubmit(item)) },
	}
}

func bareKeyed(t *testing.T, handler reply, c config) bare {
	cfg := keyedConfig{
		MaxSize: c.MaxSize, MaxQueued: c.MaxQueued, Overflow: c.Overflow, MaxInFlight: c.MaxInFlight,
		Retry: c.Retry, FailurePolicy: c.FailurePolicy, Logger: c.Logger,
	}
	if c.OnDrop != nil {
		cfg.OnDrop = func(ctx context.Context, _ string, items []string, reason error) { c.OnDrop(ctx, items, reason) }
	}
	k, err := sheaf.NewKeyed(func(ctx context.Context, _ string, batch []string) error { return handler(ctx, batch) }, cfg)
	must(t, err)
	return bare{
		k,
		func(ctx context.Context, item string) error { return k.Add(ctx, "key", item) },
		func(item string) error { return k.TryAdd("key", item) },
	}
}

func onEveryBareType(t *testing.T, test func(t *testing.T, open bareOpener)) {
	onBareBufferAndKeyed(t, test)
	t.Run("Batcher", func(t *testing.T) { test(t, bareBatcher) })
}

func onBareBufferAndKeyed(t *testing.T, test func(t *testing.T, open bareOpener)) {
	t.Run("Buffer", func(t *testing.T) { test(t, bareBuffer) })
	t.Run("Keyed", func(t *testing.T) { test(t, bareKeyed) })
}

func endedContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
