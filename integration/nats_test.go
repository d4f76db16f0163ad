package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
	"github.com/sheaf/sheaf/stream/streamtest"
)

// A natsClient is a store on a connection of its own.
type natsClient struct {
	*natsstore.Store
	t  *testing.T
	js jetstream.JetStream
}

func dialNATS(t *testing.T, addr string, cfg natsstore.Config, options ...nats.Option) natsClient {
	t.Helper()
	conn, err := nats.Connect(addr, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	c := natsClient{t: t}
	c.js, err = jetstream.New(conn)
	c.must(err)
	c.Store, err = natsstore.New(c.js, cfg)
	c.must(err)
	return c
}

func (c natsClient) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func natsAppend(producer string, sequence int64, texts ...string) stream.Append {
	a := stream.Append{Producer: producer, Epoch: 1, Sequence: sequence, Seal: len(texts) == 0}
	for _, text := range texts {
		a.Records = append(a.Records, []byte(text))
	}
	return a
}

func (c natsClient) accepts(name string, a stream.Append, want int64) {
	c.t.Helper()
	if last, err := c.Append(c.t.Context(), name, a); last != want || err != nil {
		c.t.Fatalf("append %d by %s: got offset %d and error %v, want offset %d", a.Sequence, a.Producer, last, err, want)
	}
}

// fails checks that err matches want and mentions something.
func (c natsClient) fails(err, want error, mention string) {
	c.t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), mention) {
		c.t.Fatalf("got error %v, want %v with %q", err, want, mention)
	}
}

func (c natsClient) refuses(name string, a stream.Append, want error, mention string) {
	c.t.Helper()
	_, err := c.Append(c.t.Context(), name, a)
	c.fails(err, want, mention)
}

func (c natsClient) texts(name string, from stream.Position) (texts []string, err error) {
	for r, err := range stream.Read(c.t.Context(), c, name, from) {
		if err != nil {
			return texts, err
		}
		texts = append(texts, string(r.Data))
	}
	return texts, nil
}

// cursors returns that of each record.
func (c natsClient) cursors(name string) (cursors []stream.Cursor) {
	c.t.Helper()
	for r, err := range stream.Read(c.t.Context(), c, name, stream.Oldest()) {
		c.must(err)
		cursors = append(cursors, r.Cursor)
	}
	return cursors
}

func (c natsClient) holds(name string, want ...string) {
	c.t.Helper()
	if got, err := c.texts(name, stream.Oldest()); err != nil || !slices.Equal(got, want) {
		c.t.Fatalf("stream %q holds %.20q with error %v, want %.20q", name, got, err, want)
	}
}

// stored returns the JetStream stream of the default prefix.
func (c natsClient) stored() jetstream.Stream {
	c.t.Helper()
	s, err := c.js.Stream(c.t.Context(), "sheaf")
	c.must(err)
	return s
}

func (c natsClient) messages() uint64 { return c.stored().CachedInfo().State.Msgs }

