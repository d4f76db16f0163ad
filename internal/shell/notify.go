package shell

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/journal"
)

// onOwnGoroutine keeps a callback's runtime.Goexit from ending the goroutine that calls it.
func onOwnGoroutine(call func()) {
	_ = cause.Isolate(func() error { // The journal has logged it.
		call()
		return nil
	})
}

func onThisGoroutine(call func()) { call() }

// notify takes a notice to the callbacks, or else to the log.
func (s *Shell[K, T]) notify(n *engine.Notice[K, T], run func(func())) {
	ctx := &callContext{origin: &s.notifying, deadline: engine.Never}
	defer ctx.over.Store(true)

	if e, worthLogging := s.failureEntry(n); e.Err != nil && (worthLogging || s.hooks.OnError != nil) {
		var onError func(context.Context, error)
		if s.hooks.OnError != nil {
			onError = func(ctx context.Context, err error) { s.hooks.OnError(ctx, n.Key, err) }
		}
		run(func() { s.journal.Report(ctx, onError, e) })
	}
	if n.Lost > 0 && n.Trouble == nil {
		e := s.entry(slog.LevelError, "items given up", n.Key, n.Cause)
		e.Count = n.Lost
		s.journal.Log(e)
	}
	if len(n.Items) > 0 {
		var lost *engine.Tally
		if n.Cause != nil {
			lost = &engine.Tally{Count: len(n.Items), InDoubt: n.InDoubt, Err: n.Cause}
		}
		run(func() { s.journal.Call("OnDrop", func() { s.hooks.OnDrop(ctx, n.Key, n.Items, lost) }) })
	}
}

// failureEntry describes what n has for OnError. That is not worth logging in
// its stead if a caller has the error, or another record does.
func (s *Shell[K, T]) failureEntry(n *engine.Notice[K, T]) (e journal.Entry, worthLogging bool) {
	switch {
	case n.Overdue > 0:
		err := fmt.Errorf("%w: the handler has not returned after %v", cause.ErrSlow, n.Overdue)
		return s.entry(slog.LevelWarn, "an attempt is overdue", n.Key, err), true
	case n.Trouble != nil:
		e = s.entry(slog.LevelError, "trouble with the file", n.Key, n.Trouble)
		e.Count = n.Lost
		return e, true
	case n.Failure == nil:
		return e, false
	case n.Kept > 0:
		e = s.entry(slog.LevelWarn, "batch failed and is kept", n.Key, n.Failure)
		e.Attrs = append(e.Attrs, slog.Int("count", n.Kept)) // not summed: they may be the same items
		return e, true
	}
	e = s.entry(slog.LevelWarn, "items failed and go to OnDrop", n.Key, n.Failure)
	e.Count = len(n.Items)
	return e, len(n.Items) > 0 && !s.answers
}

func (s *Shell[K, T]) entry(level slog.Level, message string, key K, err error) journal.Entry {
	e := journal.Entry{Level: level, Message: message, Err: err}
	if s.hooks.Blame != nil {
		e.Attrs = []slog.Attr{slog.Any("key", key)}
	}
	return e
}

// logPanic logs the stack of a handler's panic, whoever else gets the error.
func (s *Shell[K, T]) logPanic(key K, err error) {
	s.journal.Log(s.entry(slog.LevelError, "the handler panicked", key, err))
}

// notifyAll sees to notices on the caller's goroutine.
func (s *Shell[K, T]) notifyAll(notices []*engine.Notice[K, T]) {
	next := 0
	noticed := func() {
		s.mu.LockBriefly()
		s.machine.Noticed(notices[next], 0) // It frees no slot, so it needs no time.
		s.unlock()
		next++
	}
	defer func() {
		if next < len(notices) { // A callback has called runtime.Goexit.
			noticed()
			s.notifyAll(notices[next:])
		}
	}()
	for _, n := range notices {
		s.notify(n, onThisGoroutine)
		noticed()
	}
}

// A shedLog spares an add that sheds all work for the log. Only the first one
// tells the journal, which asks for the count when it writes the record.
type shedLog struct {
	pending bool
	logged  int64
}

// begin reports whether the journal is yet to be told, if it is wanted at all.
func (l *shedLog) begin(wanted bool) bool {
	if !wanted || l.pending {
		return false
	}
	l.pending = true
	return true
}

func (s *Shell[K, T]) logShed() {
	s.journal.Log(journal.Entry{Level: slog.LevelWarn, Message: "items shed", Err: cause.ErrFull, Tally: func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		before := s.shedLog.logged
		s.shedLog = shedLog{logged: s.machine.Stats().Dropped}
		return int(s.shedLog.logged - before)
	}})
}
