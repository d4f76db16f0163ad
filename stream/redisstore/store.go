// Package redisstore keeps streams in Redis 7.0 or later, on one server or a
// cluster.
//
// An append is one idempotent script, so the client's own resending is safe. By
// default a Redis entry holds one record and has the id 0-offset, which XREAD
// and consumer groups can read. The page docs/redis.md describes the keys, and
// what a failover can lose.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/gate"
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
}

// A Store is a [stream.Store] in Redis. It holds nothing between calls, so it
// needs no closing.
type Store struct {
	client    redis.UniversalClient
	prefix    string
	layout    layout // of new streams
	retention stream.Retention
	watchers  watchers

	// Each takes a quarter of the client's pool, which leaves half for appends.
	// Publishers look at a stream's end, and must not queue behind followers.
	pageReads, endReads gate.Gate
}

var _ stream.Store = (*Store)(nil)

// New returns a store that uses client, which stays the caller's to close. It
// does not connect.
func New(client redis.UniversalClient, cfg Config) (*Store, error) {
	poolSize := 0
	switch c := client.(type) {
	case nil:
		return nil, errors.New("redisstore: the client is nil")
	case *redis.Ring:
		return nil, errors.New("redisstore: a Ring is not supported, as it moves keys without their data when a shard is down")
	case interface{ Options() *redis.Options }:
		poolSize = c.Options().PoolSize
	case interface{ Options() *redis.ClusterOptions }:
		poolSize = c.Options().PoolSize
	}
	if strings.ContainsAny(cfg.Prefix, "{}") {
		return nil, fmt.Errorf("redisstore: Prefix has a brace, which would change the hash tag: %q", cfg.Prefix)
	}
	if err := cfg.Retention.Check(); err != nil {
		return nil, err
	}
	share := max(poolSize/4, 1)
	s := &Store{
		client: client, prefix: cmp.Or(cfg.Prefix, "sheaf:"), layout: plain, retention: cfg.Retention,
		watchers: watchers{client: client}, pageReads: make(gate.Gate, share), endReads: make(gate.Gate, share),
	}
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

// await returns call's result, or leaves it running when ctx ends. By default
// go-redis heeds no context while it waits for a reply.
func await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	if ctx.Done() == nil {
		return call()
	}
	var (
		result, none T
		err          error
		done         = make(chan struct{})
	)
	go func() {
		defer close(done)
		result, err = call()
	}()
	if !cause.Await(ctx, done) {
		return none, cause.Ended(ctx)
	}
	return result, err
}
