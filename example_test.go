package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func Example() {
	ctx := context.Background()
	buf, err := sheaf.New(func(_ context.Context, batch []int) error {
		fmt.Println(batch) // one INSERT, one request, one write
		return nil
	}, sheaf.Config[int]{MaxSize: 3, MaxWait: time.Second})
	if err != nil {
		log.Fatal(err)
	}
	for n := range 7 {
		if err := buf.Add(ctx, n); err != nil {
			log.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := buf.Close(ctx); err != nil { // sends the rest
		log.Print(err)
	}
	// Output:
	// [0 1 2]
	// [3 4 5]
	// [6]
}

// A batch that fails is retried, and Flush waits for it to land.
func ExampleBuffer() {
	ctx := context.Background()
	replies := []error{errors.New("busy"), nil}
	buf, err := sheaf.New(func(_ context.Context, batch []string) error {
		reply := replies[0]
		replies = replies[1:]
		fmt.Println(batch, reply)
		return reply
	}, sheaf.Config[string]{MaxWait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	if err := buf.AddAll(ctx, "a", "b"); err != nil {
		log.Fatal(err)
	}
	if err := buf.Flush(ctx); err != nil {
		log.Fatal(err)
	}
	stats := buf.Stats()
	fmt.Println("delivered:", stats.Delivered, "retries:", stats.Retries)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := buf.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// [a b] busy
	// [a b] <nil>
	// delivered: 2 retries: 1
}

// Close retries until its deadline. What it could not deliver comes back in its error.
func ExampleBuffer_Close() {
	ctx := context.Background()
	buf, err := sheaf.New(func(context.Context, []string) error {
		return errors.New("connection refused")
	}, sheaf.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	if err := buf.AddAll(ctx, "a", "b"); err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	var left *sheaf.UndeliveredError[string]
	if errors.As(buf.Close(ctx), &left) {
		fmt.Println(left.Items, errors.Is(left, sheaf.ErrClosed))
	}
	// Output: [a b] true
}

// Deliver reports on the caller's own items, whoever else shares the buffer.
func ExampleBuffer_Deliver() {
	ctx := context.Background()
	buf, err := sheaf.New(func(_ context.Context, batch []string) error {
		if slices.Contains(batch, "") {
			return backoff.Permanent(errors.New("empty name"))
		}
		return nil
	}, sheaf.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(buf.Deliver(ctx, "wheat", "rye"))
	var left *sheaf.UndeliveredError[string]
	if errors.As(buf.Deliver(ctx, "barley", ""), &left) {
		fmt.Printf("given up: %q\n", left.Items)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(buf.Close(ctx)) // the loss is not reported again
	// Output:
	// <nil>
	// given up: ["barley" ""]
	// <nil>
}

func ExampleBatcher() {
	ctx := context.Background()
	lengths, err := sheaf.NewBatcher(func(_ context.Context, words []string) ([]int, error) {
		fmt.Println("batch:", words)
		answers := make([]int, len(words)) // one for each input, in order
		for i, word := range words {
			answers[i] = len(word)
		}
		return answers, nil
	}, sheaf.Config[string]{})
	if err != nil {
		log.Fatal(err)
	}

	// Do waits for one answer. Concurrent calls share batches.
	// If ctx ends before its batch starts, the item is withdrawn.
	fmt.Println(lengths.Do(ctx, "wheat"))

	// Submit and SubmitAll let one goroutine ask now and wait later.
	// Their items are sent even if nobody waits.
	results, err := lengths.SubmitAll(ctx, "rye", "barley")
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		fmt.Println(result.Wait(ctx))
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := lengths.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// batch: [wheat]
	// 5 <nil>
	// batch: [rye barley]
	// 3 <nil>
	// 6 <nil>
}

// Only the item that may yet succeed is sent again.
func ExamplePartialError() {
	ctx := context.Background()
	replies := []error{
		&sheaf.PartialError{Errs: map[int]error{
			1: errors.New("throttled"),
			2: backoff.Permanent(errors.New("malformed")),
		}},
		nil,
	}
	buf, err := sheaf.New(func(_ context.Context, batch []string) (reply error) {
		fmt.Println("sending", batch)
		reply, replies = replies[0], replies[1:]
		return reply
	}, sheaf.Config[string]{MaxWait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	if err := buf.AddAll(ctx, "a", "b", "c"); err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var left *sheaf.UndeliveredError[string]
	if errors.As(buf.Close(ctx), &left) {
		fmt.Println("given up:", left.Items)
	}
	// Output:
	// sending [a b c]
	// sending [b]
	// given up: [c]
}

// Halving finds the row for which a database refuses a whole INSERT. The row is
// given up once it has failed alone both before and after another was stored,
// which rules out an outage.
func ExampleSplit() {
	ctx := context.Background()
	buf, err := sheaf.New(func(_ context.Context, batch []int) error {
		for _, n := range batch {
			if n < 0 {
				fmt.Println("refused", batch)
				return sheaf.Split(errors.New("check constraint violated"))
			}
		}
		fmt.Println("stored", batch)
		return nil
	}, sheaf.Config[int]{MaxWait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	if err := buf.AddAll(ctx, 1, 2, -3, 4); err != nil {
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var left *sheaf.UndeliveredError[int]
	if errors.As(buf.Close(ctx), &left) {
		fmt.Println("given up:", left.Items)
	}
	// Output:
	// refused [1 2 -3 4]
	// stored [1 2]
	// refused [-3 4]
	// refused [-3]
	// stored [4]
	// refused [-3]
	// given up: [-3]
}

func ExampleKeyed() {
	ctx := context.Background()
	tables, err := sheaf.NewKeyed(func(_ context.Context, table string, rows []int) error {
		fmt.Println(table, rows)
		return nil
	}, sheaf.KeyedConfig[string, int]{MaxWait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	for row, table := range []string{"users", "orders", "users", "orders", "users"} {
		if err := tables.Add(ctx, table, row); err != nil {
			log.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := tables.Close(ctx); err != nil {
		log.Print(err)
	}
	// Unordered output:
	// users [0 2 4]
	// orders [1 3]
}

// The stage added last is closed first, while the one that it feeds is still open.
func ExampleScope() {
	ctx := context.Background()
	store, err := sheaf.New(func(_ context.Context, counts []int) error {
		fmt.Println("storing", counts)
		return nil
	}, sheaf.Config[int]{MaxWait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	count, err := sheaf.New(func(ctx context.Context, words []string) error {
		fmt.Println("counting", words)
		return store.Add(ctx, len(words))
	}, sheaf.Config[string]{MaxSize: 2, MaxWait: time.Minute})
	if err != nil {
		log.Fatal(err)
	}

	var scope sheaf.Scope
	if err := errors.Join(scope.Add(store), scope.Add(count)); err != nil {
		log.Fatal(err)
	}
	if err := count.AddAll(ctx, "wheat", "rye", "barley"); err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := scope.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// counting [wheat rye]
	// counting [barley]
	// storing [2 1]
}
