package testbed

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Sentinel watches a primary and its replicas, with its default settings.
type Sentinel struct {
	t        testing.TB
	sentinel *Redis

	// Servers has the primary first.
	Servers []*Redis
}

const sentinelGroup = "testbed"

// NewSentinel starts a Sentinel, a primary and its replicas until the test ends.
func NewSentinel(t testing.TB, replicas int) *Sentinel {
	t.Helper()
	s := &Sentinel{t: t, Servers: NewReplicatedRedis(t, replicas), sentinel: NewRedis(t, "--sentinel")}
	for _, server := range s.Servers { // Redis's default, which draws a failover out
		must(t, server.Do("CONFIG", "SET", "repl-diskless-sync-delay", 5).Err())
	}
	must(t, s.sentinel.Do("SENTINEL", "MONITOR", sentinelGroup, "127.0.0.1", s.Servers[0].port, 1).Err())
	s.Settle()
	return s
}

// NewReplicatedRedis starts a primary and its replicas until the test ends, and
// returns them in that order.
func NewReplicatedRedis(t testing.TB, replicas int) (servers []*Redis) {
	t.Helper()
	for range 1 + replicas {
		servers = append(servers, NewRedis(t, "--repl-diskless-sync-delay", "0"))
	}
	for _, replica := range servers[1:] {
		replica.Follow(t, servers[0])
	}
	return servers
}

// Follow makes the server a replica, and waits until it is in step.
func (r *Redis) Follow(t testing.TB, primary *Redis) {
	t.Helper()
	must(t, r.Do("REPLICAOF", "127.0.0.1", primary.port).Err())
	must(t, eventually(func() error { return r.Replicates(primary) }))
}

// Client returns a client with the default settings, until the test ends.
func (s *Sentinel) Client() *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: sentinelGroup, SentinelAddrs: []string{s.sentinel.Addr()}})
	s.t.Cleanup(func() { client.Close() })
	return client
}

// Set changes one of Sentinel's settings.
func (s *Sentinel) Set(option string, value int) {
	s.t.Helper()
	must(s.t, s.sentinel.Do("SENTINEL", "SET", sentinelGroup, option, value).Err())
}

// Failover has Sentinel replace a primary that is healthy.
func (s *Sentinel) Failover() {
	s.t.Helper()
	must(s.t, eventually(func() error { return s.sentinel.Do("SENTINEL", "FAILOVER", sentinelGroup).Err() }))
}

// Promoted waits until Sentinel names another primary, and returns the old one.
func (s *Sentinel) Promoted() (old *Redis) {
	s.t.Helper()
	old = s.Servers[0]
	must(s.t, eventually(func() error {
		addr, err := s.sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", sentinelGroup).StringSlice()
		if err != nil || addr[1] == old.port {
			return errors.Join(err, errors.New("no replica was promoted"))
		}
		i := slices.IndexFunc(s.Servers, func(r *Redis) bool { return r.port == addr[1] })
		s.Servers[0], s.Servers[i] = s.Servers[i], old
		return nil
	}))
	return old
}

// Settle waits until all replicas are in step, and Sentinel knows it.
func (s *Sentinel) Settle() {
	s.t.Helper()
	client := redis.NewSentinelClient(&redis.Options{Addr: s.sentinel.Addr()})
	defer client.Close()
	must(s.t, eventually(func() error {
		known, err := client.Replicas(s.t.Context(), sentinelGroup).Result()
		known = slices.DeleteFunc(known, func(r map[string]string) bool { return r["flags"] != "slave" || r["master-link-status"] != "ok" })
		if len(known) != len(s.Servers)-1 {
			err = errors.Join(err, fmt.Errorf("only %d replicas are known to be well", len(known)))
		}
		for _, replica := range s.Servers[1:] {
			err = errors.Join(err, replica.Replicates(s.Servers[0]))
		}
		return err
	}))
}
