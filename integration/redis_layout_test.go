package integration

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

func TestRedisDamageIsRefused(t *testing.T) {
	type commands = [][]any
	cases := map[string]struct {
		damage commands
		want   error
		says   string
	}{
		"newer format":      {commands{{"HSET", redisMeta, "format", 3}, {"SET", redisLog, "x"}}, stream.ErrFormat, "format version 3"},
		"string at the log": {commands{{"FLUSHALL"}, {"SET", redisLog, "x"}}, stream.ErrFormat, "something else: a string"},
		"list at the index": {commands{{"DEL", redisIndex}, {"LPUSH", redisIndex, "x"}}, stream.ErrFormat, "something else: a list"},
		"foreign hash":      {commands{{"FLUSHALL"}, {"HSET", redisMeta, "a", "b"}}, stream.ErrFormat, "something else"},
		"foreign stream":    {commands{{"FLUSHALL"}, {"XADD", redisLog, "*", "a", "b"}}, stream.ErrFormat, "something else"},
		"foreign entry":     {commands{{"XADD", redisLog, "*", "a", "b"}}, stream.ErrFormat, "foreign entry"},
		"damaged counter":   {commands{{"HSET", redisMeta, "last", "x"}}, stream.ErrFormat, "damaged field last"},
		"metadata deleted":  {commands{{"DEL", redisMeta}}, stream.ErrFormat, "deleted or evicted"},
		"log deleted":       {commands{{"DEL", redisLog}}, stream.ErrLost, "deleted, evicted"},
		"entry deleted":     {commands{{"XDEL", redisLog, "0-2"}}, stream.ErrLost, "trimmed by something else"},
		"foreign index":     {commands{{"FLUSHALL"}, {"ZADD", redisIndex, 1, "x"}}, stream.ErrFormat, "something else"},
		"index deleted":     {commands{{"DEL", redisIndex}}, stream.ErrLost, "deleted, evicted"},
	}
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		client := startRedisRig(t, cfg).client
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				r := newRedisRig(t, client, cfg)
				r.do("FLUSHALL")
				r.accepts(redisAppend(1, "a", "b"), 2)
				for _, command := range c.damage {
					r.do(command...)
				}
				before := r.dump()
				_, readErr := r.read()
				for _, err := range []error{readErr, r.refuses(redisAppend(2, "c"), c.want), r.refuses(redisAppend(2), c.want)} {
					if !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
						t.Errorf("got %v, want %v with %q", err, c.want, c.says)
					}
				}
				if after := r.dump(); after != before {
					t.Errorf("the data went from:\n%s\nto:\n%s", before, after)
				}
			})
		}
	})
}

func TestRedisForeignEntryThatWasDeleted(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{})
	r.accepts(redisAppend(1, "a"), 1)
	r.do("XDEL", redisLog, r.do("XADD", redisLog, "*", "a", "b").Val())
	_ = r.refuses(redisAppend(2, "b", "c"), stream.ErrFormat)
	r.holds("a")
}

func TestRedisOtherClientsCanRead(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{})
	ctx := t.Context()
	r.do("XGROUP", "CREATE", redisLog, "group", "0", "MKSTREAM")
	r.accepts(redisAppend(1, "a", "b"), 2)
	r.accepts(redisAppend(2, "c"), 3)
	r.accepts(redisAppend(3), 3)

	for want, cmd := range map[string]*redis.XStreamSliceCmd{
		"[0-2=b 0-3=c]": r.client.XRead(ctx, &redis.XReadArgs{Streams: []string{redisLog, "0-1"}, Block: -1}),
		"[0-1=a 0-2=b 0-3=c]": r.client.XReadGroup(ctx, &redis.XReadGroupArgs{
			Group: "group", Consumer: "c", Streams: []string{redisLog, ">"}, Block: -1,
		}),
	} {
		var got []string
		for _, s := range cmd.Val() {
			for _, entry := range s.Messages {
				got = append(got, fmt.Sprint(entry.ID, "=", entry.Values["data"]))
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%v; want %s", cmd, want)
		}
	}
	r.do("XACK", redisLog, "group", "0-1", "0-2", "0-3")
	r.holds("a", "b", "c")
}

func TestRedisStreamKeepsItsLayout(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		maker := startRedisRig(t, cfg)
		other := newRedisRig(t, maker.client, redisstore.Config{Packed: !cfg.Packed})
		maker.accepts(redisAppend(1, "a", "b"), 2)
		other.accepts(redisAppend(2, "c", "d"), 4)
		maker.holds("a", "b", "c", "d")
		other.holds("a", "b", "c", "d")
		if got, want := maker.do("XLEN", redisLog).Val(), map[bool]int64{false: 4, true: 2}[cfg.Packed]; got != want {
			t.Errorf("the log has %d entries, want %d", got, want)
		}
	})
}

