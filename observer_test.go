package sheaf_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// A witness is an Observer of one buffer with one slot.
type witness struct {
	snapshot func() sheaf.Snapshot
	attempts []sheaf.Attempt
	errs     []error
	final    []sheaf.Snapshot
	panicsIn string
}

func (w *witness) reach(place string) {
	if w.panicsIn == place {
		panic("broken " + place)
	}
}

func (w *witness) Watch(snapshot func() sheaf.Snapshot) func() {
	w.snapshot = snapshot
	return func() {
		w.reach("closed")
		w.final = append(w.final, snapshot())
	}
}

func (w *witness) Attempt(ctx context.Context, a sheaf.Attempt) (context.Context, func(error)) {
	w.reach("Attempt")
	w.attempts = append(w.attempts, a)
	return context.WithValue(ctx, w, len(w.attempts)), func(err error) {
		w.reach("ended")
		w.errs = append(w.errs, err)
	}
}

func TestObserverSeesEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := new(witness)
		var buf *sheaf.Buffer[string]
		buf = newBuffer(t, func(ctx context.Context, _ []string) error {
			switch ctx.Value(w) {
			case 1:
				return &sheaf.PartialError{Errs: map[int]error{1: errDown}}
			case 2:
				panic("broken handler")
			case 3:
				runtime.Goexit()
			case 4:
				return buf.Flush(ctx)
			}
			return nil
		}, config{MaxSize: 2, MaxWait: wait, Retry: attempts(5), FailurePolicy: sheaf.Keep, Observer: w, Logger: slog.New(slog.DiscardHandler)})
		must(t, buf.Add(t.Context(), "a"))
		time.Sleep(10 * ms)
		must(t, buf.AddAll(t.Context(), "b", "c", "d", "e"))
		must(t, buf.Close(t.Context()))

		want := []sheaf.Attempt{
			{Items: 2, Waited: 10 * ms},
			{Items: 1, Retry: true, Waited: 110 * ms},
			{Items: 1, Retry: true, Waited: 310 * ms},
			{Items: 1, Retry: true, Waited: 710 * ms},
			{Items: 1, Retry: true, Waited: 1510 * ms},
			{Items: 2, Waited: 1500 * ms},
			{Items: 1, Waited: 1500 * ms},
		}
		if !slices.Equal(w.attempts, want) {
			t.Fatalf("attempts %v, want %v", w.attempts, want)
		}
		for i, part := range []string{errDown.Error(), "broken handler", "Goexit", sheaf.ErrReentrant.Error(), "<nil>", "<nil>", "<nil>"} {
			if !strings.Contains(fmt.Sprint(w.errs[i]), part) {
				t.Errorf("attempt %d ended with %v, want %s", i+1, w.errs[i], part)
			}
		}
	})
}

func TestSnapshotAgesItemsAndSortsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := new(witness)
		buf := newBuffer(t, func(ctx context.Context, batch []string) error {
			switch batch[0] {
			case "rejected":
				return backoff.Permanent(errRejected)
			case "down":
				return errDown
			}
			return hang(ctx)
		}, config{MaxWait: wait, Retry: attempts(2), FailurePolicy: sheaf.Discard, Observer: w, Logger: slog.New(slog.DiscardHandler)})
		after := func(pause, want time.Duration) {
			t.Helper()
			time.Sleep(pause)
			if got := w.snapshot().Oldest; got != want {
				t.Errorf("the oldest item is %v old, want %v", got, want)
			}
		}
		after(time.Second, 0)
		must(t, buf.Add(t.Context(), "rejected"))
		after(10*ms, 10*ms) // waiting
		after(time.Second, 0)
		must(t, buf.AddAll(t.Context(), "down", "down"))
		after(50*ms, 50*ms) // pausing
		must(t, buf.AddAll(t.Context(), "stuck", "stuck", "stuck"))
		after(time.Second, time.Second) // under way
		must(t, buf.Add(t.Context(), "behind"))

		ended, stop := context.WithCancel(t.Context())
		stop()
		for range 2 {
			if buf.Close(ended) == nil {
				t.Error("Close left nothing")
			}
		}
		want := []sheaf.Snapshot{{Stats: buf.Stats(), Permanent: 1, Exhausted: 2, Abandoned: 4}}
		if !slices.Equal(w.final, want) {
			t.Errorf("closed saw %+v, want %+v", w.final, want)
		}
	})
}

func TestPanickingObserverAffectsNoItem(t *testing.T) {
	for _, place := range []string{"Attempt", "ended", "closed"} {
		t.Run(place, func(t *testing.T) {
			var log strings.Builder
			var got []string
			buf := newBuffer(t, func(_ context.Context, batch []string) error {
				got = append(got, batch...)
				return nil
			}, config{Observer: &witness{panicsIn: place}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			must(t, buf.AddAll(t.Context(), "a", "b"))
			must(t, buf.Close(t.Context()))
			if !slices.Equal(got, []string{"a", "b"}) || buf.Stats().Delivered != 2 {
				t.Errorf("the handler got %v; stats %+v", got, buf.Stats())
			}
			if strings.Count(log.String(), "broken "+place) != 1 {
				t.Errorf("want the panic logged once, got %q", log.String())
			}
		})
	}
}

// A silentObserver returns nil wherever it can.
type silentObserver struct{}

func (silentObserver) Watch(func() sheaf.Snapshot) func() { return nil }

func (silentObserver) Attempt(context.Context, sheaf.Attempt) (context.Context, func(error)) {
	return nil, nil
}

func TestObserverMayReturnNil(t *testing.T) {
	var log strings.Builder
	buf := newBuffer(t, func(ctx context.Context, _ []string) error { return ctx.Err() },
		config{Observer: silentObserver{}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	must(t, buf.Add(t.Context(), "a"))
	must(t, buf.Close(t.Context()))
	if log.Len() > 0 {
		t.Errorf("logged %q", log.String())
	}
}
