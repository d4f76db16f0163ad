package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

func (r redisRig) subscribers(want int) {
	r.Helper()
	r.eventually(strconv.Itoa(want)+" subscribed connections", func() bool {
		return strings.Count(r.do("CLIENT", "LIST", "TYPE", "pubsub").Val().(string), "\n") == want
	})
}

func TestRedisManyFollowers(t *testing.T) {
	const followers, records = 200, 100
	client := redisClient(t, testbed.NewRedis(t).Addr())
	r := newRedisRig(t, client, redisstore.Config{})
	var started, running sync.WaitGroup
	var seen atomic.Int64
	started.Add(followers)
	r.accepts(redisAppend(1, "1"), 1)
	for range followers {
		running.Go(func() {
			arrived := sync.OnceFunc(started.Done)
			defer arrived()
			next := 1
			for record, err := range stream.Follow(t.Context(), r.store, "s", stream.Oldest()) {
				if err != nil || string(record.Data) != strconv.Itoa(next) {
					t.Errorf("record %d is %q, %v", next, record.Data, err)
					return
				}
				next++
				seen.Add(1)
				arrived()
			}
		})
	}
	started.Wait()
	r.subscribers(1)
	for n := 2; n <= records; n++ {
		r.accepts(redisAppend(int64(n), strconv.Itoa(n)), int64(n))
	}
	r.accepts(redisAppend(records+1), records)
	running.Wait()

	if seen.Load() != followers*records {
		t.Errorf("the followers saw %d records, want %d", seen.Load(), followers*records)
	}
	if used, pool := int(client.PoolStats().TotalConns), client.Options().PoolSize; used > pool/2 {
		t.Errorf("%d of the pool's %d connections were needed", used, pool)
	}
	r.subscribers(0)
}

// calls returns how often the server has run a command.
func (r redisRig) calls(command string) (n int) {
	r.Helper()
	_, stats, _ := strings.Cut(r.do("INFO", "commandstats").Val().(string), "cmdstat_"+command+":")
	_, _ = fmt.Sscanf(stats, "calls=%d", &n) // One that has never run is not listed.
	return n
}

func TestRedisFollowersShareTheirReads(t *testing.T) {
	const followers, appends = 1000, 10
	for size, most := range map[int]int{20: 0, 20_000: appends} {
		r := startRedisRig(t, redisstore.Config{})
		var running sync.WaitGroup
		var seen atomic.Int64
		for range followers {
			running.Go(func() {
				for record, err := range stream.Follow(t.Context(), r.store, "s", stream.Oldest()) {
					if err != nil || len(record.Data) != size {
						t.Errorf("a follower got %d bytes, %v", len(record.Data), err)
					}
					seen.Add(1)
				}
			})
		}
		r.subscribers(1)
		for n := int64(1); n <= 1+appends; n++ {
			r.accepts(redisAppend(n, strings.Repeat("x", size)), n)
			r.eventually("every follower", func() bool { return seen.Load() == n*followers })
			if n == 1 {
				r.do("CONFIG", "RESETSTAT")
			}
		}
		// The margin is for a stall, in which what was heard grows too old to share.
		if reads := r.calls("xrange"); reads > most+3 {
			t.Errorf("%d appends of %d bytes took %d reads, want %d", appends, size, reads, most)
		}
		r.accepts(redisAppend(99), 1+appends)
		running.Wait()
	}
}

// Redis has one set of channels for all of its databases.
func TestRedisFollowerIgnoresANamesake(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{})
	other := redis.NewClient(&redis.Options{Addr: r.client.(*redis.Client).Options().Addr, DB: 1})
	defer other.Close()
	namesake := newRedisRig(t, other, redisstore.Config{})

	followed := make(chan []string, 1)
	go func() {
		texts, _ := texts(stream.Follow(t.Context(), r.store, "s", stream.Oldest()))
		followed <- texts
	}()
	r.subscribers(1)
	for n := int64(1); n <= 3; n++ {
		namesake.accepts(redisAppend(n, "theirs"), n)
		time.Sleep(20 * time.Millisecond)
		r.accepts(redisAppend(n, "ours"), n)
	}
	r.accepts(redisAppend(4), 3)
	if got := <-followed; !slices.Equal(got, []string{"ours", "ours", "ours"}) {
		t.Errorf("the follower got %q", got)
	}
}

