// Package tail lets the followers in a process share what a store hears of a
// stream. One that is up to date takes an append from its announcement, and the
// others share a read.
//
// Nothing here has to be right for a follower to be: it checks that each page
// follows on from the last, and asks the server when one does not.
package tail

import (
	"context"
	"sync"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/hint"
)

// A Source is a store's way to its server. A key is the store's name for a stream.
type Source interface {
	// Fetch is stream.Store's Read, from the server.
	Fetch(ctx context.Context, key string, from int64, limit int) (stream.Page, error)

	// Subscribe and Unsubscribe are called in turn, as a stream gains its first
	// watcher and loses its last. They must neither wait nor call the Tails.
	Subscribe(key string)
	Unsubscribe(key string)
}

// Tails holds the newest records of each stream that is being watched.
type Tails struct {
	source Source

	mu    sync.Mutex
	byKey map[string]*tail
}

// New returns the tails of a source's streams.
func New(source Source) *Tails { return &Tails{source: source, byKey: map[string]*tail{}} }

// Watch is stream.Store's Watch.
func (ts *Tails) Watch(ctx context.Context, key string) <-chan struct{} {
	changed := make(chan struct{}, 1)
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byKey[key]
	if t == nil {
		t = newTail()
		ts.byKey[key] = t
		ts.source.Subscribe(key)
	}
	t.join(changed)
	context.AfterFunc(ctx, func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		if t.leave(changed) == 0 {
			delete(ts.byKey, key)
			ts.source.Unsubscribe(key)
		}
	})
	return changed
}

// Read is stream.Store's Read. Only a follower's is answered from the tail.
func (ts *Tails) Read(ctx context.Context, key string, from int64, limit int) (stream.Page, error) {
	fetch := func() (stream.Page, error) { return ts.source.Fetch(ctx, key, from, limit) }
	if limit > 0 && hint.Following.Given(ctx) {
		if t := ts.find(key); t != nil {
			return t.read(ctx, from, limit, fetch)
		}
	}
	return fetch()
}

// Begin gives the ID of a stream that has just been made, which spares its followers
// a read. It is for a store that cannot hear of a namesake.
func (ts *Tails) Begin(key, id string) {
	if t := ts.find(key); t != nil {
		t.begin(id)
	}
}

// Hear takes the announcement of an append of records or of an ending, as the page
// that a read from its first offset would have given just after it. The page has
// all of the append's records or none, and is now the tail's.
func (ts *Tails) Hear(key string, page stream.Page) {
	if t := ts.find(key); t != nil {
		t.hear(page)
	}
}

// Doubt sends a stream's followers to the server. It is for any other
// announcement, and for the moment after some may have been missed.
func (ts *Tails) Doubt(key string) {
	if t := ts.find(key); t != nil {
		t.doubt()
	}
}

func (ts *Tails) find(key string) *tail {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byKey[key]
}
