package spool_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/sheaf/sheaf/spool"
	"github.com/sheaf/sheaf/stream"
)

func ExampleSpool() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	events, err := spool.Open(filepath.Join(dir, "events.spool"), func(_ context.Context, batch []string) error {
		fmt.Println(batch)
		return nil
	}, spool.Config[string]{MaxSize: 2, MaxWait: time.Minute})
	if err != nil {
		panic(err)
	}
	for _, event := range []string{"login", "search", "logout"} {
		// Once Add has returned nil, the event survives a crash.
		if err := events.Add(ctx, event); err != nil {
			panic(err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := events.Close(ctx); err != nil {
		panic(err)
	}
	// Output:
	// [login search]
	// [logout]
}

// appendTo returns a handler that writes each batch to a stream once, however
// often it is sent.
func appendTo(store stream.Store, name string) func(context.Context, []int) error {
	return func(ctx context.Context, batch []int) error {
		id, _ := spool.BatchFrom(ctx)
		a := stream.Append{Producer: id.Spool, Epoch: 1, Sequence: id.Number}
		for _, item := range batch {
			a.Records = append(a.Records, []byte(strconv.Itoa(item)))
		}
		_, err := store.Append(ctx, name, a)
		return err
	}
}

// A store recognises a repeat of the latest append from a producer, so a batch
// that comes again after a crash is written once. This needs one batch in
// flight, as is the default, and batches within the store's limits.
func Example_exactlyOnce() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	store := stream.NewMemory()
	orders, err := spool.Open(filepath.Join(dir, "orders.spool"), appendTo(store, "orders"), spool.Config[int]{})
	if err != nil {
		panic(err)
	}
	if err := orders.AddAll(ctx, 701, 702); err != nil {
		panic(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := orders.Close(ctx); err != nil {
		panic(err)
	}
	for record, err := range stream.Read(ctx, store, "orders", stream.Oldest()) {
		if err != nil {
			panic(err)
		}
		fmt.Printf("%d: %s\n", record.Offset, record.Data)
	}
	// Output:
	// 1: 701
	// 2: 702
}
