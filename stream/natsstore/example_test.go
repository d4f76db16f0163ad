package natsstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
)

// This needs "nats-server -js" on its default port.
func ExampleStore() {
	ctx := context.Background()
	conn, err := nats.Connect(nats.DefaultURL)
	if err != nil {
		log.Fatal(err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		log.Fatal(err)
	}
	store, err := natsstore.New(js, natsstore.Config{
		Retention: stream.Retention{IdleExpiry: 24 * time.Hour},
	})
	if err != nil {
		log.Fatal(err)
	}

	tokens, err := stream.NewPublisher(store, "reply-42", stream.Text, stream.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := tokens.Push(ctx, "Hello", "world"); err != nil {
		log.Fatal(err)
	}
	closing, cancel := context.WithTimeout(context.Background(), time.Minute)
	err = tokens.Seal(closing)
	cancel()
	if err != nil {
		log.Fatal(err)
	}

	// Any process with a store on the same server can do this part.
	for record, err := range stream.Follow(ctx, store, "reply-42", stream.Oldest()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(record.Offset, string(record.Data))
	}
}
