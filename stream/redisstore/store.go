// Package redisstore keeps streams in Redis 7.0 or later, on one server or a
// cluster.
//
// An append is one idempotent script, and the calls for all streams travel
// together in pipelines. By default a Redis entry holds one record and has the id
// 0-offset, which XREAD and consumer groups can read. The page docs/redis.md
// describes the keys, and what a failover can lose.
package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/journal"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/tail"
)

// Config holds the settings of a [Store]. The zero Config is ready to use.
type Config struct {
	// Prefix begins every key, and has no braces. Empty means "sheaf:".
	Prefix string

	// Packed makes new streams hold many records in an entry. That is faster, but
	// other Redis clients must unpack them. A stream keeps the layout it was made
	// with, and any store can read it and append to it.
	Packed bool

	// Retention is applied to a stream by each append.
	Retention stream.Retention

	// Logger hears of appends that were confirmed without their replicas. Nil
	// means slog.Default().
	Logger *slog.Logger
}

// A Store is a [stream.Store] in Redis. It has no goroutine or connection of its
// own while nobody uses it, so it needs no closing.
type Store struct {
	client    redis.UniversalClient
	prefix    string
	layout    layout // of new streams
	retention stream.Retention
	nodes     nodes
	tails     *tail.Tails
}

var _ stream.Store = (*Store)(nil)

// New returns a store that uses client, which stays the caller's to close. It
// does not connect.
func New(client redis.UniversalClient, cfg Config) (*Store, error) {
	switch client.(type) {
	case nil:
		return nil, errors.New("redisstore: the client is nil")
	case *redis.Ring:
		return nil, errors.New("redisstore: a Ring is not supported, as it moves keys without their data when a shard is down")
	}
	if strings.ContainsAny(cfg.Prefix, "{}") {
		return nil, fmt.Errorf("redisstore: Prefix has a brace, which would change the hash tag: %q", cfg.Prefix)
	}
	if err := cfg.Retention.Check(); err != nil {
		return nil, err
	}
	s := &Store{client: client, prefix: cmp.Or(cfg.Prefix, "sheaf:"), layout: plain, retention: cfg.Retention}
	s.nodes = nodes{client: client, journal: &journal.Journal{Name: "redisstore", Logger: cfg.Logger}}
	s.tails = tail.New(&subscriber{Store: s})
	if cfg.Packed {
		s.layout = packed
	}
	return s, nil
}

const maxAppendBytes = 4 << 20

// Limits implements [stream.Store]: 10,000 records and 4 MiB.
func (s *Store) Limits() stream.Limits {
	return stream.Limits{Records: 10_000, RecordBytes: maxAppendBytes, Bytes: maxAppendBytes}
}