func (c natsClient) await(what string, done func() bool) {
	c.t.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func natsConforms(t *testing.T, addr string, cfg natsstore.Config) {
	streamtest.Run(t, func(t *testing.T, r stream.Retention) stream.Store {
		cfg := cfg
		cfg.Retention = r
		return dialNATS(t, addr, cfg).Store
	})
}

func TestNATSConformance(t *testing.T) {
	t.Run("File", func(t *testing.T) {
		natsConforms(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	})
	t.Run("ThreeReplicasInMemoryWithSmallPayload", func(t *testing.T) {
		nodes := testbed.NewNATSCluster(t, func(o *server.Options) { o.MaxPayload = 32 << 10 })
		natsConforms(t, nodes[0].Addr(), natsstore.Config{Storage: jetstream.MemoryStorage, Replicas: 3})
	})
}

func TestNATSSettingsAreChecked(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	for field, cfg := range map[string]natsstore.Config{
		`Prefix "Events"`: {Prefix: "Events"},
		`Prefix "a.b"`:    {Prefix: "a.b"},
		"Storage":         {Storage: 7},
		"Replicas":        {Replicas: -1},
		"MaxAge":          {Retention: stream.Retention{MaxAge: -1}},
	} {
		if _, err := natsstore.New(c.js, cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("New with %+v: got error %v, want one about %s", cfg, err, field)
		}
	}
}

func TestNATSPrefixesAndDomains(t *testing.T) {
	n := testbed.NewNATS(t, func(o *server.Options) { o.JetStreamDomain = "hub" })
	plain, other := dialNATS(t, n.Addr(), natsstore.Config{}), dialNATS(t, n.Addr(), natsstore.Config{})
	js, err := jetstream.NewWithDomain(other.js.Conn(), "hub")
	other.must(err)
	other.Store, err = natsstore.New(js, natsstore.Config{Prefix: "other"})
	other.must(err)

	plain.accepts("s", natsAppend("p", 1, "plain"), 1)
	other.accepts("s", natsAppend("p", 1, "a"), 1)
	other.accepts("s", natsAppend("p", 2, "b"), 2)
	plain.holds("s", "plain")
	other.holds("s", "a", "b")
}

func TestNATSLoneWriterSendsOneMessageAnAppend(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{Retention: stream.Retention{IdleExpiry: time.Hour}})
	c.accepts("s", natsAppend("p", 1, "a"), 1)
	before := c.js.Conn().Stats().OutMsgs
	for n := int64(2); n <= 101; n++ {
		c.accepts("s", natsAppend("p", n, "a"), n)
	}
	// The margin is for a stall, after which the writer reads the head again.
	if sent := c.js.Conn().Stats().OutMsgs - before; sent > 105 {
		t.Errorf("100 appends took %d messages", sent)
	}
}

func TestNATSFindsAnyOffsetAmongOtherStreams(t *testing.T) {
	n := testbed.NewNATS(t)
	c := dialNATS(t, n.Addr(), natsstore.Config{})
	var all []string
	for i := range int64(40) {
		var texts []string
		for range 1 + i%4 {
			texts = append(texts, fmt.Sprint(len(all)+len(texts)+1))
		}
		all = append(all, texts...)
		c.accepts("s", natsAppend("p", i+1, texts...), int64(len(all)))
		for j := range i % 7 {
			c.accepts(fmt.Sprint("noise", i), natsAppend("p", j+1, "x"), j+1)
		}
	}
	for i := range all {
		var err error
		c.Store, err = natsstore.New(c.js, natsstore.Config{}) // one that has read nothing yet
		c.must(err)
		if got, err := c.texts("s", stream.At(int64(i+1))); err != nil || !slices.Equal(got, all[i:]) {
			t.Fatalf("from offset %d: got %q and error %v", i+1, got, err)
		}
	}
}

func TestNATSPagesAreBoundedInBytes(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	large := strings.Repeat("x", c.Limits().RecordBytes)
	for n := int64(1); n <= 12; n++ {
		c.accepts("s", natsAppend("p", n, large), n)
	}
	for from := int64(1); from <= 12; {
		page, err := c.Read(t.Context(), "s", from, 1000)
		if n := len(page.Records); err != nil || n < 1 || n > 5 {
			t.Fatalf("from offset %d: got %d records of 1 MiB and error %v", from, n, err)
		}
		from += int64(len(page.Records))
	}
}

func TestNATSTrimmingFreesStorageAndKeepsMarks(t *testing.T) {
	for name, keep := range map[string]stream.Retention{"Count": {MaxRecords: 1}, "Age": {MaxAge: 100 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			n := testbed.NewNATS(t)
			c := dialNATS(t, n.Addr(), natsstore.Config{Retention: keep})
			c.accepts("bystander", natsAppend("p", 1, "kept"), 1)
			for i := int64(1); i <= 40; i++ {
				c.accepts("s", natsAppend(fmt.Sprint(i), 1, "old"), i)
			}
			time.Sleep(200 * time.Millisecond)
			c.accepts("s", natsAppend("p", 1, "new"), 41)
			if got := c.messages(); got != 3 {
				t.Errorf("%d messages are stored, want the bystander's, an archive and the newest", got)
			}
			later := dialNATS(t, n.Addr(), natsstore.Config{})
			later.accepts("s", natsAppend("1", 1, "old"), 1)
			later.holds("s", "new")
			later.holds("bystander", "kept")
		})
	}
}

func TestNATSForgetsTheOldestProducers(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{Storage: jetstream.MemoryStorage})
	by := func(n int64) stream.Append {
		a := natsAppend(fmt.Sprint(n), 1, "x")
		a.NotBefore = n
		return a
	}
	const crowd = 1100
	for n := int64(1); n <= crowd; n++ {
		c.accepts("s", by(n), n)
	}
	c.refuses("s", by(1), stream.ErrForgotten, "")
	c.accepts("s", by(crowd-1023), crowd-1023)
}

func TestNATSServerExpiresAnIdleStreamByItself(t *testing.T) {
	t.Parallel()
	n := testbed.NewNATS(t)
	c := dialNATS(t, n.Addr(), natsstore.Config{Retention: stream.Retention{IdleExpiry: 2 * time.Second}})
	keeper := dialNATS(t, n.Addr(), natsstore.Config{})
	c.accepts("adopted", natsAppend("p", 1, "a"), 1)
	keeper.accepts("adopted", natsAppend("q", 1, "b"), 2)
	kept := c.messages()
	for i := int64(1); i <= 20; i++ {
		c.accepts("idle", natsAppend(fmt.Sprint(i), 1, "x"), i)
	}
	c.js.Conn().Close()
	n.Stop()
	c.must(n.Start())

	c = dialNATS(t, n.Addr(), natsstore.Config{})
	c.await("the storage to be freed", func() bool { return c.messages() <= kept })
	c.holds("adopted", "a", "b")
	_, err := c.texts("idle", stream.Oldest())
	c.fails(err, stream.ErrNotFound, "")
}
