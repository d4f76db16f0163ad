package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

// This needs a Redis server on its default port.
func ExampleStore() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	store, err := redisstore.New(client, redisstore.Config{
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
