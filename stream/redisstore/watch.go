package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/cause"
)

// Watch implements [stream.Store]. All of a store's watchers share one
// connection, outside the client's pool, which is closed when the last leaves.
func (s *Store) Watch(ctx context.Context, name string) <-chan struct{} {
	channel, changed := s.Key(name), make(signal, 1)
	s.watchers.add(channel, changed)
	context.AfterFunc(ctx, func() { s.watchers.remove(channel, changed) })
	return changed
}

// A signal merges what is raised before it is received.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// watchers passes announcements from Redis to those who wait for them.
type watchers struct {
	client redis.UniversalClient

	mu        sync.Mutex
	byChannel map[string]map[signal]bool
	session   *session // nil while nobody watches
}

// A session is the life of one subscription.
type session struct {
	stop  context.CancelFunc
	stale map[string]bool // channels that gained a first watcher or lost a last; under watchers.mu
	work  signal
}

func (w *watchers) add(channel string, changed signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session == nil {
		ctx, stop := context.WithCancel(context.Background())
		w.byChannel = map[string]map[signal]bool{}
		w.session = &session{stop: stop, stale: map[string]bool{}, work: make(signal, 1)}
		go w.serve(ctx, w.session)
	}
	if w.byChannel[channel] == nil {
		w.byChannel[channel] = map[signal]bool{}
		w.session.revise(channel)
	}
	w.byChannel[channel][changed] = true
}

func (w *watchers) remove(channel string, changed signal) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.byChannel[channel], changed); len(w.byChannel[channel]) > 0 {
		return
	}
	delete(w.byChannel, channel)
	w.session.revise(channel)
	if len(w.byChannel) == 0 {
		w.session.stop()
		w.session = nil
	}
}

func (s *session) revise(channel string) {
	s.stale[channel] = true
	s.work.raise()
}

const resubscribePause = 250 * time.Millisecond

// serve keeps the subscription in step with the watchers, so that Watch itself
// never waits for the network.
func (w *watchers) serve(ctx context.Context, s *session) {
	pubsub := w.client.Subscribe(ctx)
	defer pubsub.Close()
	go w.relay(pubsub.ChannelWithSubscriptions())

	for {
		select {
		case <-ctx.Done():
			return
		case <-s.work:
		}
		for !w.resubscribe(ctx, s, pubsub) {
			if cause.Sleep(ctx, resubscribePause) != nil {
				return
			}
		}
	}
}

// resubscribe sends the changes that are due, and reports whether it could.
func (w *watchers) resubscribe(ctx context.Context, s *session, pubsub *redis.PubSub) bool {
	var wanted, unwanted []string
	w.mu.Lock()
	for channel := range s.stale {
		if w.byChannel[channel] != nil {
			wanted = append(wanted, channel)
		} else {
			unwanted = append(unwanted, channel)
		}
	}
	clear(s.stale)
	w.mu.Unlock()

	if len(unwanted) > 0 {
		_ = pubsub.Unsubscribe(ctx, unwanted...) // a new connection comes without them
	}
	if len(wanted) == 0 || pubsub.Subscribe(ctx, wanted...) == nil {
		return true
	}
	// go-redis may have reconnected before it noted these channels.
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, channel := range wanted {
		s.stale[channel] = true
	}
	return false
}

// relay also signals when a subscription is confirmed, as it is after each
// reconnection, since an append may have gone unheard before that.
func (w *watchers) relay(events <-chan any) {
	for event := range events {
		switch e := event.(type) {
		case *redis.Message:
			w.notify(e.Channel)
		case *redis.Subscription:
			w.notify(e.Channel)
		}
	}
}

func (w *watchers) notify(channel string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for changed := range w.byChannel[channel] {
		changed.raise()
	}
}
