package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync"

	"github.com/sheaf/sheaf/stream"
)

// followers serves streams as server-sent events: a message for each record,
// then "sealed" or "failed". After either, the browser must not reconnect.
type followers struct {
	store stream.Store

	mu        sync.Mutex
	connected map[*follower]bool
}

type follower struct {
	name string
	cut  context.CancelFunc
}

func newFollowers(store stream.Store) *followers {
	return &followers{store: store, connected: map[*follower]bool{}}
}

func (f *followers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	seen, err := stream.ParseCursor(r.Header.Get("Last-Event-ID")) // An empty one is before the first token.
	if err != nil {
		http.Error(w, "Last-Event-ID is not a cursor", http.StatusBadRequest)
		return
	}
	ctx, leave := f.join(r.Context(), name)
	defer leave()

	// Follow would wait for a missing stream to be made. Read tells at once.
	for _, err := range stream.Read(ctx, f.store, name, stream.End()) {
		switch {
		case errors.Is(err, stream.ErrNotFound) || errors.Is(err, stream.ErrInvalid):
			http.Error(w, "there is no such reply, or it has expired", http.StatusNotFound)
			return
		case err != nil && !errors.Is(err, stream.ErrAborted) && ctx.Err() == nil:
			unavailable(w, err)
			return
		}
	}
	// It may yet expire before Follow has seen it. No reply lasts this long.
	ctx, stop := context.WithTimeout(ctx, idleExpiry)
	defer stop()
	f.send(ctx, w, name, stream.After(seen))
}

func (f *followers) send(ctx context.Context, w http.ResponseWriter, name string, from stream.Position) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	emit := func(format string, args ...any) {
		fmt.Fprintf(w, format+"\n\n", args...)
		_ = http.NewResponseController(w).Flush() // a lost connection ends ctx
	}
	emit("retry: 1000")
	for record, err := range stream.Follow(ctx, f.store, name, from) {
		switch {
		case ctx.Err() != nil:
			panic(http.ErrAbortHandler) // drops the connection, as a network fault would
		case errors.Is(err, stream.ErrAborted):
			emit("event: failed\ndata: the reply was given up")
			return
		case err != nil:
			log.Print(err)
			emit("event: failed\ndata: the rest of the reply cannot be read")
			return
		}
		// A JSON string holds no line break, so no text can pass for a field.
		emit("id: %s\ndata: %s", record.Cursor, record.Data)
	}
	emit("event: sealed\ndata: the reply is complete")
}

// join returns a context that ends when the stream's followers are cut.
func (f *followers) join(ctx context.Context, name string) (_ context.Context, leave func()) {
	ctx, cancel := context.WithCancel(ctx)
	joined := &follower{name, cancel}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.connected[joined] = true
	return ctx, func() {
		cancel()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.connected, joined)
	}
}

func (f *followers) cut(name string) { f.cutIf(func(n string) bool { return n == name }) }

func (f *followers) cutAll() { f.cutIf(func(string) bool { return true }) }

func (f *followers) cutIf(matches func(name string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for follower := range f.connected {
		if matches(follower.name) {
			follower.cut()
		}
	}
}
