package natsstore

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/tail"
)

// Watch implements [stream.Store]. A stream's watchers share one plain subscription.
func (s *Store) Watch(ctx context.Context, name string) <-chan struct{} {
	if stream.CheckName(name) != nil {
		return make(chan struct{})
	}
	return s.tails.Watch(ctx, string(subjectsOf(s.server.name, name)))
}

// A feed is the source of a store's tails. Its keys are subjects.
type feed struct {
	store *Store

	mu            sync.Mutex
	subscriptions map[string]*nats.Subscription
	unwatched     chan struct{} // closed when the last of them ends
}

func newTails(s *Store) *tail.Tails {
	return tail.New(&feed{store: s, subscriptions: map[string]*nats.Subscription{}})
}

func (f *feed) Fetch(ctx context.Context, key string, from int64, limit int) (page stream.Page, err error) {
	err = f.store.server.link.use(ctx, func(ctx context.Context) error {
		page, err = f.store.read(ctx, subjects(key), from, limit)
		return err
	})
	return page, err
}

func (f *feed) Subscribe(key string) {
	conn := f.store.server.conn
	sub, err := conn.Subscribe(subjects(key).appended(), func(m *nats.Msg) { f.hear(key, m.Header) })
	if err != nil {
		return // the connection is closed, as the next Read will say
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.subscriptions) == 0 {
		f.unwatched = make(chan struct{})
		go f.doubtAfterReconnections(conn.StatusChanged(nats.CONNECTED), f.unwatched)
	}
	f.subscriptions[key] = sub
}

func (f *feed) Unsubscribe(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	sub := f.subscriptions[key]
	if sub == nil {
		return
	}
	_ = sub.Unsubscribe() // fails only if it has ended already
	delete(f.subscriptions, key)
	if len(f.subscriptions) == 0 {
		close(f.unwatched)
	}
}

func (f *feed) doubtAfterReconnections(reconnected chan nats.Status, unwatched <-chan struct{}) {
	defer f.store.server.conn.RemoveStatusListener(reconnected)
	for {
		select {
		case <-reconnected:
			for _, key := range f.keys() {
				f.store.tails.Doubt(key)
			}
		case <-unwatched:
			return
		}
	}
}

func (f *feed) keys() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.subscriptions))
}

// hear takes the server's copy of a log message's headers.
func (f *feed) hear(key string, announcement nats.Header) {
	e, ok := decodeAnnouncement(announcement)
	if !ok || e.Count == 0 && !e.ended() {
		f.store.tails.Doubt(key)
		return
	}
	if size, err := strconv.Atoi(announcement.Get(nats.MsgSize)); err == nil {
		f.store.server.noteHead(subjects(key), size)
	}
	if e.offset() == 1 {
		f.store.tails.Begin(key, e.ID)
	}
	if e.Count > 0 { // for a follower that has to read this append after all
		f.store.bookmarks.put(place{e.ID, e.offset()}, bookmark{e.sequence, int(e.Count)})
	}

	page := e.page()
	if len(e.body) > 0 && e.First <= e.offset() {
		records, err := e.unpack()
		if err != nil {
			f.store.tails.Doubt(key)
			return
		}
		page.Records, page.Runs = records, e.runs()
	}
	f.store.tails.Hear(key, page)
}

// decodeAnnouncement gives an entry that has a body only if the headers carry it.
func decodeAnnouncement(header nats.Header) (entry, bool) {
	s, ok := decodeState(header)
	if !ok || (message{Header: header}).checkFormat() != nil {
		return entry{}, false
	}
	sequence, err := strconv.ParseUint(header.Get(jetstream.SequenceHeader), 10, 64)
	if err != nil {
		return entry{}, false
	}
	body, err := base64.StdEncoding.DecodeString(header.Get(recordsHeader))
	return entry{s, sequence, body}, err == nil
}
