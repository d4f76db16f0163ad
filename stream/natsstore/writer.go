package natsstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream/internal/gate"
)

// A writer makes a store's appends to one stream, one at a time.
type writer struct {
	*Store
	at subjects

	turns   *nats.Subscription
	request atomic.Pointer[turnRequest]

	// Guarded by Store.mu.
	users int
	idle  *time.Timer

	busy      gate.Gate // of one, which guards the rest
	head      entry     // without its body
	learnt    moment
	archive   archive
	lastSweep sweep
}

// headLife is how long a writer trusts the head that it wrote. The server checks
// only its sequence, which one that has lost messages would give out again.
const headLife = 2 * time.Second

// borrow returns the stream's writer, which lasts until it has been idle for headLife.
func (s *Store) borrow(at subjects) (*writer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.writers[at]
	if w == nil {
		w = &writer{Store: s, at: at, busy: make(gate.Gate, 1)}
		var err error
		if w.turns, err = s.server.conn.Subscribe(at.turn(), w.hear); err != nil {
			return nil, err
		}
		w.idle = time.AfterFunc(headLife, w.retire)
		s.writers[at] = w
	}
	w.users++
	return w, nil
}

func (w *writer) giveBack() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users--; w.users == 0 {
		w.idle.Reset(headLife)
	}
}

func (w *writer) retire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users == 0 && w.writers[w.at] == w {
		delete(w.writers, w.at)
		_ = w.turns.Unsubscribe() // fails only if it has ended already
	}
}

// A turnRequest asks other stores to hold back. Without it, a busy writer that
// knows the head would always beat one that has to read it first. The append that
// has waited longest goes first. It affects only who wins, never what is written.
type turnRequest struct {
	since, until time.Time
}

const longestTurn = time.Second

// demand asks for a turn for an append that has lost a race.
func (w *writer) demand(since time.Time, span time.Duration) error {
	body := fmt.Appendf(nil, "%d %d", time.Since(since), span)
	return w.server.conn.Publish(w.at.turn(), body)
}

func (w *writer) hear(m *nats.Msg) {
	var waited, span time.Duration
	if _, err := fmt.Sscan(string(m.Data), &waited, &span); err != nil {
		return
	}
	now := time.Now()
	heard := &turnRequest{now.Add(-waited), now.Add(min(span, longestTurn))}
	if held := w.request.Load(); held == nil || now.After(held.until) || heard.since.Before(held.since) {
		w.request.Store(heard)
	}
}

// giveWay waits out the turn of an append that began before since.
func (w *writer) giveWay(ctx context.Context, since time.Time) error {
	c := w.request.Load()
	if c == nil || !c.since.Before(since) || time.Until(c.until) <= 0 {
		return nil
	}
	w.learnt = moment{} // the other store is about to move the head
	return cause.Sleep(ctx, time.Until(c.until))
}
