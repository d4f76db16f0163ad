package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// The timeline tests run on a virtual clock. Their items are words, a list of items is one string
// of words, and a bare number is a time in milliseconds since the start of the case.

const (
	ms   = time.Millisecond
	wait = 32 * ms
)

var (
	errDown     = errors.New("sink is down")
	errRejected = errors.New("sink rejects the batch")
)

type config = sheaf.Config[string]

// attempts makes rounds of n attempts, with pauses of exactly 100, 200, 400... ms.
func attempts(n int) backoff.Policy {
	return backoff.Policy{Attempts: n, Initial: 100 * ms, Jitter: backoff.NoJitter}
}

// declaredSize gives the item "a:400" a size of 400, and a plain word a size of 1.
func declaredSize(item string) int {
	_, digits, _ := strings.Cut(item, ":")
	if size, err := strconv.Atoi(digits); err == nil {
		return size
	}
	return 1
}

// numbers lists the items from first to last.
func numbers(first, last int) string {
	var words []string
	for n := first; n <= last; n++ {
		words = append(words, strconv.Itoa(n))
	}
	return strings.Join(words, " ")
}

// A step is what the handler does in one attempt.
type step func(ctx context.Context) error

func fail(err error) step { return takes(0, err) }

// takes ignores its context, as a careless handler does.
func takes(d time.Duration, err error) step {
	return func(context.Context) error {
		time.Sleep(d)
		return err
	}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// A rig is a buffer with a scripted handler and a record of all that came out of it.
type rig struct {
	t     *testing.T
	buf   front
	cfg   config
	start time.Time
	log   logBook
	over  chan struct{}

	// The rig's callbacks record their arguments and then run these.
	onDrop  func(ctx context.Context, items []string, reason error)
	onError func(ctx context.Context, err error)

	mu       sync.Mutex
	scripts  map[string][]step
	fallback reply
	calls    []event
	drops    []event
	reports  []error
	accepted map[string]int
	ended    map[string]int
	closed   bool
}

type event struct {
	at     time.Duration
	items  []string
	reason error
}

func (e event) String() string { return fmt.Sprint(e.items, " at ", float64(e.at)/float64(ms)) }

func withoutOnDrop(cfg *config)  { cfg.OnDrop = nil }
func withoutOnError(cfg *config) { cfg.OnError = nil }

// timeline plays one case, closes the buffer and checks that each accepted item ended exactly once.
// The bubble itself fails the test if a goroutine is left.
func timeline(t *testing.T, cfg config, play func(r *rig), options ...func(*config)) {
	t.Helper()
	open := func(r *rig) front { return newBuffer(r.t, r.handle, r.cfg) }
	timelineOf(t, open, cfg, func(r *rig, _ front) { play(r) }, options...)
}

// timelineOf is timeline for whatever open makes from the rig's settings and handler.
func timelineOf[F front](t *testing.T, open func(*rig) F, cfg config, play func(*rig, F), options ...func(*config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			t: t, start: time.Now(), over: make(chan struct{}),
			onDrop:  func(context.Context, []string, error) {},
			onError: func(context.Context, error) {},
			scripts: map[string][]step{}, accepted: map[string]int{}, ended: map[string]int{},
		}
		cfg.OnDrop, cfg.OnError, cfg.Logger = r.recordDrop, r.recordError, r.log.logger()
		for _, option := range options {
			option(&cfg)
		}
		r.cfg = cfg
		opened := open(r)
		r.buf = opened
		defer r.finish()
		play(r, opened)
	})
}

func newBuffer[T any](t *testing.T, handler func(context.Context, []T) error, cfg sheaf.Config[T]) *sheaf.Buffer[T] {
	t.Helper()
	buf, err := sheaf.New(handler, cfg)
	must(t, err)
	return buf
}

func (r *rig) finish() {
	synctest.Wait()
	r.locked(func() {
		clear(r.scripts)
		r.fallback = nil
	})
	close(r.over)
	r.buf.Resume()
	r.closeWithin(time.Hour).await()
	time.Sleep(time.Hour) // a handler that Close left behind has time to do harm
	synctest.Wait()

	total := 0
	for _, n := range r.accepted {
		total += n
	}
	if !maps.Equal(r.accepted, r.ended) {
		r.t.Errorf("items did not end once each:\naccepted %v\nended    %v", r.accepted, r.ended)
	}
	if s := r.buf.Stats(); !balanced(s) || s.Accepted != int64(total) || s.Queued+s.Sending != 0 {
		r.t.Errorf("after %d items and Close, Stats = %+v", total, s)
	}
}

func balanced(s sheaf.Stats) bool {
	return s.Accepted == s.Delivered+s.Failed+s.Dropped+s.Canceled+s.Queued+s.Sending
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) tally(counts map[string]int, items []string) {
	r.locked(func() {
		for _, item := range items {
			counts[item]++
		}
	})
}

