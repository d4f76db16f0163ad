package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// natsTraffic runs four publishers and a follower on each of some streams, all
// on default clients of their own. The result stops them and audits the streams.
func natsTraffic(t *testing.T, addr string, streams int, cfg natsstore.Config) (audit func(natsClient)) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var ledgers []*ledger
	var work []func()
	for i := range streams {
		l, follower := &ledger{name: fmt.Sprint("s", i)}, dialNATS(t, addr, cfg)
		ledgers = append(ledgers, l)
		work = append(work, func() { l.follow(ctx, t, follower) })
		for range 4 {
			c := dialNATS(t, addr, cfg)
			work = append(work, func() { l.publish(ctx, t, c) })
		}
	}
	t.Cleanup(running.Wait)
	for _, f := range work {
		running.Go(f)
	}
	return func(c natsClient) {
		stop()
		running.Wait()
		records, publishers := 0, 0
		for _, l := range ledgers {
			records, publishers = records+l.audit(t, c), publishers+len(l.accounts)
			for _, a := range l.accounts {
				if errors.Is(a.err, stream.ErrLost) || errors.Is(a.err, stream.ErrFormat) {
					t.Errorf("publisher %d of %s: %v", a.id, l.name, a.err)
				}
			}
		}
		t.Logf("%d records from %d publishers", records, publishers)
	}
}

// advances waits until the stream has grown.
func (c natsClient) advances(name string) {
	c.t.Helper()
	var start int64
	c.await("appends to "+name, func() bool {
		ctx, stop := context.WithTimeout(c.t.Context(), time.Second)
		defer stop()
		page, _ := c.Read(ctx, name, 1, 0) // an outage shows as no progress
		if start == 0 {
			start = page.Last
		}
		return page.Last > start+200
	})
}

func TestNATSSurvivesAThousandFaults(t *testing.T) {
	n := testbed.NewNATS(t)
	proxy := testbed.NewProxy(t, n.Addr())
	// Putting off the expiry takes atomic batches, so the faults cut those too.
	audit := natsTraffic(t, proxy.Addr(), 40, natsstore.Config{Retention: stream.Retention{IdleExpiry: 40 * time.Second}})
	often, seldom := testbed.Randomly(1, 3), testbed.Randomly(2, 20)
	proxy.Inject(func(request []byte) testbed.Fault {
		if bytes.Contains(request, []byte("Sheaf-State")) {
			return often(request)
		}
		return seldom(request)
	})
	c := dialNATS(t, n.Addr(), natsstore.Config{})
	c.await("1000 faults", func() bool { return proxy.Faults() >= 1000 })
	proxy.Inject(nil)
	audit(c)
	t.Logf("%d faults", proxy.Faults())
}

func TestNATSRestart(t *testing.T) {
	t.Parallel()
	n := testbed.NewNATS(t)
	c := dialNATS(t, n.Addr(), natsstore.Config{})
	audit := natsTraffic(t, n.Addr(), 1, natsstore.Config{})
	for range 2 {
		c.advances("s0")
		n.Stop()
		c.must(n.Start())
	}
	c.advances("s0")
	audit(c)
}

func TestNATSClusterLosesItsLeader(t *testing.T) {
	nodes, cfg := testbed.NewNATSCluster(t), natsstore.Config{Replicas: 3}
	c := dialNATS(t, nodes[0].Addr(), cfg)
	c.accepts("first", natsAppend("p", 1, "a"), 1)
	audit := natsTraffic(t, nodes[1].Addr(), 1, cfg)
	c.advances("s0")
	leader := c.stored().CachedInfo().Cluster.Leader
	nodes[slices.IndexFunc(nodes, func(n *testbed.NATS) bool { return n.Name() == leader })].Stop()
	c.advances("s0")
	audit(c)
}

func TestNATSLostReplyAndLateDuplicate(t *testing.T) {
	n := testbed.NewNATS(t)
	proxy := testbed.NewProxy(t, n.Addr())
	c := dialNATS(t, proxy.Addr(), natsstore.Config{}, nats.ReconnectWait(10*time.Millisecond))
	other := dialNATS(t, n.Addr(), natsstore.Config{})
	c.accepts("s", natsAppend("p", 1, "a"), 1)
	wire, err := other.js.Conn().SubscribeSync("sheaf.s.log")
	c.must(errors.Join(err, other.js.Conn().Flush()))

	proxy.Inject(func(request []byte) testbed.Fault {
		if bytes.Contains(request, []byte("Sheaf-State")) {
			return testbed.LoseReply
		}
		return testbed.Pass
	})
	if _, err := c.Append(t.Context(), "s", natsAppend("p", 2, "b")); err == nil || errors.Is(err, stream.ErrNotWritten) {
		t.Fatalf("got error %v, want an unknown outcome", err)
	}
	proxy.Inject(nil)
	other.await("the append", func() bool { return other.messages() == 2 })
	other.accepts("s", natsAppend("q", 1, "c"), 3)
	c.accepts("s", natsAppend("p", 2, "b"), 2)

	sent, err := wire.NextMsgWithContext(t.Context())
	c.must(err)
	if _, err := other.js.PublishMsg(t.Context(), sent); err == nil {
		t.Error("the server took the same message again")
	}
	c.holds("s", "a", "b", "c")
}

