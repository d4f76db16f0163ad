package integration

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

func TestRedisFailover(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"Sentinel replaces a healthy primary with one replica":  func(t *testing.T) { sentinelFailover(t, 1) },
		"Sentinel replaces a healthy primary with two replicas": func(t *testing.T) { sentinelFailover(t, 2) },
		"Sentinel replaces a dead primary":                      sentinelKill,
		"a cluster replaces a healthy primary":                  clusterFailover,
		"a cluster replaces a dead primary":                     clusterKill,
	})
}

func quietStore(t *testing.T, client redis.UniversalClient) stream.Store {
	return newRedisRig(t, client, redisstore.Config{Logger: new(logLines).logger()}).store
}

func sentinelFailover(t *testing.T, replicas int) {
	s := testbed.NewSentinel(t, replicas)
	converse(t, quietStore(t, s.Client()), quietStore(t, s.Client()), func(int) {
		s.Failover()
		s.Promoted()
		s.Settle()
	})
}

func sentinelKill(t *testing.T) {
	s := testbed.NewSentinel(t, 1)
	s.Set("failover-timeout", 2000) // or it would wait six minutes between failovers
	converse(t, quietStore(t, s.Client()), quietStore(t, s.Client()), func(n int) {
		if n > 0 || *failovers == 1 { // A long run begins with the default of 30 s.
			s.Set("down-after-milliseconds", 2000)
		}
		s.Servers[0].Kill()
		old := s.Promoted()
		if err := old.Restart(); err != nil {
			t.Fatal(err)
		}
		old.Follow(t, s.Servers[0])
		s.Settle()
	})
}

func clusterClient(t *testing.T, c *testbed.RedisCluster) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()})
	t.Cleanup(func() { client.Close() })
	return client
}

func clusterFailover(t *testing.T) {
	c := testbed.NewRedisCluster(t, 1)
	converse(t, quietStore(t, clusterClient(t, c)), quietStore(t, clusterClient(t, c)), func(n int) {
		if err := c.Shards[n%3][1].Do("CLUSTER", "FAILOVER").Err(); err != nil {
			t.Fatal(err)
		}
		c.Promoted(n % 3)
		c.Settle()
		time.Sleep(2 * time.Second) // A primary gives no second vote on a shard within 4 s.
	})
}

func clusterKill(t *testing.T) {
	c := testbed.NewRedisCluster(t, 1)
	converse(t, quietStore(t, clusterClient(t, c)), quietStore(t, clusterClient(t, c)), func(n int) {
		old := c.Shards[n%3][0]
		old.Kill()
		c.Promoted(n % 3)
		if err := old.Restart(); err != nil {
			t.Fatal(err)
		}
		c.Settle()
	})
}

// Each call is made once here, so that a TRYAGAIN is not hidden by retries.
func TestRedisSlotMigrates(t *testing.T) {
	t.Parallel()
	c := testbed.NewRedisCluster(t, 0)
	r := newRedisRig(t, clusterClient(t, c), redisstore.Config{})
	owner := c.Shards[0][0] // of the slot of "s"
	var all []string
	works := func() {
		t.Helper()
		all = append(all, "x")
		n := int64(len(all))
		r.accepts(redisAppend(n, "x"), n)
		if page, err := r.store.Read(t.Context(), "s", 1, 100); err != nil || len(page.Records) != len(all) {
			t.Fatalf("Read gave %d of %d records, %v", len(page.Records), len(all), err)
		}
	}

	// The stream is made during the first migration, and the last is to a new node.
	for _, next := range []*testbed.Redis{c.Shards[1][0], c.Shards[2][0], c.AddShard()} {
		m := c.Migrate(redisLog, owner, next)
		works()
		m.Move(1)
		r.holds(all...)
		m.Move(2)
		works()
		m.Finish()
		works()
		owner = next
	}
	for _, key := range []string{redisLog, redisMeta, redisIndex} {
		if ttl := r.do("PTTL", key).Val(); ttl != int64(-1) {
			t.Errorf("%s expires in %v ms", key, ttl)
		}
	}
}

func TestRedisPublishersOutlastMigrations(t *testing.T) {
	t.Parallel()
	c := testbed.NewRedisCluster(t, 0)
	r := newRedisRig(t, clusterClient(t, c), redisstore.Config{})
	r.underLoad(func() {
		for n := range max(*failovers, 3) {
			m := c.Migrate(redisLog, c.Shards[n%3][0], c.Shards[(n+1)%3][0])
			r.grows()
			m.Move(1 + n%2) // Appends wait while the keys are apart.
			time.Sleep(50 * time.Millisecond)
			m.Move(2)
			r.grows()
			m.Finish()
			r.grows()
		}
	})
}
