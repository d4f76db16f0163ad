package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// natsBehindLeaf returns the address of a leaf node of three servers.
func natsBehindLeaf(t *testing.T) string {
	return testbed.NewNATSCluster(t, testbed.AcceptLeaves(t))[0].NewLeaf(t).Addr()
}

func TestNATSConformanceBehindALeafNode(t *testing.T) {
	t.Parallel()
	natsConforms(t, natsBehindLeaf(t), natsstore.Config{Replicas: 3})
}

func TestNATSLargeRecordsBehindALeafNode(t *testing.T) {
	addr, large := natsBehindLeaf(t), strings.Repeat("x", 900<<10)
	// Each client is new, so it has to read the head.
	dial := func(t *testing.T, keep stream.Retention) natsClient {
		c := dialNATS(t, addr, natsstore.Config{Replicas: 3, Retention: keep})
		// A request over a link that is dropped would wait for ever.
		patience := time.AfterFunc(20*time.Second, c.js.Conn().Close)
		t.Cleanup(func() { patience.Stop() })
		return c
	}
	t.Run("HeadAndSearch", func(t *testing.T) {
		for n := int64(1); n <= 3; n++ {
			dial(t, stream.Retention{}).accepts("s", natsAppend("p", n, large), n)
		}
		c := dial(t, stream.Retention{})
		c.holds("s", large, large, large)

		c.must(c.stored().DeleteMsg(t.Context(), 2))
		_, err := c.Read(t.Context(), "s", 2, 1)
		c.fails(err, stream.ErrLost, "offset 2")
	})
	t.Run("MaxAge", func(t *testing.T) {
		dial(t, stream.Retention{}).accepts("aged", natsAppend("p", 1, large), 1)
		c := dial(t, stream.Retention{MaxAge: time.Hour})
		c.accepts("aged", natsAppend("p", 2, large), 2)
		c.holds("aged", large, large)
		dial(t, stream.Retention{MaxAge: time.Nanosecond}).accepts("aged", natsAppend("p", 3, "new"), 3)
		c.holds("aged", "new")
	})
}

// A directGet is a request that any copy of a JetStream stream may answer.
type directGet struct {
	MultiLast []string  `json:"multi_last"`
	StartTime time.Time `json:"start_time"`
}

// answeredBy returns a client whose first few direct gets that match are answered with replies.
func (c natsClient) answeredBy(cfg natsstore.Config, matches func(directGet) bool, replies ...*nats.Msg) natsClient {
	var asked atomic.Int64
	c.t.Cleanup(func() {
		if asked.Load() == 0 {
			c.t.Error("the stand-in was never asked")
		}
	})
	return c.relayed(cfg, func(m *nats.Msg) bool {
		var q directGet
		if m.Subject != "$JS.API.DIRECT.GET.sheaf" || json.Unmarshal(m.Data, &q) != nil || !matches(q) || asked.Add(1) > 3 {
			return false
		}
		for _, reply := range replies {
			_ = m.RespondMsg(reply) // a failure would show as a read that times out
		}
		return true
	})
}

// directReply returns the server's answer to a direct get.
func (c natsClient) directReply(query string) *nats.Msg {
	c.t.Helper()
	var reply *nats.Msg
	c.await("a replica to have "+query, func() bool {
		var err error
		reply, err = c.js.Conn().Request("$JS.API.DIRECT.GET.sheaf", []byte(query), time.Second)
		return err == nil && len(reply.Data) > 0
	})
	return &nats.Msg{Header: reply.Header, Data: reply.Data}
}

func TestNATSBehindALeafNodeOnlyCurrentCopiesAreBelieved(t *testing.T) {
	addr := natsBehindLeaf(t)
	notFound := &nats.Msg{Header: nats.Header{"Status": {"404"}}}
	forNewest := func(q directGet) bool { return q.MultiLast != nil }
	byAge := func(q directGet) bool { return !q.StartTime.IsZero() }
	keepAll := natsstore.Config{Retention: stream.Retention{MaxAge: time.Hour}}
	filled := func(t *testing.T, name string) natsClient {
		c := dialNATS(t, addr, natsstore.Config{Replicas: 3})
		c.accepts(name, natsAppend("p", 1, "a"), 1)
		c.accepts(name, natsAppend("p", 2, "b"), 2)
		return c
	}

	t.Run("ReplicaWithAnOldHead", func(t *testing.T) {
		c := filled(t, "old")
		first := c.directReply(`{"next_by_subj":"sheaf.old.log"}`)
		end := &nats.Msg{Header: nats.Header{"Status": {"204"}, "Nats-UpTo-Sequence": first.Header[jetstream.SequenceHeader]}}
		c.answeredBy(natsstore.Config{}, forNewest, first, end).holds("old", "a", "b")
	})
	t.Run("ReplicaWithNoHead", func(t *testing.T) {
		filled(t, "none").answeredBy(natsstore.Config{}, forNewest, notFound).holds("none", "a", "b")
	})
	t.Run("ReplicaWithNothingYoung", func(t *testing.T) {
		c := filled(t, "young").answeredBy(keepAll, byAge, notFound)
		c.accepts("young", natsAppend("p", 3, "c"), 3)
		c.holds("young", "a", "b", "c")
	})
	t.Run("MirrorThatKeepsLess", func(t *testing.T) {
		c := filled(t, "mirrored")
		c.holds("mirrored", "a", "b")
		newest := c.directReply(`{"last_by_subj":"sheaf.mirrored.log"}`)
		newest.Header.Set(jetstream.StreamHeader, "mirror")
		c = c.answeredBy(keepAll, byAge, newest)
		c.accepts("mirrored", natsAppend("p", 3, "c"), 3)
		c.holds("mirrored", "a", "b", "c")
	})
	t.Run("ReplicaWithNoLeader", func(t *testing.T) {
		c := filled(t, "leaderless").relayed(natsstore.Config{}, func(m *nats.Msg) bool {
			return bytes.Contains(m.Data, []byte("subjects_filter")) &&
				m.Respond([]byte(`{"state":{},"cluster":{"raft_group":"S-R3F"}}`)) == nil
		})
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		if _, err := c.Read(ctx, "leaderless", 1, 1); err == nil || errors.Is(err, stream.ErrNotFound) {
			t.Errorf("got error %v, want a passing one", err)
		}
	})
}
