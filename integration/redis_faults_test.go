package integration

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

// underLoad runs four publishers and two followers beside faults, and audits them.
func (r redisRig) underLoad(faults func()) {
	r.Helper()
	l := &ledger{name: "s"}
	ctx, stop := context.WithCancel(r.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for range 4 {
		running.Go(func() { l.publish(ctx, r.T, r.store) })
	}
	for range 2 {
		running.Go(func() { l.follow(ctx, r.T, r.store) })
	}
	r.grows()
	faults()
	r.grows()
	stop()
	running.Wait()
	r.Logf("%d records from %d publishers", l.audit(r.T, r.store), len(l.accounts))
}

func (r redisRig) grows() {
	r.Helper()
	var start int64
	r.eventually("100 more records", func() bool {
		page, _ := r.store.Read(r.Context(), "s", 1, 0) // a failure only prolongs the wait
		if start == 0 {
			start = page.Last
		}
		return page.Last >= start+100
	})
}

func TestRedisBrokenConnections(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		t.Parallel()
		proxy := testbed.NewProxy(t, testbed.NewRedis(t).Addr())
		r := newRedisRig(t, redisClient(t, proxy.Addr()), cfg)
		r.underLoad(func() {
			proxy.Inject(testbed.Randomly(1, 8))
			for n := int64(100); n <= 1000; n += 100 {
				r.eventually("more faults", func() bool { return proxy.Faults() >= n })
			}
			proxy.Inject(nil)
		})
	})
}

func TestRedisKilled(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		t.Parallel()
		server := testbed.NewRedis(t, "--appendonly", "yes", "--appendfsync", "always")
		r := newRedisRig(t, redisClient(t, server.Addr()), cfg)
		r.underLoad(func() {
			for range 5 {
				if err := server.Restart(); err != nil {
					t.Fatal(err)
				}
				r.grows()
			}
		})
	})
}

func TestRedisScriptsFlushed(t *testing.T) {
	r := startRedisRig(t, redisstore.Config{})
	r.underLoad(func() {
		for range 10 {
			r.do("SCRIPT", "FLUSH")
			r.grows()
		}
	})
}

func TestRedisFull(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		r := startRedisRig(t, cfg)
		r.do("CONFIG", "SET", "maxmemory", "8mb")
		record := strings.Repeat("x", 10_000)
		batch := strings.Fields(strings.Repeat(record+" ", 20))
		var stored []string
		sequence := int64(1)
		for ; ; sequence++ {
			if _, err := r.store.Append(t.Context(), "s", redisAppend(sequence, batch...)); err != nil {
				break
			}
			if stored = append(stored, batch...); sequence > 100 {
				t.Fatal("the server never filled")
			}
		}

		r.do("CONFIG", "SET", "maxmemory", "1") // stays full as buffers are freed
		r.do("SCRIPT", "FLUSH")
		if err := r.refuses(redisAppend(sequence, batch...), stream.ErrNotWritten); !strings.Contains(err.Error(), "OOM") {
			t.Errorf("the error does not give the cause: %v", err)
		}
		_ = r.refuses(redisAppend(sequence), stream.ErrNotWritten)
		r.accepts(redisAppend(sequence-1, batch...), int64(len(stored)))
		r.holds(stored...)

		r.do("CONFIG", "SET", "maxmemory", "0")
		r.accepts(redisAppend(sequence, "more"), int64(len(stored))+1)
	})
}

func TestRedisComesBackWithLess(t *testing.T) {
	inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
		server := testbed.NewRedis(t)
		r := newRedisRig(t, redisClient(t, server.Addr()), cfg)
		p, err := stream.NewPublisher(r.store, "s", stream.Bytes, stream.Config{MaxWait: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		publish := func(record string) (stream.Receipt, error) {
			if err := p.Push(t.Context(), []byte(record)); err != nil {
				t.Fatal(err)
			}
			return p.Flush(t.Context())
		}
		_, saved := publish("saved")
		r.do("SAVE")
		if _, unsaved := publish("unsaved"); saved != nil || unsaved != nil {
			t.Fatal(saved, unsaved)
		}

		ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
		defer stop()
		for record, err := range stream.Follow(ctx, r.store, "s", stream.Oldest()) {
			if record.Offset == 2 {
				err = server.Restart()
			}
			if err != nil && !errors.Is(err, stream.ErrLost) {
				t.Fatalf("Follow: %v; want ErrLost", err)
			}
		}

		r.accepts(redisAppend(1, "other", "other"), 3) // the length no longer shows the loss
		if receipt, err := publish("late"); !errors.Is(err, stream.ErrLost) || receipt.Unwritten != 1 {
			t.Errorf("Flush = %+v, %v; want ErrLost and 1 unwritten", receipt, err)
		}
		r.holds("saved", "other", "other")
	})
}

