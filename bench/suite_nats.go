package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// natsName names our stream, and the rivals' JetStream stream and subject.
const natsName = "bench"

func init() {
	rivalModules = append(rivalModules, "github.com/nats-io/nats.go", "github.com/nats-io/nats-server/v2")
	s := suite{
		name: "nats",
		about: "Records pushed one at a time to a new embedded nats-server on loopback, with file storage, and read back. " +
			"The rivals store a message for each record. " +
			"Times are ns a record, except that the follow rows have the p99 from Push to a follower, in ms.",
		columns: goalColumns,
	}
	var reads []row
	for _, work := range []struct{ size, records int }{{100, 50_000}, {10, 50_000}, {10 << 10, 5000}} {
		record := letters(work.size)
		s.rows = append(s.rows, row{
			name: fmt.Sprintf("write size=%d", work.size), items: work.records,
			contenders: []contender{
				{"sheaf", ours, natsWrites(record, natsSheaf)},
				{"PublishAsync", baseline, natsWrites(record, natsPlain(natsPublishAsync))},
				{"Publish", library, fewer(natsWrites(record, natsPlain(natsPublish)))},
			},
			report: goalReport(goal{"sheaf", "PublishAsync", 1}, goal{"sheaf", "Publish", 10}),
		})
		reads = append(reads, row{
			name: fmt.Sprintf("read size=%d", work.size), items: work.records,
			contenders: []contender{
				{"sheaf", ours, natsReads(record, natsSheaf)},
				{"OrderedConsumer", baseline, natsReads(record, natsPlain(natsPublishAsync))},
			},
			report: goalReport(goal{"sheaf", "OrderedConsumer", 0.9}),
		})
	}
	s.rows = append(append(s.rows, reads...), natsFollowRow(stream.NoWait), natsFollowRow(10*time.Millisecond))
	register(s)
}

// A natsSite is a server for one run, on which both JetStream streams have been made.
type natsSite struct {
	js    jetstream.JetStream
	store *natsstore.Store
	plain jetstream.Stream
}

func onNATS(run func(ctx context.Context, site natsSite, n int) (figures, error)) runner {
	return func(n int) (figures, error) {
		dir, err := os.MkdirTemp("", "sheaf-bench")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
		server, err := testbed.StartNATS(dir)
		if err != nil {
			return nil, err
		}
		defer server.Stop()
		conn, err := nats.Connect(server.Addr())
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		ctx, stop := context.WithTimeout(context.Background(), time.Minute)
		defer stop()
		site, err := newNATSSite(ctx, conn)
		if err != nil {
			return nil, err
		}
		return run(ctx, site, n)
	}
}

func newNATSSite(ctx context.Context, conn *nats.Conn) (site natsSite, err error) {
	if site.js, err = jetstream.New(conn); err != nil {
		return site, err
	}
	if site.store, err = natsstore.New(site.js, natsstore.Config{}); err != nil {
		return site, err
	}
	_, made := site.store.Append(ctx, "other", stream.Append{Producer: "setup", Epoch: 1, Sequence: 1, Seal: true})
	site.plain, err = site.js.CreateStream(ctx, jetstream.StreamConfig{Name: natsName})
	return site, errors.Join(made, err)
}
