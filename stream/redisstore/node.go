package redisstore

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/journal"
)

// A node is the lanes to one primary, whichever server that is under Sentinel.
// Each has its own, so that one which fails or waits for replicas holds up no other.
type node struct {
	client redis.UniversalClient

	// Publishers look at a stream's head, and must not queue behind pages of records.
	appends, heads, pages lane
}

// appendConnections lets small appends pass a large one. More would make smaller pipelines.
const appendConnections = 2

// nodes finds the node for a key.
type nodes struct {
	client  redis.UniversalClient
	journal *journal.Journal

	mu     sync.Mutex
	byAddr map[string]*node // under "" is the node for client itself
}

// server and cluster are what the store needs of go-redis's two kinds of client.
type (
	server interface {
		Conn() *redis.Conn
		Options() *redis.Options
	}
	cluster interface {
		MasterForKey(ctx context.Context, key string) (*redis.Client, error)
		ForEachShard(ctx context.Context, fn func(context.Context, *redis.Client) error) error
		ReloadState(ctx context.Context)
	}
)

func (ns *nodes) forKey(ctx context.Context, key string) (*node, error) {
	c, ok := ns.client.(cluster)
	if !ok {
		return ns.get("", ns.client), nil
	}
	primary, err := c.MasterForKey(ctx, key) // asks the cluster only the first time
	if err != nil {
		return nil, err
	}
	return ns.get(primary.Options().Addr, primary), nil
}

// at returns the node that a cluster has redirected to. The client knows none that
// has no slot yet, and has to follow that redirection itself.
func (ns *nodes) at(ctx context.Context, addr string) *node {
	var found atomic.Pointer[redis.Client]
	if c, ok := ns.client.(cluster); ok {
		_ = c.ForEachShard(ctx, func(_ context.Context, shard *redis.Client) error { // also reloads the slots
			if shard.Options().Addr == addr {
				found.Store(shard)
			}
			return nil
		})
	}
	if shard := found.Load(); shard != nil {
		return ns.get(addr, shard)
	}
	return ns.get("", ns.client)
}

func (ns *nodes) get(addr string, client redis.UniversalClient) *node {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	n := ns.byAddr[addr]
	if n == nil || addr != "" && n.client != client { // A cluster's client closes a node that leaves.
		if ns.byAddr == nil {
			ns.byAddr = map[string]*node{}
		}
		n = ns.newNode(client)
		ns.byAddr[addr] = n
	}
	return n
}

func (ns *nodes) newNode(client redis.UniversalClient) *node {
	share := 1
	if s, ok := client.(server); ok {
		share = max(s.Options().PoolSize/4, 1)
	}
	replicas := &replicas{client: client, journal: ns.journal}
	write := func(ctx context.Context, cmds []redis.Cmder) error {
		return ns.notice(ctx, replicas.write(ctx, cmds))
	}
	read := func(ctx context.Context, cmds []redis.Cmder) error {
		return ns.notice(ctx, exec(ctx, ns.client.Pipeline(), cmds)) // which follows redirections
	}
	return &node{client, newLane(appendConnections, write), newLane(min(share, 2), read), newLane(share, read)}
}

// notice has a cluster's client look for a new primary after a failure, which it
// would otherwise do only now and then.
func (ns *nodes) notice(ctx context.Context, err error) error {
	if c, ok := ns.client.(cluster); ok && err != nil {
		c.ReloadState(ctx)
	}
	return err
}
