package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// The fixtures are data that has been released. A change of layout needs a new
// version and a new file.
const (
	natsFixtureOne    = "testdata/nats-v1.json"
	natsFixtureTwo    = "testdata/nats-v2.json"
	natsFixtureName   = "chat.7 é"
	natsFixtureReason = "no\r\n\xff"
)

type natsDump struct {
	Subjects []string
	Metadata string
	Messages []natsMessage
}

type natsMessage struct {
	Subject string
	Headers map[string]string
	Body    string
}

func natsFixtureAppends() []stream.Append {
	appends := []stream.Append{natsAppend("first", 1, "one", "", "three")}
	for i := range 16 {
		appends = append(appends, natsAppend(fmt.Sprint("p", i), 1, "x"))
	}
	return append(appends, natsAppend("last", 1, "one", "", "three"), natsAppend("last", 2))
}

func TestNATSWritesFormatTwo(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{Retention: stream.Retention{MaxRecords: 4}})
	for i, a := range natsFixtureAppends() {
		if a.Seal {
			time.Sleep(200 * time.Millisecond) // so that this append sweeps
		}
		a.Nonce = uint64(1000 + i)
		_, err := c.Append(t.Context(), natsFixtureName, a)
		c.must(err)
	}
	c.accepts("failed", stream.Append{Producer: "p", Epoch: 2, Sequence: 1, Nonce: 1, Claim: true}, 0)
	c.accepts("failed", stream.Append{Producer: "p", Epoch: 2, Sequence: 2, Nonce: 2, Records: [][]byte{[]byte("a")}}, 1)
	c.accepts("failed", stream.Append{Producer: "p", Epoch: 2, Sequence: 3, Nonce: 3, Abort: true, Reason: natsFixtureReason}, 1)

	stored := c.stored()
	info := stored.CachedInfo()
	dump := natsDump{Subjects: info.Config.Subjects, Metadata: info.Config.Metadata["sheaf.format"]}
	for sequence := info.State.FirstSeq; sequence <= info.State.LastSeq; sequence++ {
		m, err := stored.GetMsg(t.Context(), sequence)
		c.must(err)
		headers := map[string]string{}
		for key := range m.Header {
			if strings.HasPrefix(key, "Sheaf-") {
				headers[key] = m.Header.Get(key)
			}
		}
		dump.Messages = append(dump.Messages, natsMessage{m.Subject, headers, string(m.Data)})
	}
	got, err := json.MarshalIndent(dump, "", "  ")
	c.must(err)
	if want, err := os.ReadFile(natsFixtureTwo); err != nil || string(got)+"\n" != string(want) {
		t.Errorf("%s differs (%v) from what was written:\n%s", natsFixtureTwo, err, got)
	}
}

func readNATSDump(t *testing.T, file string) (dump natsDump) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &dump)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dump
}

// restoreNATS returns a client of a new server that holds a dump.
func restoreNATS(t *testing.T, dump natsDump) natsClient {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	_, err := c.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "sheaf", Subjects: dump.Subjects, Metadata: map[string]string{"sheaf.format": dump.Metadata},
	})
	c.must(err)
	for _, m := range dump.Messages {
		out := &nats.Msg{Subject: m.Subject, Header: nats.Header{}, Data: []byte(m.Body)}
		for key, value := range m.Headers {
			out.Header.Set(key, value)
		}
		_, err := c.js.PublishMsg(t.Context(), out)
		c.must(err)
	}
	return c
}

func TestNATSReadsEachFormat(t *testing.T) {
	for _, file := range []string{natsFixtureOne, natsFixtureTwo} {
		c := restoreNATS(t, readNATSDump(t, file))
		c.holds(natsFixtureName, "x", "one", "", "three")
		c.accepts(natsFixtureName, natsFixtureAppends()[0], 3)
		c.accepts(natsFixtureName, natsAppend("last", 2), 22)
		c.refuses(natsFixtureName, natsAppend("new", 1, "x"), stream.ErrSealed, "")
	}
}

