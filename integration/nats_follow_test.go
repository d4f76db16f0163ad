package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

func TestNATSThousandFollowersReadOnceOrNever(t *testing.T) {
	const followers, appends = 1000, 30
	n := testbed.NewNATS(t)
	for name, test := range map[string]struct{ size, reads int }{"Small": {2000, 0}, "Large": {3000, appends}} {
		t.Run(name, func(t *testing.T) {
			writer, record := dialNATS(t, n.Addr(), natsstore.Config{}), strings.Repeat("x", test.size)
			var reads, received atomic.Int64
			c := dialNATS(t, n.Addr(), natsstore.Config{}).relayed(natsstore.Config{}, func(*nats.Msg) bool {
				reads.Add(1)
				return false
			})
			var following sync.WaitGroup
			t.Cleanup(following.Wait)
			for range followers {
				following.Go(func() {
					for r, err := range stream.Follow(t.Context(), c, name, stream.Oldest()) {
						if received.Add(1); string(r.Data) != record && t.Context().Err() == nil {
							t.Errorf("got %.20q and error %v", r.Data, err)
						}
					}
				})
			}
			deliver := func(offset int64) {
				writer.accepts(name, natsAppend("p", offset, record), offset)
				c.await("the followers", func() bool { return received.Load() >= offset*followers })
			}
			deliver(1)

			before, began := reads.Load(), time.Now()
			for i := range int64(appends) {
				deliver(2 + i)
			}
			polls := 2 + int(time.Since(began)/(500*time.Millisecond))
			if got := int(reads.Load() - before); got > test.reads+polls {
				t.Errorf("%d appends took %d requests, want %d and up to %d polls", appends, got, test.reads, polls)
			}
			if got := c.js.Conn().NumSubscriptions(); got != 3 {
				t.Errorf("the client has %d subscriptions, want the stream's, the relay and its inbox", got)
			}
		})
	}
}

// Among thousands of streams, the server's search for one's next message is slow.
func TestNATSFollowerThatFallsBehindSearchesForNothing(t *testing.T) {
	t.Parallel()
	n := testbed.NewNATS(t)
	writer := dialNATS(t, n.Addr(), natsstore.Config{})
	writer.accepts("other", natsAppend("p", 1, "x"), 1)
	var first sync.Once
	c := dialNATS(t, n.Addr(), natsstore.Config{}).relayed(natsstore.Config{}, func(m *nats.Msg) bool {
		if strings.Contains(string(m.Data), "next_by_subj") {
			t.Errorf("the follower asked for %s", m.Data)
		}
		if strings.Contains(m.Subject, "MSG.GET") { // the stream begins while it is being found missing
			first.Do(func() {
				missing, err := writer.js.Conn().Request(m.Subject, m.Data, time.Minute)
				for sequence := int64(1); sequence <= 2 && err == nil; sequence++ {
					_, err = writer.Append(t.Context(), "s", natsAppend("p", sequence, fmt.Sprint(sequence)))
				}
				time.Sleep(200 * time.Millisecond) // for the announcements
				if err != nil || m.Respond(missing.Data) != nil {
					t.Errorf("beginning the stream: %v", err)
				}
			})
			return true
		}
		return false
	})
	var got []string
	for r, err := range stream.Follow(t.Context(), c, "s", stream.Oldest()) {
		c.must(err)
		if got = append(got, string(r.Data)); r.Offset == 1 {
			time.Sleep(time.Second)
			writer.accepts("s", natsAppend("p", 3, "3"), 3)
			writer.accepts("s", natsAppend("p", 4), 3)
			time.Sleep(200 * time.Millisecond) // for the announcements
		}
	}
	if fmt.Sprint(got) != "[1 2 3]" {
		t.Errorf("followed %q", got)
	}
}

func TestNATSWatchersAreSignalledAfterAReconnection(t *testing.T) {
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{}, nats.ReconnectWait(10*time.Millisecond))
	conn := c.js.Conn()
	for range 2 { // the second time, after a spell with no watcher
		ctx, stop := context.WithCancel(t.Context())
		one, other := c.Watch(ctx, "one"), c.Watch(ctx, "other")
		c.must(conn.ForceReconnect())
		c.await("the signals", func() bool { return len(one) > 0 && len(other) > 0 })
		stop()
		c.await("the subscriptions to end", func() bool { return conn.NumSubscriptions() == 0 })
	}
}

// restarts stops the server, calls meanwhile, and waits until c is connected again.
func (c natsClient) restarts(n *testbed.NATS, meanwhile func()) {
	c.t.Helper()
	conn := c.js.Conn()
	before := conn.Stats().Reconnects
	n.Stop()
	meanwhile()
	c.must(n.Start())
	// A store makes one attempt, which must not go into the old connection.
	c.await("the reconnection", func() bool { return conn.Stats().Reconnects > before && conn.IsConnected() })
}

// backsUp returns a function that makes the server lose all that it has stored since.
func (c natsClient) backsUp(n *testbed.NATS) (restore func()) {
	backup := c.t.TempDir()
	c.restarts(n, func() { c.must(os.CopyFS(backup, os.DirFS(n.Dir()))) })
	return func() {
		c.restarts(n, func() { c.must(errors.Join(os.RemoveAll(n.Dir()), os.CopyFS(n.Dir(), os.DirFS(backup)))) })
	}
}

func TestNATSRefilledOffsetsAreNoticed(t *testing.T) {
	n := testbed.NewNATS(t)
	c := dialNATS(t, n.Addr(), natsstore.Config{}, nats.ReconnectWait(10*time.Millisecond))
	c.accepts("s", natsAppend("a", 1, "a1"), 1)
	restore := c.backsUp(n)
	c.accepts("s", natsAppend("a", 2, "a2"), 2)
	saved := c.cursors("s")

	var ended error
	for r, err := range stream.Follow(t.Context(), c, "s", stream.Oldest()) {
		if ended = err; r.Offset == 2 {
			restore()
			c.accepts("s", natsAppend("b", 1, "b2"), 2)
			c.accepts("s", natsAppend("b", 2, "b3"), 3)
		} else if r.Offset > 2 {
			t.Fatalf("the follower went on from a2 to %s", r.Data)
		}
	}
	c.fails(ended, stream.ErrLost, "offset 2")
	_, err := c.texts("s", stream.After(saved[1]))
	c.fails(err, stream.ErrLost, "offset 2")
	if got, err := c.texts("s", stream.After(saved[0])); fmt.Sprint(got) != "[b2 b3]" || err != nil {
		t.Errorf("after the record that survived: got %q and error %v", got, err)
	}
}

func TestNATSCursorsSurviveAppendsThatAreSentAgain(t *testing.T) {
	n := testbed.NewNATS(t)
	c := dialNATS(t, n.Addr(), natsstore.Config{}, nats.ReconnectWait(10*time.Millisecond))
	restore := c.backsUp(n)
	send := func(appends int64) {
		for sequence := int64(1); sequence <= appends; sequence++ {
			a := natsAppend("p", sequence, fmt.Sprint(sequence))
			a.Nonce = uint64(sequence)
			c.accepts("s", a, sequence)
		}
	}
	send(2)
	saved := c.cursors("s")[1]
	restore()
	send(3)
	if got, err := c.texts("s", stream.After(saved)); fmt.Sprint(got) != "[3]" || err != nil {
		t.Errorf("got %q and error %v, want the third record", got, err)
	}
}
