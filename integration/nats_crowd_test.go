package integration

import (
	"bytes"
	"context"
	"fmt"
	"slices"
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

func (c natsClient) publisher(name string, cfg stream.Config) *stream.Publisher[string] {
	c.t.Helper()
	p, err := stream.NewPublisher(c, name, stream.Text, cfg)
	c.must(err)
	c.t.Cleanup(p.Free)
	return p
}

// publishesAtOnce has a new publisher write each text, to the stream that is named for it.
func (c natsClient) publishesAtOnce(texts []string, nameFor func(text string) string) {
	c.t.Helper()
	var crowd sync.WaitGroup
	for _, text := range texts {
		p := c.publisher(nameFor(text), stream.Config{})
		c.must(p.Push(c.t.Context(), text))
		crowd.Go(func() {
			if err := p.Close(c.t.Context()); err != nil {
				c.t.Errorf("publishing %s: %v", text, err)
			}
		})
	}
	crowd.Wait()
}

func natsTexts(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprintf("%04d", i))
	}
	return texts
}

func TestNATSCrowdIsWrittenAndLiftsNoFence(t *testing.T) {
	t.Parallel()
	c, ctx := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{}), t.Context()
	replaced := c.publisher("s", stream.Config{Producer: "writer", Epoch: 1})
	successor := c.publisher("s", stream.Config{Producer: "writer", Epoch: 2})
	c.must(successor.Push(ctx, "before"))
	_, err := successor.Flush(ctx)
	c.must(err)

	crowd := natsTexts(1500)
	c.publishesAtOnce(crowd, func(string) string { return "s" })

	c.must(replaced.Push(ctx, "late"))
	c.fails(replaced.Close(ctx), stream.ErrFenced, "")
	c.must(successor.Push(ctx, "after"))
	c.must(successor.Seal(ctx))
	got, err := c.texts("s", stream.Oldest())
	if slices.Sort(got); err != nil || !slices.Equal(got, append(crowd, "after", "before")) {
		t.Errorf("the stream has %d records and error %v, want each of %d once", len(got), err, len(crowd)+2)
	}
}

func TestNATSAppendThatQueuedTooLongIsNotLeftInDoubt(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, testbed.NewNATS(t).Addr())
	c := dialNATS(t, proxy.Addr(), natsstore.Config{})
	var sent atomic.Bool
	proxy.Inject(func(request []byte) testbed.Fault {
		if bytes.Contains(request, []byte("Sheaf-State")) {
			sent.Store(true)
			time.Sleep(1500 * time.Millisecond)
		}
		return testbed.Pass
	})
	var ahead sync.WaitGroup
	defer ahead.Wait()
	ahead.Go(func() {
		if _, err := c.Append(t.Context(), "s", natsAppend("ahead", 1, "a")); err != nil {
			t.Error(err)
		}
	})
	c.await("the append ahead", sent.Load)
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Second)
	defer stop()
	_, err := c.Append(ctx, "s", natsAppend("behind", 1, "b"))
	c.fails(err, stream.ErrNotWritten, "")
}

func TestNATSStreamsThatStartTogetherShareTheirQuestions(t *testing.T) {
	const streams, few = 300, 60
	var aboutAll, reads atomic.Int64
	c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{}).relayed(natsstore.Config{}, func(m *nats.Msg) bool {
		if strings.Contains(m.Subject, ".GET.") {
			reads.Add(1)
		} else if aboutAll.Add(1) <= few {
			time.Sleep(20 * time.Millisecond) // for the others to catch up
		}
		return false
	})
	c.publishesAtOnce(natsTexts(streams), func(text string) string { return text })
	if got := aboutAll.Load(); got > few {
		t.Errorf("%d streams asked about the JetStream stream %d times", streams, got)
	}
	if got := c.js.Conn().NumSubscriptions(); got > 3 {
		t.Errorf("the client has %d subscriptions, want only the writers', the relay and its inbox", got)
	}

	before, first := reads.Load(), natsAppend("p", 1, "a")
	first.NotBefore = 1
	if c.accepts("new", first, 1); reads.Load() != before {
		t.Error("an append read a head that its publisher had found missing")
	}
}

// On a slow link, the polls of many quiet streams would otherwise take every turn.
func TestNATSBoundsReadsByTheirExpectedSize(t *testing.T) {
	t.Parallel()
	const streams, largeAtOnce = 40, 16
	for size, want := range map[int]int64{10: streams, 20 << 10: largeAtOnce} {
		var unanswered atomic.Int64
		c := dialNATS(t, testbed.NewNATS(t).Addr(), natsstore.Config{})
		var holding atomic.Bool
		c = c.relayed(natsstore.Config{}, func(request *nats.Msg) bool {
			held := holding.Load() && strings.Contains(request.Subject, "DIRECT.GET")
			if held {
				unanswered.Add(1)
			}
			return held
		})
		for _, name := range natsTexts(streams) {
			c.accepts(name, natsAppend("p", 1, strings.Repeat("x", size)), 1)
		}

		holding.Store(true)
		ctx, stop := context.WithCancel(t.Context())
		var reads sync.WaitGroup
		for _, name := range natsTexts(streams) {
			reads.Go(func() { _, _ = c.Read(ctx, name, 1, 0) }) // ends with ctx
		}
		c.await("the reads", func() bool { return unanswered.Load() >= want })
		time.Sleep(100 * time.Millisecond)
		if got := unanswered.Load(); got != want {
			t.Errorf("with records of %d bytes, %d reads were under way, want %d", size, got, want)
		}
		stop()
		reads.Wait()
	}
}
