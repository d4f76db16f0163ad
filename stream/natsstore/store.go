// Package natsstore keeps streams in NATS JetStream. It needs nats-server 2.14
// or later.
//
// All the streams of a [Store] share one JetStream stream, in which each has
// subjects of its own. An append is one message, which the server takes only if
// it follows the message that its writer last saw. docs/nats.md has the layout.
package natsstore

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/tail"
)

// Config holds the settings of a [Store]. The zero Config is ready to use.
type Config struct {
	// Prefix is the name of the JetStream stream, and the first token of its
	// subjects: up to 64 of a-z, 0-9, - and _. Empty means "sheaf".
	Prefix string

	// Retention is applied to a stream by each append through this store.
	Retention stream.Retention

	// Storage and Replicas apply if the store has to make the JetStream stream.
	// Zero means files, and one copy.
	Storage  jetstream.StorageType
	Replicas int
}

// The server names a directory after the prefix, so capitals could collide.
var validPrefix = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

func (c Config) check() error {
	switch {
	case !validPrefix.MatchString(c.Prefix):
		return fmt.Errorf("natsstore: Prefix %q is not up to 64 of a-z, 0-9, - and _", c.Prefix)
	case c.Storage != jetstream.FileStorage && c.Storage != jetstream.MemoryStorage:
		return fmt.Errorf("natsstore: Storage is neither file nor memory: %d", c.Storage)
	case c.Replicas < 0 || c.Replicas > 5:
		return fmt.Errorf("natsstore: Replicas is %d, and JetStream allows up to 5", c.Replicas)
	}
	return c.Retention.Check()
}

// A Store is a [stream.Store] on JetStream. It has nothing to close: the
// connection stays the caller's.
type Store struct {
	server    *server
	retention stream.Retention
	limits    stream.Limits
	archived  int // the most marks of each kind in a stream's archive
	bookmarks recent[place, bookmark]
	tails     *tail.Tails

	mu      sync.Mutex
	writers map[subjects]*writer
	turns   *nats.Subscription // while there are writers
}

var _ stream.Store = (*Store)(nil)

const (
	appendRecords = 1000
	leastPayload  = 32 << 10

	// envelopeBytes is kept free in a message for its headers and records' lengths.
	envelopeBytes = 12 << 10
)

// New returns a store on a connection that has been established, because its
// limits follow the server's max_payload. The first append makes the JetStream
// stream.
func New(js jetstream.JetStream, cfg Config) (*Store, error) {
	if js == nil {
		return nil, errors.New("natsstore: the JetStream client is nil")
	}
	cfg.Prefix = cmp.Or(cfg.Prefix, "sheaf")
	if err := cfg.check(); err != nil {
		return nil, err
	}
	payload := int(js.Conn().MaxPayload())
	switch {
	case payload == 0:
		return nil, errors.New("natsstore: the client has not connected yet")
	case payload < leastPayload:
		return nil, fmt.Errorf("natsstore: the server's max_payload is %d, and at least %d is needed", payload, leastPayload)
	}
	room := payload - envelopeBytes
	s := &Store{
		server:    newServer(js, cfg, payload),
		retention: cfg.Retention,
		limits:    stream.Limits{Records: appendRecords, RecordBytes: room, Bytes: room},
		archived:  min(archivedMarks, room/markBytes/2),
		writers:   map[subjects]*writer{},
	}
	s.tails = newTails(s)
	return s, nil
}

// Limits implements [stream.Store]: 1000 records, and 12 KiB less than the
// server's max_payload.
func (s *Store) Limits() stream.Limits { return s.limits }