func TestNATSReadsAClaimAndAnAbort(t *testing.T) {
	c := restoreNATS(t, readNATSDump(t, natsFixtureTwo))
	texts, err := c.texts("failed", stream.Oldest())
	if c.fails(err, stream.ErrAborted, natsFixtureReason); !slices.Equal(texts, []string{"a"}) {
		t.Errorf("read %q before the abort, want a", texts)
	}
	c.refuses("failed", natsAppend("p", 9, "late"), stream.ErrFenced, "")
}

func TestNATSAppendsToFormatOne(t *testing.T) {
	unsealed := readNATSDump(t, natsFixtureOne)
	unsealed.Messages = unsealed.Messages[:len(unsealed.Messages)-1]
	c := restoreNATS(t, unsealed)
	before := c.cursors(natsFixtureName)

	c.accepts(natsFixtureName, natsAppend("last", 2, "new"), 23)
	c.accepts(natsFixtureName, natsFixtureAppends()[0], 3)
	want := []string{"x", "one", "", "three", "new"}
	c.holds(natsFixtureName, want...)
	for i, cursor := range before {
		if got, err := c.texts(natsFixtureName, stream.After(cursor)); err != nil || !slices.Equal(got, want[i+1:]) {
			t.Errorf("after cursor %v: got %q and error %v, want %q", cursor, got, err, want[i+1:])
		}
	}
}

func (c natsClient) isUnreadable(name, mention string) {
	c.t.Helper()
	c.refuses(name, natsAppend("p", 9, "x"), stream.ErrFormat, mention)
	_, err := c.texts(name, stream.Oldest())
	c.fails(err, stream.ErrFormat, mention)
}

func TestNATSRefusesOtherJetStreamStreams(t *testing.T) {
	n := testbed.NewNATS(t)
	version := func(v string) map[string]string { return map[string]string{"sheaf.format": v} }
	for mention, cfg := range map[string]jetstream.StreamConfig{
		"stream orders holds something else":     {Name: "orders"},
		"stream newer has format version 2":      {Name: "newer", Metadata: version("2")},
		"stream ages is set to remove messages":  {Name: "ages", Metadata: version("1"), MaxAge: time.Hour},
		"stream fills is set to remove messages": {Name: "fills", Metadata: version("1"), MaxBytes: 1 << 20},
	} {
		c := dialNATS(t, n.Addr(), natsstore.Config{Prefix: cfg.Name})
		_, err := c.js.CreateStream(t.Context(), cfg)
		c.must(err)
		c.isUnreadable("s", mention)
	}

	c := dialNATS(t, n.Addr(), natsstore.Config{})
	_, err := c.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "squatter", Subjects: []string{"sheaf.>"}})
	c.must(err)
	c.refuses("s", natsAppend("p", 1, "x"), stream.ErrFormat, "holds subjects under sheaf")
}

func TestNATSRefusesOtherMessages(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	for name, test := range map[string]struct {
		header  nats.Header
		mention string
	}{
		"foreign": {nil, "on sheaf.foreign.log holds something else"},
		"newer":   {nats.Header{"Sheaf-Format": {"3"}}, "on sheaf.newer.log has format version 3"},
		"damaged": {nats.Header{"Sheaf-Format": {"1"}}, "on sheaf.damaged.log has a damaged"},
	} {
		c.accepts(name, natsAppend("p", 1, "a"), 1)
		_, err := c.js.PublishMsg(t.Context(), &nats.Msg{Subject: "sheaf." + name + ".log", Header: test.header, Data: []byte("hello")})
		c.must(err)
		c.isUnreadable(name, test.mention)
	}
}

func TestNATSNoticesDeletedMessages(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
	for n := int64(1); n <= 20; n++ {
		c.accepts("s", natsAppend(fmt.Sprint(n), 1, "x"), n)
	}
	c.must(c.stored().DeleteMsg(t.Context(), 5))
	texts, err := c.texts("s", stream.Oldest())
	if c.fails(err, stream.ErrLost, "offset 5"); len(texts) != 4 {
		t.Errorf("read %d records before the hole, want 4", len(texts))
	}

	c.must(c.stored().Purge(t.Context(), jetstream.WithPurgeSubject("sheaf.s.archive")))
	c.refuses("s", natsAppend("1", 1, "x"), stream.ErrFormat, "sheaf.s.archive")
}
