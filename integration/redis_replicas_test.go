package integration

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

type logLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *logLines) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logLines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

func (l *logLines) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(strings.Join(l.lines, ""), words)
}

func TestRedisReplicas(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"a missing one is waited for, then reported":  missingReplica,
		"a repeat waits for them too":                 repeatWaits,
		"without the right to WAIT":                   func(t *testing.T) { withoutRight(t, "-wait") },
		"without the right to INFO":                   func(t *testing.T) { withoutRight(t, "-info") },
		"without the command WAIT":                    withoutWait,
		"a follower is told of refilled offsets":      refilledOffsets,
		"a follower goes on when an append is resent": resentAppend,
	})
}

// unconfirmed checks that an append is still waiting after a second.
func (r redisRig) unconfirmed(a stream.Append) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	if _, err := r.store.Append(ctx, "s", a); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, stream.ErrNotWritten) {
		r.Fatalf("Append: %v; want it to wait, with an unknown outcome", err)
	}
}

func missingReplica(t *testing.T) {
	servers := testbed.NewReplicatedRedis(t, 2)
	var log logLines
	r := newRedisRig(t, redisClient(t, servers[0].Addr()), redisstore.Config{Logger: log.logger()})
	r.accepts(redisAppend(1, "a"), 1)
	for _, replica := range servers[1:] {
		if entries := replica.Do("XLEN", redisLog).Val(); entries != int64(1) {
			t.Errorf("a replica has %v entries after the store's first append", entries)
		}
	}

	servers[2].Do("REPLICAOF", "NO", "ONE")
	time.Sleep(200 * time.Millisecond) // so that the next append counts the replicas
	r.unconfirmed(redisAppend(2, "b"))
	r.accepts(redisAppend(2, "b"), 2)
	r.eventually("the report", func() bool { return log.count("1 of 2 answered") > 0 })

	r.do("CONFIG", "RESETSTAT")
	r.accepts(redisAppend(3, "c"), 3)
	if waits := r.calls("wait"); waits != 1 {
		t.Errorf("the next append took %d WAITs, want one for the replica that is left", waits)
	}

	servers[2].Follow(t, servers[0])
	time.Sleep(200 * time.Millisecond)
	r.accepts(redisAppend(4, "d"), 4)
	servers[2].Kill()
	r.unconfirmed(redisAppend(5, "e"))
}

// Since Redis 7.2, WAIT returns at once on a connection that has written nothing.
func repeatWaits(t *testing.T) {
	servers := testbed.NewReplicatedRedis(t, 1)
	r := newRedisRig(t, redisClient(t, servers[0].Addr()), redisstore.Config{Logger: new(logLines).logger()})
	r.accepts(redisAppend(1, "a"), 1)
	servers[1].Do("CLIENT", "PAUSE", 4000, "WRITE") // It stays connected, and applies nothing.
	r.unconfirmed(redisAppend(2, "b"))
	r.unconfirmed(redisAppend(2, "b"))
}

func withoutRight(t *testing.T, right string) {
	primary := testbed.NewReplicatedRedis(t, 1)[0]
	var log logLines
	admin := newRedisRig(t, redisClient(t, primary.Addr()), redisstore.Config{})
	r := admin.limitedTo("~* &* +@all "+right, redisstore.Config{Logger: log.logger()})
	for n := int64(1); n <= 3; n++ {
		r.accepts(redisAppend(n, "x"), n)
		time.Sleep(150 * time.Millisecond)
	}
	r.eventually("the report", func() bool { return log.count("NOPERM") > 0 })
	if denied, _ := primary.Do("INFO", "errorstats").Text(); !strings.Contains(denied, "NOPERM:count=1\r") {
		t.Errorf("want one refusal, and the server has counted:\n%s", denied)
	}
}

func withoutWait(t *testing.T) {
	primary := testbed.NewRedis(t, "--rename-command", "WAIT", "", "--repl-diskless-sync-delay", "0")
	testbed.NewRedis(t).Follow(t, primary)
	var log logLines
	r := newRedisRig(t, redisClient(t, primary.Addr()), redisstore.Config{Logger: log.logger()})
	r.accepts(redisAppend(1, "x"), 1)
	r.eventually("the report", func() bool { return log.count("unknown command") == 1 })
}

// A rewinder is a server that can be taken back to its last save.
type rewinder struct {
	redisRig
	server *testbed.Redis
}

func newRewinder(t *testing.T) rewinder {
	server := testbed.NewRedis(t)
	return rewinder{newRedisRig(t, redisClient(t, server.Addr()), redisstore.Config{}), server}
}

func (r rewinder) rewind() {
	r.Helper()
	if err := r.server.Restart(); err != nil {
		r.Fatal(err)
	}
}

func appendBy(producer string, nonce uint64, previous int64, texts ...string) stream.Append {
	a := redisAppend(previous+1, texts...)
	a.Producer, a.Nonce, a.Previous = producer, nonce, previous
	return a
}

func refilledOffsets(t *testing.T) {
	r := newRewinder(t)
	r.accepts(appendBy("a", 1, 0, "a1"), 1)
	r.do("SAVE")
	r.accepts(appendBy("a", 2, 1, "same"), 2)

	var cursors []stream.Cursor
	for record, err := range stream.Follow(t.Context(), r.store, "s", stream.Oldest()) {
		if len(cursors) == 2 {
			if !errors.Is(err, stream.ErrLost) {
				t.Errorf("after the refill the follower got %q, %v; want ErrLost", record.Data, err)
			}
			break
		}
		if cursors = append(cursors, record.Cursor); len(cursors) == 2 {
			r.rewind()
			r.accepts(appendBy("b", 3, 0, "same"), 2)
			r.accepts(appendBy("b", 4, 2, "b3"), 3)
		}
	}
	if _, err := texts(stream.Read(t.Context(), r.store, "s", stream.After(cursors[1]))); !errors.Is(err, stream.ErrLost) {
		t.Errorf("the cursor of a lost record gave %v, want ErrLost", err)
	}
	if got, err := texts(stream.Read(t.Context(), r.store, "s", stream.After(cursors[0]))); err != nil || !slices.Equal(got, []string{"same", "b3"}) {
		t.Errorf("the cursor of a kept record gave %q, %v", got, err)
	}
}

// A follower sees an append before it is confirmed, even the one that makes the stream.
func resentAppend(t *testing.T) {
	r := newRewinder(t)
	appends := []stream.Append{appendBy("a", 1, 0, "one"), appendBy("a", 2, 1, "two"), appendBy("a", 3, 2)}
	seen := make(chan string, len(appends))
	go func() {
		defer close(seen)
		for record, err := range stream.Follow(t.Context(), r.store, "s", stream.Oldest()) {
			if err != nil {
				record.Data = []byte(err.Error())
			}
			seen <- string(record.Data)
		}
	}()
	for i, want := range []string{"one", "two"} {
		r.do("SAVE")
		r.accepts(appends[i], int64(i+1))
		if got := <-seen; got != want {
			t.Fatalf("the follower got %q, want %q", got, want)
		}
		r.rewind()
		time.Sleep(1500 * time.Millisecond) // in which it polls
		r.accepts(appends[i], int64(i+1))
	}
	r.accepts(appends[2], 2)
	for got := range seen {
		t.Errorf("the follower also got %q", got)
	}
}
