package sheaf_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

// matches checks that err matches every cause, or that it is nil if there is none.
func matches(t *testing.T, what string, err error, causes ...error) {
	t.Helper()
	if len(causes) == 0 && err != nil {
		t.Errorf("%s: got %v, want nil", what, err)
	}
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Errorf("%s: got %v, want a match for %q", what, err, cause)
		}
	}
}

func (r *rig) wantCalls(want ...string) {
	r.t.Helper()
	r.wantEvents("handler calls", &r.calls, want)
}

func (r *rig) wantDrops(want ...string) {
	r.t.Helper()
	r.wantEvents("OnDrop calls", &r.drops, want)
}

func (r *rig) wantEvents(what string, events *[]event, want []string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	r.locked(func() {
		for _, e := range *events {
			got = append(got, e.String())
		}
	})
	if r.cfg.MaxInFlight > 1 { // calls in one instant reach the handler in any order
		slices.Sort(got)
		slices.Sort(want)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}

// wantReports checks that OnError was called once for each cause.
func (r *rig) wantReports(causes ...error) {
	r.t.Helper()
	synctest.Wait()
	var reports []error
	r.locked(func() { reports = r.reports })
	if len(reports) != len(causes) {
		r.t.Fatalf("OnError got %q, want %q", reports, causes)
	}
	for i, cause := range causes {
		matches(r.t, "OnError", reports[i], cause)
	}
}

// An op is a call that runs on a goroutine of its own, so that the timeline can go on.
type op struct {
	r    *rig
	name string
	done chan struct{}
	at   time.Duration
	err  error
}

func (r *rig) begin(name string, call func() error) *op {
	o := &op{r: r, name: name, done: make(chan struct{})}
	go func() {
		defer close(o.done)
		o.err = call()
		o.at = time.Since(r.start)
		if lost := undeliveredIn(o.err); lost != nil {
			r.tally(r.ended, lost.Items)
		}
	}()
	synctest.Wait()
	return o
}

func (o *op) returned() bool {
	synctest.Wait()
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

func (o *op) await() {
	o.r.t.Helper()
	select {
	case <-o.done:
		synctest.Wait()
	case <-time.After(2 * time.Hour):
		o.r.t.Fatalf("%s never returned", o.name)
	}
}

func (o *op) waits() {
	o.r.t.Helper()
	if o.returned() {
		o.r.t.Fatalf("%s returned %v at %v, want it still waiting", o.name, o.err, o.at)
	}
}

// returns runs the clock until the call ends, and checks when and how: with no causes, with nil.
func (o *op) returns(millis int, causes ...error) *op {
	o.r.t.Helper()
	o.await()
	matches(o.r.t, o.name, o.err, causes...)
	equal(o.r.t, "time at which "+o.name+" returned", o.at, time.Duration(millis)*ms)
	return o
}

func (o *op) leaves(want loss) {
	o.r.t.Helper()
	equal(o.r.t, o.name+"'s UndeliveredError", lossOf(o.r.t, o.err), want)
}

// A loss is an UndeliveredError in a form that can be compared.
type loss struct {
	count, inDoubt int
	items          string
}

func lossOf(t *testing.T, err error) loss {
	t.Helper()
	lost := undeliveredIn(err)
	if lost == nil {
		t.Fatalf("got %v, want an UndeliveredError", err)
	}
	return loss{lost.Count, lost.InDoubt, strings.Join(lost.Items, " ")}
}

// A logBook keeps log records as lines of text, without the time.
type logBook struct {
	mu      sync.Mutex
	records []string
}

func (l *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBook) Write(record []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, afterTime, _ := strings.Cut(string(record), " ")
	l.records = append(l.records, afterTime)
	return len(record), nil
}

// with returns the records that contain all the fragments.
func (l *logBook) with(fragments ...string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.records), func(record string) bool {
		return slices.ContainsFunc(fragments, func(f string) bool { return !strings.Contains(record, f) })
	})
}

func (r *rig) wantLogged(n int, fragments ...string) {
	r.t.Helper()
	synctest.Wait()
	if got := len(r.log.with(fragments...)); got != n {
		r.t.Errorf("%d log records contain %q, want %d; the log is %q", got, fragments, n, r.log.with())
	}
}
