package testbed

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// A RedisCluster is three primaries and their replicas.
type RedisCluster struct {
	t testing.TB

	// Shards has the servers for each third of the slots, the primary first.
	Shards [][]*Redis
}

// NewRedisCluster starts a cluster until the test ends, with so many replicas of
// each primary. It takes a server for dead after two seconds.
func NewRedisCluster(t testing.TB, replicas int) *RedisCluster {
	t.Helper()
	const shards, slots = 3, 16384
	c := &RedisCluster{t: t}
	for i := range shards {
		c.Shards = append(c.Shards, nil)
		primary := c.add(i)
		must(t, primary.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1).Err())
		for range replicas {
			replica := c.add(i)
			must(t, eventually(func() error { return replica.Do("CLUSTER", "REPLICATE", primary.nodeID()).Err() }))
		}
	}
	c.Settle()
	return c
}

// AddShard starts a primary that has no slot.
func (c *RedisCluster) AddShard() *Redis {
	c.t.Helper()
	c.Shards = append(c.Shards, nil)
	defer c.Settle()
	return c.add(len(c.Shards) - 1)
}

func (c *RedisCluster) add(shard int) *Redis {
	c.t.Helper()
	bus := FreePort(c.t)
	node := NewRedis(c.t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus),
		"--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")
	earlier := c.servers()
	must(c.t, node.Do("CLUSTER", "SET-CONFIG-EPOCH", len(earlier)+1).Err())
	for _, other := range earlier {
		must(c.t, other.Do("CLUSTER", "MEET", "127.0.0.1", node.port, bus).Err())
	}
	c.Shards[shard] = append(c.Shards[shard], node)
	return node
}

func (c *RedisCluster) servers() (all []*Redis) {
	for _, shard := range c.Shards {
		all = append(all, shard...)
	}
	return all
}

// Addrs returns the addresses for clients.
func (c *RedisCluster) Addrs() (addrs []string) {
	for _, server := range c.servers() {
		addrs = append(addrs, server.Addr())
	}
	return addrs
}

// Settle waits until all servers know each other's roles, and the replicas are in step.
func (c *RedisCluster) Settle() {
	c.t.Helper()
	must(c.t, eventually(func() (err error) {
		for _, shard := range c.Shards {
			for _, replica := range shard[1:] {
				err = errors.Join(err, replica.Replicates(shard[0]))
			}
			for _, server := range shard {
				err = errors.Join(err, c.knownTo(server))
			}
		}
		return err
	}))
}

func (c *RedisCluster) knownTo(server *Redis) error {
	info, _ := server.Do("CLUSTER", "INFO").Text()
	nodes, _ := server.Do("CLUSTER", "NODES").Text()
	if !strings.Contains(info, "cluster_state:ok") || strings.Contains(nodes, "fail") || strings.Contains(nodes, "handshake") ||
		strings.Count(nodes, "master") != len(c.Shards) || strings.Count(nodes, "\n") != len(c.servers()) {
		return fmt.Errorf("the cluster has not formed at %s:\n%s", server.Addr(), nodes)
	}
	return nil
}

// Promoted waits until the first replica of a shard has become its primary.
func (c *RedisCluster) Promoted(shard int) {
	c.t.Helper()
	servers := c.Shards[shard]
	servers[0], servers[1] = servers[1], servers[0]
	must(c.t, eventually(func() error {
		if role := servers[0].Info("role"); role != "master" {
			return fmt.Errorf("%s is still a %s", servers[0].Addr(), role)
		}
		return nil
	}))
}

func (r *Redis) nodeID() string {
	id, _ := r.Do("CLUSTER", "MYID").Text() // An empty one fails the command that takes it.
	return id
}

// A Migration is a slot on its way between two primaries.
type Migration struct {
	cluster  *RedisCluster
	slot     int64
	from, to *Redis
}

// Migrate begins to move the slot of a key.
func (c *RedisCluster) Migrate(key string, from, to *Redis) Migration {
	c.t.Helper()
	slot, err := from.Do("CLUSTER", "KEYSLOT", key).Int64()
	must(c.t, err)
	must(c.t, to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.nodeID()).Err())
	must(c.t, from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.nodeID()).Err())
	return Migration{c, slot, from, to}
}

// Move moves up to n keys, one by one.
func (m Migration) Move(n int) {
	t := m.cluster.t
	t.Helper()
	keys, err := m.from.Do("CLUSTER", "GETKEYSINSLOT", m.slot, n).StringSlice()
	must(t, err)
	for _, key := range keys {
		must(t, m.from.Do("MIGRATE", "127.0.0.1", m.to.port, key, 0, 5000).Err())
	}
}

// Finish moves the remaining keys, and gives the slot to its new primary.
func (m Migration) Finish() {
	t := m.cluster.t
	t.Helper()
	m.Move(1000)
	for _, server := range []*Redis{m.to, m.from} {
		must(t, server.Do("CLUSTER", "SETSLOT", m.slot, "NODE", m.to.nodeID()).Err())
	}
}