func TestRedisLargeNumbersStayExact(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		const far = int64(9e14)
		cfg.Retention.MaxRecords = 2
		r := startRedisRig(t, cfg)
		r.accepts(redisAppend(9, "a"), 1)
		r.do("HSET", redisMeta, "last", far)
		r.accepts(redisAppend(math.MaxInt64-1, "b", "c"), far+2)
		r.accepts(redisAppend(math.MaxInt64, "d"), far+3)
		_ = r.refuses(redisAppend(math.MaxInt64-1, "b", "c"), stream.ErrStale)
		r.holds("c", "d")
	})
}

func TestRedisProducersAreBounded(t *testing.T) {
	const kept, extra = 4096, 3
	r := startRedisRig(t, redisstore.Config{})
	by := func(n int64) stream.Append {
		a := redisAppend(1, "x")
		a.Producer, a.NotBefore = strconv.FormatInt(n, 10), n
		return a
	}
	for n := int64(1); n <= kept+extra; n++ {
		r.accepts(by(n), n)
	}
	if marks := strings.Count(r.dump(), `:meta" "mark:`); marks != kept {
		t.Errorf("%d marks are kept, want %d", marks, kept)
	}
	_ = r.refuses(by(extra), stream.ErrForgotten)
	r.accepts(by(extra+1), extra+1)
}

func TestRedisPublishersOutlastACrowd(t *testing.T) {
	const crowd = 4200
	r := startRedisRig(t, redisstore.Config{})
	publisher := func(cfg stream.Config) *stream.Publisher[string] {
		cfg.Logger = slog.New(slog.DiscardHandler)
		p, err := stream.NewPublisher(r.store, "s", stream.Text, cfg)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	publishes := func(p *stream.Publisher[string], want error) {
		err := p.Push(t.Context(), "x")
		if _, flushed := p.Flush(t.Context()); !errors.Is(errors.Join(err, flushed), want) {
			t.Errorf("got %v and %v, want %v", err, flushed, want)
		}
	}
	early := publisher(stream.Config{})
	fenced, successor := publisher(stream.Config{Producer: "p", Epoch: 1}), publisher(stream.Config{Producer: "p", Epoch: 2})
	for _, p := range []*stream.Publisher[string]{early, fenced, successor} {
		publishes(p, nil)
	}
	var running sync.WaitGroup
	for range crowd {
		p := publisher(stream.Config{})
		running.Go(func() { publishes(p, nil) })
	}
	running.Wait()

	publishes(early, nil)
	publishes(fenced, stream.ErrFenced)
	publishes(successor, nil)
	r.holds(slices.Repeat([]string{"x"}, crowd+5)...)
}

func (r redisRig) deadlines() (all []int64) {
	for _, key := range r.keys() {
		all = append(all, r.do("PEXPIRETIME", key).Val().(int64))
	}
	return all
}

func (r redisRig) expireTogether() {
	r.Helper()
	if got := r.deadlines(); got[0] < 0 || !slices.Equal(got, slices.Repeat(got[:1], 3)) {
		r.Errorf("the deadlines of %q are %d", r.keys(), got)
	}
}

func TestRedisKeysExpireTogether(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{Retention: stream.Retention{MaxAge: time.Hour, IdleExpiry: time.Hour}})
	r.accepts(redisAppend(1, strings.Repeat("x", 1<<20)), 1)
	for n := int64(2); n <= 50; n++ {
		r.accepts(redisAppend(n, "x"), n)
	}
	r.expireTogether()
	if ticks := strings.Count(r.dump(), `"time:`); ticks < 1 || ticks > 2 {
		t.Errorf("the index has %d times", ticks)
	}
	r.accepts(redisAppend(50, "x"), 50) // a repeat, which touches the deadline
	r.expireTogether()

	newRedisRig(t, r.client, redisstore.Config{}).accepts(redisAppend(51, "x"), 51)
	if got := r.deadlines(); slices.Max(got) >= 0 {
		t.Errorf("after an append with no expiry, the deadlines are %d", got)
	}
}

func TestRedisIndexStaysSmall(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{Retention: stream.Retention{MaxRecords: 4}})
	for n := int64(1); n <= 200; n++ {
		a := redisAppend(n, "x")
		a.Producer = strconv.FormatInt(n%2, 10)
		r.accepts(a, n)
	}
	if members := r.do("ZCARD", redisIndex).Val().(int64); members != 2+5 {
		t.Errorf("the index has %d members, want two marks and five runs", members)
	}

	lone := startRedisRig(t, redisstore.Config{})
	for n := int64(1); n <= 200; n++ {
		a := redisAppend(n, "x")
		a.Previous = n - 1
		lone.accepts(a, n)
	}
	if members := lone.do("ZCARD", redisIndex).Val().(int64); members != 2 {
		t.Errorf("a lone writer's index has %d members, want a mark and a run", members)
	}
}