// The client reports only how its last send went, and an earlier one has landed.
func TestRedisHiddenResend(t *testing.T) {
	for name, c := range map[string]struct {
		between func(redisRig)
		check   func(err error) bool
	}{
		"fenced": {
			func(r redisRig) { r.do("HSET", redisMeta, "mark:p", "2 1 2 0") },
			func(err error) bool { return errors.Is(err, stream.ErrFenced) && errors.Is(err, sheaf.ErrInDoubt) },
		},
		"turned away": {
			func(r redisRig) {
				r.do("HDEL", redisMeta, "mark:p")
				r.do("CONFIG", "SET", "maxmemory", "1")
			},
			func(err error) bool { return err != nil && !errors.Is(err, stream.ErrNotWritten) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := testbed.NewRedis(t)
			proxy := testbed.NewProxy(t, server.Addr())
			direct := newRedisRig(t, redisClient(t, server.Addr()), redisstore.Config{})
			r := newRedisRig(t, redisClient(t, proxy.Addr()), redisstore.Config{})
			r.accepts(redisAppend(1, "a"), 1)

			var lost atomic.Bool
			between := sync.OnceFunc(func() { c.between(direct) })
			proxy.Inject(func(request []byte) testbed.Fault {
				if bytes.Contains(request, []byte("evalsha")) && !lost.Swap(true) {
					return testbed.LoseReply
				}
				between()
				return testbed.Pass
			})
			if _, err := r.store.Append(t.Context(), "s", redisAppend(2, "b")); !c.check(err) {
				t.Errorf("Append: %v", err)
			}
			direct.holds("a", "b")
		})
	}
}

func TestRedisCertainOutcomes(t *testing.T) {
	server := testbed.NewRedis(t)
	r := newRedisRig(t, redisClient(t, server.Addr()), redisstore.Config{})
	r.accepts(redisAppend(2, "a"), 1)
	r.do("SCRIPT", "FLUSH")
	if err := r.refuses(redisAppend(1, "b"), stream.ErrStale); errors.Is(err, sheaf.ErrInDoubt) {
		t.Errorf("an append that ran once is in doubt: %v", err)
	}

	once := redis.NewClient(&redis.Options{Addr: server.Addr(), MaxRetries: -1})
	r = newRedisRig(t, once, redisstore.Config{})
	r.do("CONFIG", "SET", "min-replicas-to-write", "1")
	_ = r.refuses(redisAppend(3, "b"), stream.ErrNotWritten)
	r.holds("a")
	once.Close()
	_ = r.refuses(redisAppend(3, "b"), stream.ErrNotWritten)
}

func TestRedisCallsEndWithTheirContext(t *testing.T) {
	server := testbed.NewRedis(t)
	proxy := testbed.NewProxy(t, server.Addr())
	r := newRedisRig(t, redisClient(t, proxy.Addr()), redisstore.Config{})
	r.accepts(redisAppend(1, "a"), 1)

	// stalled holds call's request back until it has returned.
	stalled := func(call func(context.Context) error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		returned := make(chan struct{})
		defer close(returned)
		proxy.Inject(func([]byte) testbed.Fault {
			cancel()
			select {
			case <-returned:
			case <-time.After(2 * time.Second): // before the client's own timeout
			}
			return testbed.Pass
		})
		if err := call(ctx); !errors.Is(err, context.Canceled) || errors.Is(err, stream.ErrNotWritten) {
			t.Errorf("got %v, want a cancellation with an unknown outcome", err)
		}
	}
	stalled(func(ctx context.Context) error {
		a := redisAppend(2, "b")
		_, err := r.store.Append(ctx, "s", a)
		a.Records[0][0] = '!'
		return err
	})
	r.eventually("the append to land", func() bool { return r.client.XLen(t.Context(), redisLog).Val() == 2 })
	stalled(func(ctx context.Context) error {
		_, err := r.store.Read(ctx, "s", 1, 0)
		return err
	})
	r.holds("a", "b")
}
