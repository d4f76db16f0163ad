package stream_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/sheaf/sheaf/stream"
)

func Example() {
	ctx := context.Background()
	store := stream.NewMemory()
	tokens, err := stream.NewPublisher(store, "reply", stream.Text, stream.Config{})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for _, token := range []string{"Hello", "world"} {
			if err := tokens.Push(ctx, token); err != nil {
				log.Fatal(err)
			}
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := tokens.Seal(ctx); err != nil {
			log.Print(err)
		}
	}()

	for record, err := range stream.Follow(ctx, store, "reply", stream.Oldest()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(record.Offset, string(record.Data))
	}
	// Output:
	// 1 Hello
	// 2 world
}

// A receipt says how far the stream has come, and a reader can begin anywhere.
func ExamplePublisher() {
	ctx := context.Background()
	store := stream.NewMemory()
	scores, err := stream.NewPublisher(store, "scores", stream.JSON[int], stream.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := scores.Push(ctx, 10, 20, 30); err != nil {
		log.Fatal(err)
	}
	receipt, err := scores.Flush(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for record, err := range stream.Read(ctx, store, "scores", stream.At(receipt.LastOffset)) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(record.Offset, string(record.Data))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := scores.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output: 3 30
}

// With no codec, the caller encodes each batch.
func ExamplePublisher_Take() {
	ctx := context.Background()
	words, err := stream.NewPublisher[string](stream.NewMemory(), "words", nil, stream.Config{MaxSize: 2})
	if err != nil {
		log.Fatal(err)
	}
	if err := words.Push(ctx, "one", "two", "three"); err != nil {
		log.Fatal(err)
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		words.Close(ctx) // the pump hears the outcome
	}()

	for {
		batch, err := words.Take(ctx)
		if errors.Is(err, stream.ErrDone) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		records := make([][]byte, len(batch.Values))
		for i, word := range batch.Values {
			records[i] = []byte(strings.ToUpper(word))
		}
		if err := words.Write(ctx, batch.ID, records); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("wrote %s\n", records)
	}
	// Output:
	// wrote [ONE TWO]
	// wrote [THREE]
}

// A successor learns where to go on, and a reader resumes from a saved cursor.
func ExamplePublisher_Claim() {
	ctx := context.Background()
	store, tokens := stream.NewMemory(), []string{"one", "two", "three"}
	attempt := func(epoch int64, upTo int) *stream.Publisher[string] {
		p, err := stream.NewPublisher(store, "reply", stream.Text, stream.Config{Producer: "reply", Epoch: epoch})
		if err != nil {
			log.Fatal(err)
		}
		last, err := p.Claim(ctx)
		if err == nil {
			err = errors.Join(p.Push(ctx, tokens[last:upTo]...), p.Close(ctx))
		}
		if err != nil {
			log.Fatal(err)
		}
		return p
	}
	var saved stream.Cursor
	read := func() {
		for record, err := range stream.Read(ctx, store, "reply", stream.After(saved)) {
			if err != nil {
				fmt.Println(err)
				return
			}
			fmt.Println(record.Offset, string(record.Data))
			saved = record.Cursor
		}
	}

	attempt(1, 2)
	read()
	if err := attempt(2, 3).Abort(ctx, "the model gave up"); err != nil {
		log.Fatal(err)
	}
	read()
	// Output:
	// 1 one
	// 2 two
	// 3 three
	// reading stream "reply": stream: aborted: the model gave up
}