func (r *rig) handle(ctx context.Context, batch []string) error {
	var next step
	r.locked(func() {
		r.calls = append(r.calls, event{at: time.Since(r.start), items: slices.Clone(batch)})
		if fallback := r.fallback; fallback != nil {
			next = func(ctx context.Context) error { return fallback(ctx, batch) }
		}
		if script := r.scripts[batch[0]]; len(script) > 0 {
			next, r.scripts[batch[0]] = script[0], script[1:]
		}
	})
	var err error
	if next != nil {
		err = next(ctx)
	}
	var abandoned bool
	r.locked(func() { abandoned = r.closed })
	if !abandoned {
		r.tally(r.ended, confirmed(batch, err))
	}
	return err
}

// confirmed returns the items that a handler reports as delivered by returning err.
func confirmed(batch []string, err error) (items []string) {
	if err == nil {
		return batch
	}
	var partial *sheaf.PartialError
	if !errors.As(err, &partial) || errors.As(err, new(unconfirmed)) {
		return nil
	}
	for i := range partial.Errs {
		if i < 0 || i >= len(batch) {
			return nil
		}
	}
	for i, item := range batch {
		if partial.Errs[i] == nil {
			items = append(items, item)
		}
	}
	return items
}

func (r *rig) recordDrop(ctx context.Context, items []string, reason error) {
	r.locked(func() { r.drops = append(r.drops, event{time.Since(r.start), slices.Clone(items), reason}) })
	r.tally(r.ended, items)
	r.onDrop(ctx, items, reason)
}

func (r *rig) recordError(ctx context.Context, err error) {
	r.locked(func() { r.reports = append(r.reports, err) })
	r.onError(ctx, err)
}

// script gives the attempts at the batch that begins with first. Later attempts succeed.
func (r *rig) script(first string, steps ...step) {
	r.locked(func() { r.scripts[first] = append(r.scripts[first], steps...) })
}

// always gives the step for every attempt that has no script.
func (r *rig) always(s step) {
	if s == nil {
		r.answer(nil)
		return
	}
	r.answer(func(ctx context.Context, _ []string) error { return s(ctx) })
}

// hold keeps the handler inside the batch that begins with first until release is called.
func (r *rig) hold(first string) (release func()) {
	released := make(chan struct{})
	r.script(first, func(context.Context) error {
		select {
		case <-released:
		case <-r.over:
		}
		return nil
	})
	return func() {
		close(released)
		synctest.Wait()
	}
}

// occupy fills a slot with the held batch [z].
func (r *rig) occupy() (release func()) {
	release = r.hold("z")
	r.add("z")
	r.flush()
	return release
}

// at moves the clock to the given millisecond and lets everything that is due then happen.
func (r *rig) at(millis int) {
	time.Sleep(time.Until(r.start.Add(time.Duration(millis) * ms)))
	synctest.Wait()
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.t.Context(), d)
	r.t.Cleanup(cancel)
	return ctx
}

// offer calls Add for one item and AddAll for any other number. Handlers and callbacks may use it.
func (r *rig) offer(ctx context.Context, list string) (err error) {
	items := strings.Fields(list)
	if len(items) == 1 {
		err = r.buf.Add(ctx, items[0])
	} else {
		err = r.buf.AddAll(ctx, items...)
	}
	if err == nil {
		r.tally(r.accepted, items)
	}
	return err
}

func (r *rig) tryAdd(item string) error {
	err := r.buf.TryAdd(item)
	if err == nil {
		r.tally(r.accepted, []string{item})
	}
	return err
}

// add requires that the items are accepted without a wait.
func (r *rig) add(list string) {
	r.t.Helper()
	o := r.startAdd(r.t.Context(), list)
	if !o.returned() || o.err != nil {
		r.t.Fatalf("add %s was not accepted at once: %v", list, o.err)
	}
}

func (r *rig) startAdd(ctx context.Context, list string) *op {
	return r.begin("add "+list, func() error { return r.offer(ctx, list) })
}

func (r *rig) flush() *op                      { return r.startFlush(r.t.Context()) }
func (r *rig) close() *op                      { return r.startClose(r.t.Context()) }
func (r *rig) closeWithin(d time.Duration) *op { return r.startClose(r.within(d)) }

func (r *rig) startFlush(ctx context.Context) *op {
	return r.begin("Flush", func() error { return r.buf.Flush(ctx) })
}

func (r *rig) startClose(ctx context.Context) *op {
	return r.begin("Close", func() error {
		err := r.buf.Close(ctx)
		r.locked(func() { r.closed = r.closed || !r.buf.Pending() })
		return err
	})
}

func (r *rig) cancel(want string) {
	r.t.Helper()
	items := r.buf.Cancel()
	r.tally(r.ended, items)
	equal(r.t, "Cancel", strings.Join(items, " "), want)
	synctest.Wait()
}

// ownerless accounts for items that, by design, are handed to nobody.
func (r *rig) ownerless(list string) { r.tally(r.ended, strings.Fields(list)) }
