package integration

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// A natsDialogue is a stream with two publishers, which each count from 0.
type natsDialogue struct {
	name     string
	pushed   [2]int
	followed [2]atomic.Int64
}

func (d *natsDialogue) publish(until context.Context, c natsClient, p *stream.Publisher[string], side int) {
	for ; until.Err() == nil; d.pushed[side]++ {
		if p.Push(c.t.Context(), fmt.Sprint(side, d.pushed[side])) != nil {
			break // Close says why
		}
		time.Sleep(50 * time.Millisecond)
	}
	if err := p.Close(c.t.Context()); err != nil {
		c.t.Errorf("publisher %d of %s: %v", side, d.name, err)
	}
}

// count checks that records have no gap or repeat, and counts those of each publisher.
func (d *natsDialogue) count(records iter.Seq2[stream.Record, error], counts *[2]atomic.Int64) error {
	for r, err := range records {
		if err != nil {
			return err
		}
		var side, n int64
		if _, err := fmt.Sscan(string(r.Data), &side, &n); err != nil || n != counts[side].Load() {
			return fmt.Errorf("offset %d of %s holds %q, out of turn", r.Offset, d.name, r.Data)
		}
		counts[side].Add(1)
	}
	return nil
}

// goesOn returns a test of whether the follower has since heard from both publishers.
func (d *natsDialogue) goesOn() func() bool {
	one, other := d.followed[0].Load(), d.followed[1].Load()
	return func() bool { return d.followed[0].Load() > one && d.followed[1].Load() > other }
}

func (d *natsDialogue) audit(c natsClient) {
	var stored [2]atomic.Int64
	c.must(d.count(stream.Read(c.t.Context(), c, d.name, stream.Oldest()), &stored))
	for side, pushed := range d.pushed {
		if stored, followed := stored[side].Load(), d.followed[side].Load(); stored != int64(pushed) || followed != stored {
			c.t.Errorf("publisher %d of %s pushed %d, of which %d are stored and %d were followed", side, d.name, pushed, stored, followed)
		}
	}
}

// settledLeader waits until the JetStream stream has a leader and two current replicas.
func (c natsClient) settledLeader() (name string) {
	c.await("the replicas", func() bool {
		ctx, stop := context.WithTimeout(c.t.Context(), time.Second)
		defer stop()
		stored, err := c.js.Stream(ctx, "sheaf")
		if err != nil {
			return false
		}
		cluster := stored.CachedInfo().Cluster
		name = cluster.Leader
		return name != "" && !slices.ContainsFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current })
	})
	return name
}

func TestNATSFailover(t *testing.T) {
	t.Parallel()
	nodes := testbed.NewNATSProcessCluster(t)
	var clients []natsClient
	for _, n := range nodes {
		clients = append(clients, dialNATS(t, n.Addr(), natsstore.Config{Replicas: 3}))
	}
	c := clients[0]

	until, stop := context.WithCancel(t.Context())
	defer stop()
	var publishers, followers sync.WaitGroup
	t.Cleanup(publishers.Wait)
	t.Cleanup(followers.Wait)
	dialogues := make([]*natsDialogue, 30)
	for i := range dialogues {
		d := &natsDialogue{name: fmt.Sprint("s", i)}
		dialogues[i] = d
		for side := range d.pushed {
			writer := clients[(i+side*i/3)%3] // the two share a store on some streams
			p := writer.publisher(d.name, stream.Config{})
			publishers.Go(func() { d.publish(until, writer, p, side) })
		}
		followers.Go(func() {
			if err := d.count(stream.Follow(t.Context(), clients[i/2%3], d.name, stream.Oldest()), &d.followed); err != nil {
				t.Errorf("follower: %v", err)
			}
		})
	}
	allGoOn := func() {
		var tests []func() bool
		for _, d := range dialogues {
			tests = append(tests, d.goesOn())
		}
		for _, goesOn := range tests {
			c.await("every stream to go on", func() bool { return goesOn() || t.Failed() })
		}
	}

	allGoOn()
	for i := 0; i < *failovers && !t.Failed(); i++ {
		name := c.settledLeader()
		leader := nodes[slices.IndexFunc(nodes, func(n *testbed.NATSProcess) bool { return n.Name() == name })]
		leader.Kill()
		killed := time.Now()
		time.Sleep(5 * time.Second)
		c.must(leader.Restart())
		allGoOn()
		t.Logf("failover %d: every stream went on within %v", i+1, time.Since(killed).Round(100*time.Millisecond))
	}

	stop()
	publishers.Wait()
	for _, d := range dialogues {
		c.must(c.publisher(d.name, stream.Config{}).Seal(t.Context()))
	}
	followers.Wait()
	for _, d := range dialogues {
		d.audit(c)
	}
}

func TestNATSFailoverFromAHungServer(t *testing.T) {
	if *failovers == 1 {
		t.Skip("takes over 20 s: run make failovers")
	}
	t.Parallel()
	proxy := testbed.NewProxy(t, testbed.NewNATS(t).Addr())
	c := dialNATS(t, proxy.Addr(), natsstore.Config{})
	c.accepts("s", natsAppend("p", 1, "a"), 1)

	var hung atomic.Bool
	proxy.Inject(func([]byte) testbed.Fault {
		if !hung.Swap(true) { // so only this connection hangs
			<-t.Context().Done()
		}
		return testbed.Pass
	})
	p := c.publisher("s", stream.Config{RetryFor: time.Minute})
	c.must(p.Push(t.Context(), "b"))
	c.must(p.Close(t.Context()))
	c.holds("s", "a", "b")
}
