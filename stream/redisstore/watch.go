package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream"
)

// Watch implements [stream.Store]. All of a store's watchers share one
// connection, outside the client's pool, which is closed when the last leaves.
func (s *Store) Watch(ctx context.Context, name string) <-chan struct{} {
	return s.tails.Watch(ctx, s.Key(name))
}

// A subscriber is the source of a store's tails. Its keys are those of the
// logs, which are also the channels.
type subscriber struct {
	*Store

	mu      sync.Mutex
	wanted  map[string]bool
	session *session // nil while nobody watches
}

// A session is the life of one subscription.
type session struct {
	stop  context.CancelFunc
	stale map[string]bool // channels that have come or gone; under subscriber.mu
	work  chan struct{}
}

func (sub *subscriber) Fetch(ctx context.Context, key string, from int64, limit int) (stream.Page, error) {
	return sub.read(ctx, keys(key), from, limit)
}

func (sub *subscriber) Subscribe(channel string) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	if sub.session == nil {
		ctx, stop := context.WithCancel(context.Background())
		sub.wanted = map[string]bool{}
		sub.session = &session{stop: stop, stale: map[string]bool{}, work: make(chan struct{}, 1)}
		go sub.serve(ctx, sub.session)
	}
	sub.wanted[channel] = true
	sub.session.revise(channel)
}

func (sub *subscriber) Unsubscribe(channel string) {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	delete(sub.wanted, channel)
	sub.session.revise(channel)
	if len(sub.wanted) == 0 {
		sub.session.stop()
		sub.session = nil
	}
}

func (s *session) revise(channel string) {
	s.stale[channel] = true
	select {
	case s.work <- struct{}{}:
	default:
	}
}

const resubscribePause = 250 * time.Millisecond

// serve keeps the subscription in step with the watchers, so that Watch itself
// never waits for the network.
func (sub *subscriber) serve(ctx context.Context, s *session) {
	pubsub := sub.client.Subscribe(ctx)
	defer pubsub.Close()
	go sub.relay(pubsub.ChannelWithSubscriptions())

	for {
		select {
		case <-ctx.Done():
			return
		case <-s.work:
		}
		for !sub.resubscribe(ctx, s, pubsub) {
			if cause.Sleep(ctx, resubscribePause) != nil {
				return
			}
		}
	}
}

// resubscribe sends the changes that are due, and reports whether it could.
func (sub *subscriber) resubscribe(ctx context.Context, s *session, pubsub *redis.PubSub) bool {
	var wanted, unwanted []string
	sub.mu.Lock()
	for channel := range s.stale {
		if sub.wanted[channel] {
			wanted = append(wanted, channel)
		} else {
			unwanted = append(unwanted, channel)
		}
	}
	clear(s.stale)
	sub.mu.Unlock()

	if len(unwanted) > 0 {
		_ = pubsub.Unsubscribe(ctx, unwanted...) // a new connection comes without them
	}
	if len(wanted) == 0 || pubsub.Subscribe(ctx, wanted...) == nil {
		return true
	}
	// go-redis may have reconnected before it noted these channels.
	sub.mu.Lock()
	defer sub.mu.Unlock()
	for _, channel := range wanted {
		s.stale[channel] = true
	}
	return false
}

// relay passes announcements on. A subscription is confirmed again after each
// reconnection, and an append may have gone unheard before that.
func (sub *subscriber) relay(events <-chan any) {
	for event := range events {
		switch e := event.(type) {
		case *redis.Message:
			if page, ok := parseAnnouncement(e.Payload); ok {
				sub.tails.Hear(e.Channel, page)
			} else {
				sub.tails.Doubt(e.Channel)
			}
		case *redis.Subscription:
			sub.tails.Doubt(e.Channel)
		}
	}
}