func TestNATSComesBackWithFewerMessages(t *testing.T) {
	t.Parallel()
	n := testbed.NewNATS(t)
	c := dialNATS(t, n.Addr(), natsstore.Config{}, nats.ReconnectWait(10*time.Millisecond))
	names := []string{"overwritten", "shortened"}
	for _, name := range names {
		c.accepts(name, natsAppend("p", 1, "a"), 1)
	}
	restore := c.backsUp(n)
	for _, name := range names {
		c.accepts(name, natsAppend("p", 2, "lost"), 2)
	}
	var ended error
	for r, err := range stream.Follow(t.Context(), c, "shortened", stream.Oldest()) {
		if ended = err; r.Offset == 2 {
			restore()
		}
	}
	c.fails(ended, stream.ErrLost, "offset 2")

	// This takes the very sequence that the first client has in mind.
	dialNATS(t, n.Addr(), natsstore.Config{}).accepts("overwritten", natsAppend("q", 1, "b"), 2)
	next := natsAppend("p", 3, "c")
	next.Previous = 2
	for _, name := range names {
		c.refuses(name, next, stream.ErrLost, "offset 2")
	}
	c.holds("overwritten", "a", "b")
	c.holds("shortened", "a")
}

func TestNATSFullServerWritesNothing(t *testing.T) {
	n := testbed.NewNATS(t, func(o *server.Options) { o.JetStreamMaxStore = 1 << 20 })
	c := dialNATS(t, n.Addr(), natsstore.Config{})
	var written []string
	for large := strings.Repeat("x", 100<<10); len(written) < 20; written = append(written, large) {
		if _, err := c.Append(t.Context(), "s", natsAppend("p", int64(len(written)+1), large)); err != nil {
			c.fails(err, stream.ErrNotWritten, "resource")
			c.holds("s", written...)
			return
		}
	}
	t.Fatal("the server never filled up")
}

// A stand-in answers direct gets as a replica would that stopped at the first message.
func TestNATSLaggingReplicaIsNotBelieved(t *testing.T) {
	nodes := testbed.NewNATSCluster(t)
	c := dialNATS(t, nodes[0].Addr(), natsstore.Config{Replicas: 3})
	for i, text := range []string{"a", "b", "c", "d"} {
		c.accepts("s", natsAppend("p", int64(i+1), text), int64(i+1))
	}
	cfg := c.stored().CachedInfo().Config
	cfg.AllowDirect = false
	stored, err := c.js.UpdateStream(t.Context(), cfg)
	c.must(err)
	first, err := stored.GetMsg(t.Context(), 1)
	c.must(err)
	first.Header.Set(jetstream.StreamHeader, "sheaf")
	first.Header.Set(jetstream.SequenceHeader, "1")
	var asked atomic.Int64
	_, err = c.js.Conn().Subscribe("$JS.API.DIRECT.GET.sheaf", func(m *nats.Msg) {
		asked.Add(1)
		var q struct{ Seq uint64 }
		reply := &nats.Msg{Header: first.Header, Data: first.Data}
		if json.Unmarshal(m.Data, &q) != nil || q.Seq > 1 {
			reply = &nats.Msg{Header: nats.Header{"Status": {"404"}}}
		}
		_ = m.RespondMsg(reply) // a failure would show as a read that times out
	})
	c.must(err)

	c.holds("s", "a", "b", "c", "d")
	c.accepts("s", natsAppend("p", 4, "d"), 4)
	if asked.Load() == 0 {
		t.Error("the replica was never asked")
	}
}

// A rival that is nearer to the server and never pauses would win every race.
func TestNATSBusyWriterDoesNotStarveAnother(t *testing.T) {
	n := testbed.NewNATS(t)
	distance := testbed.NewProxy(t, n.Addr())
	distance.Inject(func([]byte) testbed.Fault {
		time.Sleep(5 * time.Millisecond)
		return testbed.Pass
	})
	busy, c := dialNATS(t, n.Addr(), natsstore.Config{}), dialNATS(t, distance.Addr(), natsstore.Config{})
	var rival sync.WaitGroup
	t.Cleanup(rival.Wait)
	for i := range 4 {
		rival.Go(func() {
			for sequence := int64(1); t.Context().Err() == nil; sequence++ {
				if _, err := busy.Append(t.Context(), "s", natsAppend(fmt.Sprint(i), sequence, "x")); err != nil && t.Context().Err() == nil {
					t.Error(err)
				}
			}
		})
	}
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	for sequence := int64(1); sequence <= 20; sequence++ {
		c.advances("s") // the rival is not starved either
		_, err := c.Append(ctx, "s", natsAppend("distant", sequence, "x"))
		c.must(err)
	}
}

func TestNATSTwoHundredFollowersOnOneClient(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	const total = 300
	record := func(offset int64) []byte {
		if offset == 100 { // 200 copies are more than the server will hold for a client
			return make([]byte, 512<<10)
		}
		return fmt.Append(nil, offset)
	}
	var followers sync.WaitGroup
	t.Cleanup(followers.Wait)
	for range 200 {
		followers.Go(func() {
			var seen int64
			for r, err := range stream.Follow(t.Context(), c, "s", stream.Oldest()) {
				if seen++; err != nil || r.Offset != seen || !bytes.Equal(r.Data, record(seen)) {
					t.Errorf("record %d is %.20q at offset %d, with error %v", seen, r.Data, r.Offset, err)
					return
				}
			}
			if seen != total {
				t.Errorf("a follower saw %d records", seen)
			}
		})
	}
	conn := c.js.Conn()
	c.await("the followers", func() bool { return conn.NumSubscriptions() > 1 })
	p, err := stream.NewPublisher(c, "s", stream.Bytes, stream.Config{MaxSize: 10, MaxWait: stream.NoWait})
	c.must(err)
	for offset := int64(1); offset <= total; offset++ {
		c.must(p.Push(t.Context(), record(offset)))
	}
	c.must(p.Seal(t.Context()))
	followers.Wait()
	if n := conn.Stats().Reconnects; n > 0 {
		t.Errorf("the server dropped the client %d times", n)
	}
	c.await("all but the client's own subscription to end", func() bool { return conn.NumSubscriptions() == 1 })
}