func TestRedisWatchSurvivesReconnection(t *testing.T) {
	server := testbed.NewRedis(t)
	r := newRedisRig(t, redisClient(t, server.Addr()), redisstore.Config{})
	signalled := func(changed <-chan struct{}, when string) {
		t.Helper()
		select {
		case <-changed:
		case <-time.After(20 * time.Second):
			t.Fatalf("no signal %s", when)
		}
	}
	server.Kill()
	changed := r.store.Watch(t.Context(), "s")
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	signalled(changed, "when watching began late")

	ctx, stop := context.WithCancel(t.Context())
	signalled(r.store.Watch(ctx, "other"), "for a second stream")
	r.subscribers(1)
	stop()
	r.eventually("the second channel to be dropped", func() bool {
		return slices.Equal(r.client.PubSubChannels(t.Context(), "*").Val(), []string{redisLog})
	})

	r.do("CLIENT", "KILL", "TYPE", "pubsub")
	signalled(changed, "after an interruption")
	r.accepts(redisAppend(1, "a"), 1)
	signalled(changed, "after an append")
}

// beforeEntries runs a function ahead of each of a client's pipelines that reads entries.
type beforeEntries func()

func (beforeEntries) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (beforeEntries) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }
func (b beforeEntries) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() == "xrange" {
			b()
		}
		return next(ctx, cmds)
	}
}

func TestRedisReadIsOfOneMoment(t *testing.T) {
	cfg := redisstore.Config{Retention: stream.Retention{MaxRecords: 2}}
	for name, change := range map[string]func(redisRig){
		"trimmed": func(r redisRig) { r.accepts(redisAppend(2, "c"), 3) },
		"replaced": func(r redisRig) {
			r.do("FLUSHALL")
			r.accepts(redisAppend(1, "x", "y"), 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRedisRig(t, cfg)
			r.accepts(redisAppend(1, "a", "b"), 2)
			r.client.AddHook(beforeEntries(sync.OnceFunc(func() { change(r) })))
			during, err := r.store.Read(t.Context(), "s", 1, 10)
			after, _ := r.store.Read(t.Context(), "s", 1, 10)
			if err != nil || during.ID != after.ID || during.First != after.First || len(during.Records) != len(after.Records) {
				t.Errorf("Read = %+v, %v; want %+v", during, err, after)
			}
		})
	}
}

func TestRedisPagesAreBounded(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		r := startRedisRig(t, cfg)
		var all []string
		for n := range int64(30) {
			all = append(all, "small", strings.Repeat(string(rune('A'+n)), 300<<10))
			r.accepts(redisAppend(n+1, all[2*n:]...), 2*n+2)
		}
		page, err := r.store.Read(t.Context(), "s", 1, 1000)
		if size := len(slices.Concat(page.Records...)); err != nil || size == 0 || size >= 5<<20 {
			t.Errorf("a page has %d bytes, %v", size, err)
		}
		r.holds(all...)
	})
}

func TestRedisReadStopsAtDamage(t *testing.T) {
	all := make([]string, 1000)
	for i := range all {
		all[i] = strconv.Itoa(i + 1)
	}
	for _, hole := range []int{1, 200, 500, 501, 800} { // a page this long is read in halves
		r := startRedisRig(t, redisstore.Config{})
		r.accepts(redisAppend(1, all...), 1000)
		r.holds(all...)
		r.do("XDEL", redisLog, "0-"+strconv.Itoa(hole))
		r.do("HINCRBY", redisMeta, "entries", -1)
		if got, err := r.read(); !errors.Is(err, stream.ErrFormat) || !slices.Equal(got, all[:hole-1]) {
			t.Errorf("with offset %d gone, read %d records, %v", hole, len(got), err)
		}
	}
}

func TestRedisCatchingUpSharesPipelines(t *testing.T) {
	const readers = 200
	r := startRedisRig(t, redisstore.Config{})
	all := slices.Repeat([]string{"x"}, 300)
	r.accepts(redisAppend(1, all...), 300)
	var pipelines atomic.Int64
	r.client.AddHook(beforeEntries(func() {
		pipelines.Add(1)
		time.Sleep(50 * time.Millisecond) // as to a server that is far away
	}))
	var running sync.WaitGroup
	for range readers {
		running.Go(func() {
			if got, err := r.read(); err != nil || len(got) != len(all) {
				t.Errorf("read %d records, %v", len(got), err)
			}
		})
	}
	if running.Wait(); pipelines.Load() > readers {
		t.Errorf("%d readers took %d pipelines", readers, pipelines.Load())
	}
}
