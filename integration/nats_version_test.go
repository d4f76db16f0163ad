package integration

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// A natsRelease is what JetStream's API says of the server that runs it.
type natsRelease struct {
	version string
	level   int
}

var (
	nats212 = &natsRelease{"2.12.15", 3}
	nats214 = &natsRelease{"2.14.0", 4}

	natsVersionField = regexp.MustCompile(`"_nats.ver":"[^"]*"`)
	natsLevelField   = regexp.MustCompile(`"_nats.level":"[^"]*"`)
)

// posingAs returns a client to which JetStream answers as a release would. The
// server that it is connected to still gives its own version, as a leaf node does.
func (c natsClient) posingAs(first *natsRelease) (natsClient, *atomic.Pointer[natsRelease]) {
	var release atomic.Pointer[natsRelease]
	release.Store(first)
	return c.relayed(natsstore.Config{}, func(m *nats.Msg) bool {
		r := release.Load()
		if needed, _ := strconv.Atoi(m.Header.Get(server.JSRequiredApiLevel)); needed > r.level {
			m.Header.Set(server.JSRequiredApiLevel, strconv.Itoa(server.JSApiLevel+1))
		}
		if m.Subject != "$JS.API.STREAM.INFO.sheaf" {
			return false
		}
		reply, err := c.js.Conn().Request(m.Subject, m.Data, time.Minute)
		if err != nil {
			return false
		}
		info := natsVersionField.ReplaceAll(reply.Data, []byte(`"_nats.ver":"`+r.version+`"`))
		return m.Respond(natsLevelField.ReplaceAll(info, []byte(`"_nats.level":"`+strconv.Itoa(r.level)+`"`))) == nil
	}), &release
}

func (c natsClient) refusesRelease(err error, version string) {
	c.t.Helper()
	c.fails(err, stream.ErrNotWritten, "nats-server "+version)
	c.fails(err, stream.ErrNotWritten, "2.14 or later")
	if !backoff.IsPermanent(err) {
		c.t.Fatalf("error %v would be retried", err)
	}
}

func TestNATSOldServerIsRefusedBeforeAnythingIsMade(t *testing.T) {
	c, _ := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{}).posingAs(nats212)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	_, err := c.Append(ctx, "s", natsAppend("p", 1, "a"))
	c.refusesRelease(err, "2.12")

	p, err := stream.NewPublisher(c, "s", stream.Bytes, stream.Config{})
	c.must(err)
	c.must(p.Push(ctx, []byte("a")))
	c.fails(p.Seal(ctx), stream.ErrNotWritten, "2.14 or later")
	c.must(ctx.Err())
	if _, err := c.js.Stream(ctx, "sheaf"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("looking for the JetStream stream: got error %v, want that there is none", err)
	}
}

func TestNATSOldServerIsRefusedAfterAReconnection(t *testing.T) {
	c, release := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{}).posingAs(nats214)
	c.accepts("s", natsAppend("p", 1, "a"), 1)

	release.Store(nats212)
	conn := c.js.Conn()
	c.must(conn.ForceReconnect())
	c.await("the reconnection", func() bool { return conn.Stats().Reconnects > 0 && conn.IsConnected() })
	_, err := c.Append(t.Context(), "s", natsAppend("p", 2, "b"))
	c.refusesRelease(err, "2.12.15")
	if _, err := c.texts("s", stream.Oldest()); !backoff.IsPermanent(err) {
		t.Errorf("reading: got error %v, want a refusal", err)
	}

	release.Store(nats214)
	c.holds("s", "a")
}

// The stream's leader can move to an older server while the client stays connected.
func TestNATSOldServerIsNoticedByABusyWriter(t *testing.T) {
	t.Parallel()
	c, release := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{}).posingAs(nats214)
	c.accepts("s", natsAppend("p", 1, "a"), 1)

	release.Store(nats212)
	var err error
	sequence := int64(1)
	c.await("the refusal", func() bool {
		sequence++
		_, err = c.Append(t.Context(), "s", natsAppend("p", sequence, "a"))
		return err != nil
	})
	c.refusesRelease(err, "2.12.15")
}
