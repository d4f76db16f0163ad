package natsstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/internal/cause"
)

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

// hearDemand takes the requests for all streams. They are rare, and a
// subscription for each writer would cost a goroutine.
func (s *Store) hearDemand(m *nats.Msg) {
	s.mu.Lock()
	w := s.writers[subjects(strings.TrimSuffix(m.Subject, turnSuffix))]
	s.mu.Unlock()
	var waited, span time.Duration
	if _, err := fmt.Sscan(string(m.Data), &waited, &span); err != nil || w == nil {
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
