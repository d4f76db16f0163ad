package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"log"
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
	if err := buf.Close(ctx); err != nil { // sends the rest
		log.Fatal(err)
	}
	// Output:
	// [0 1 2]
	// [3 4 5]
	// [6]
}

// What Close could not deliver comes back in its error.
func ExampleBuffer_Close() {
	ctx := context.Background()
	buf, err := sheaf.New(func(context.Context, []string) error {
		return errors.New("connection refused")
	}, sheaf.Config[string]{
		MaxWait:       time.Minute,
		Retry:         backoff.Policy{Attempts: 2, Initial: time.Millisecond},
		FailurePolicy: sheaf.Keep,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := buf.AddAll(ctx, "a", "b"); err != nil {
		log.Fatal(err)
	}

	var left *sheaf.UndeliveredError[string]
	if errors.As(buf.Close(ctx), &left) {
		fmt.Println(left.Items, "-", left.Err)
	}
	// Output: [a b] - sheaf: closed: connection refused
}
