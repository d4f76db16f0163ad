package sheaf

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
)

// notify takes a notice to the callbacks, or else to the log. It runs user code
// through guard, which is cause.Protect or cause.Isolate.
func (s *shell[K, T]) notify(n *engine.Notice[K, T], guard func(func() error) error) {
	ctx := &callContext{origin: &s.notifying}
	defer ctx.returned.Store(true)
	call := func(name string, callback func()) {
		if err := guard(func() error { callback(); return nil }); err != nil {
			s.log(slog.LevelError, "sheaf: "+name+" did not return", n, slog.Any("error", err))
		}
	}

	switch {
	case n.Failure == nil:
	case s.onError != nil:
		call("OnError", func() { s.onError(ctx, n.Key, n.Failure) })
	case n.Kept > 0:
		s.log(slog.LevelWarn, "sheaf: batch failed and is kept", n, slog.Int("count", n.Kept), slog.Any("error", n.Failure))
	case s.onDrop != nil && !s.answers:
		s.log(slog.LevelWarn, "sheaf: items failed and go to OnDrop", n, slog.Int("count", len(n.Items)), slog.Any("error", n.Failure))
	}

	switch {
	case len(n.Items) == 0:
	case s.onDrop != nil:
		call("OnDrop", func() { s.onDrop(ctx, n) })
	case !s.answers:
		s.log(slog.LevelError, "sheaf: items given up", n, slog.Int("count", len(n.Items)), slog.Any("error", n.Cause))
	}
}

// notifyAll sees to notices on a caller's goroutine.
func (s *shell[K, T]) notifyAll(notices []*engine.Notice[K, T]) {
	next := 0
	noticed := func() {
		s.lockPatiently()
		s.machine.Noticed(notices[next], 0) // It frees no runner, so it needs no time.
		s.leave()
		s.callbacks.Done()
		next++
	}
	defer func() {
		if next < len(notices) { // a callback called runtime.Goexit
			noticed()
			s.notifyAll(notices[next:])
		}
	}()
	for _, n := range notices {
		s.notify(n, cause.Protect)
		noticed()
	}
}

// dropReason returns what OnDrop is told about the items of n.
func dropReason[K comparable, S, T any](n *engine.Notice[K, S], items []T) error {
	if n.Cause == nil {
		return ErrFull
	}
	return &UndeliveredError[T]{Count: len(items), InDoubt: n.InDoubt, Items: items, Err: n.Cause}
}

func (s *shell[K, T]) log(level slog.Level, message string, n *engine.Notice[K, T], attrs ...slog.Attr) {
	if n != nil && s.keyed {
		attrs = append(attrs, slog.Any("key", n.Key))
	}
	// A logger that panics leaves nobody to tell, and must not stop the buffer.
	_ = cause.Isolate(func() error {
		cmp.Or(s.logger, slog.Default()).LogAttrs(context.Background(), level, message, attrs...)
		return nil
	})
}

func (s *shell[K, T]) logShed(count int) {
	if count > 0 {
		s.log(slog.LevelWarn, "sheaf: items shed", nil, slog.Int("count", count), slog.Any("error", ErrFull))
	}
}

const shedLogInterval = 10 * time.Second

// A shedLog sums up shed items, so that an overload does not flood the log too.
type shedLog struct {
	unlogged   int
	quietUntil engine.Time
}

// count adds shed items, and returns how many to log now.
func (l *shedLog) count(shed int, now engine.Time) (due int) {
	l.unlogged += shed
	if l.unlogged > 0 && now >= l.quietUntil {
		due = l.unlogged
		*l = shedLog{quietUntil: engine.After(now, shedLogInterval)}
	}
	return due
}
