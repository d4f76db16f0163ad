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

func natsSuite() suite {
	s := suite{
		name: "nats",
		about: "Records pushed one at a time to a new embedded nats-server on loopback, with file storage, and read back. " +
			"The rivals store a message for each record.",
	}
	var reads []row
	for _, work := range []struct{ size, records int }{{100, 50_000}, {10, 50_000}, {10 << 10, 5000}} {
		record, n := letters(work.size), work.records
		s.rows = append(s.rows, row{fmt.Sprint("write size=", work.size), []contender{
			{"sheaf", n, timeWrites(natsSheaf, record)},
			{"PublishAsync", n, timeWrites(natsPlain(natsPublishAsync), record)},
			{"Publish", 2000, timeWrites(natsPlain(natsPublish), record)},
		}})
		reads = append(reads, row{fmt.Sprint("read size=", work.size), []contender{
			{"sheaf", n, timeReads(natsSheaf, record)},
			{"OrderedConsumer", n, timeReads(natsPlain(natsPublishAsync), record)},
		}})
	}
	s.rows = append(s.rows, reads...)
	return s
}

func onNATS(use func(jetstream.JetStream) error) error {
	dir, err := os.MkdirTemp("", "sheaf-bench-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := testbed.StartNATS(dir)
	if err != nil {
		return err
	}
	defer server.Stop()
	conn, err := nats.Connect(server.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return use(js)
}

func natsSheaf(use func(streamClient) error) error {
	return onNATS(func(js jetstream.JetStream) error {
		store, err := natsstore.New(js, natsstore.Config{})
		if err != nil {
			return err
		}
		// The first append makes the JetStream stream, which the rivals also get untimed.
		first := stream.Append{Producer: "setup", Epoch: 1, Sequence: 1, Seal: true}
		if _, err := store.Append(context.Background(), "other", first); err != nil {
			return err
		}
		return use(sheafClient(store))
	})
}

func natsPlain(publish func(ctx context.Context, js jetstream.JetStream, record []byte, n int) error) streamSetup {
	return func(use func(streamClient) error) error {
		return onNATS(func(js jetstream.JetStream) error {
			plain, err := js.CreateStream(context.Background(), jetstream.StreamConfig{Name: streamName})
			if err != nil {
				return err
			}
			return use(streamClient{
				write: func(ctx context.Context, record []byte, n int) error { return publish(ctx, js, record, n) },
				read:  func(ctx context.Context) (int, error) { return natsConsume(ctx, plain) },
			})
		})
	}
}

func natsPublish(ctx context.Context, js jetstream.JetStream, record []byte, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		_, err = js.Publish(ctx, streamName, record)
	}
	return err
}

func natsPublishAsync(_ context.Context, js jetstream.JetStream, record []byte, n int) error {
	for range n {
		if _, err := js.PublishAsync(streamName, record); err != nil {
			return err
		}
	}
	select {
	case <-js.PublishAsyncComplete():
		return nil
	case <-time.After(time.Minute):
		return errors.New("some messages were never acknowledged")
	}
}

func natsConsume(ctx context.Context, plain jetstream.Stream) (bytes int, _ error) {
	info, err := plain.Info(ctx)
	if err != nil {
		return 0, err
	}
	consumer, err := plain.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return 0, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(1000))
	if err != nil {
		return 0, err
	}
	defer messages.Stop()
	patience := time.AfterFunc(time.Minute, messages.Stop)
	defer patience.Stop()
	for range info.State.Msgs {
		m, err := messages.Next()
		if err != nil {
			return 0, err
		}
		bytes += len(m.Data())
	}
	return bytes, nil
}
