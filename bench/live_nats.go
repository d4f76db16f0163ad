package main

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

func onNATSProcess(use func(pid int, js jetstream.JetStream) error) error {
	server, err := testbed.StartNATSProcess()
	if err != nil {
		return err
	}
	defer server.Close()
	conn, err := nats.Connect(server.Addr())
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute)) // for a rival that falls behind
	if err != nil {
		return err
	}
	return use(server.Pid(), js)
}

func natsLiveSheaf(cfg stream.Config) liveSetup {
	return func(_ int, use func(liveClient) error) error {
		return onNATSProcess(func(pid int, js jetstream.JetStream) error {
			store, err := natsstore.New(js, natsstore.Config{})
			if err != nil {
				return err
			}
			return use(liveSheaf(pid, store, cfg))
		})
	}
}

// natsLivePlain has a publish for each record, and an ordered consumer for each follower.
func natsLivePlain(streams int, use func(liveClient) error) error {
	return onNATSProcess(func(pid int, js jetstream.JetStream) error {
		plain, err := js.CreateStream(context.Background(), jetstream.StreamConfig{
			Name: streamName, Subjects: []string{streamName + ".*"}, MaxConsumers: 2 * streams,
		})
		if err != nil {
			return err
		}
		return use(liveClient{
			serverPid: pid,
			write: func(ctx context.Context, name string, next func() []byte) (err error) {
				for record := next(); record != nil && err == nil; record = next() {
					_, err = js.Publish(ctx, streamName+"."+name, record)
				}
				return err
			},
			follow: func(ctx context.Context, name string, got func([]byte) bool) error {
				return natsFollow(ctx, plain, streamName+"."+name, got)
			},
		})
	})
}

func natsFollow(ctx context.Context, plain jetstream.Stream, subject string, got func([]byte) bool) error {
	consumer, err := plain.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		m, err := messages.Next()
		if err != nil || !got(m.Data()) {
			return err
		}
	}
}
