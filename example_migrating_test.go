package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sheaf/sheaf"
)

// A buffer replaces a channel, a ticker and the goroutine that selects on them.
func Example_fromChannel() {
	ctx := context.Background()
	events, err := sheaf.New(func(_ context.Context, batch []string) error {
		fmt.Println(batch)
		return nil
	}, sheaf.Config[string]{
		MaxSize:   100,         // was: len(batch) == 100
		MaxWait:   time.Second, // was: time.NewTicker(time.Second)
		MaxQueued: 1000,        // was: make(chan string, 1000)
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := events.Add(ctx, "login"); err != nil { // was: ch <- "login"
		log.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(events.Close(ctx)) // was: close(ch); <-done
	// Output:
	// [login]
	// <nil>
}

// These settings come closest to the defaults of Google's bundler.
func Example_fromBundler() {
	lines, err := sheaf.New(func(_ context.Context, batch []string) error {
		fmt.Println(batch)
		return nil
	}, sheaf.Config[string]{
		MaxWait:        time.Second, // DelayThreshold
		MaxSize:        10,          // BundleCountThreshold
		MaxBytes:       1e6,         // BundleByteThreshold and BundleByteLimit
		MaxQueuedBytes: 1e9,         // BufferedByteLimit
		MaxInFlight:    1,           // HandlerLimit
		MaxQueued:      sheaf.Unlimited,
		SizeOf:         func(line string) int { return len(line) },
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := lines.TryAdd("started"); err != nil { // was: Add(line, len(line))
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := lines.Close(ctx); err != nil { // was: the last Flush()
		log.Print(err)
	}
	// Output: [started]
}

// A batcher replaces a dataloader's batching, but not its cache.
func Example_fromDataloader() {
	ctx := context.Background()
	table := map[int]string{1: "wheat", 2: "rye"}
	names, err := sheaf.NewBatcher(func(_ context.Context, ids []int) ([]string, error) {
		answers, failed := make([]string, len(ids)), map[int]error{}
		for i, id := range ids {
			if name, ok := table[id]; ok {
				answers[i] = name
			} else {
				failed[i] = errors.New("not found")
			}
		}
		return answers, &sheaf.PartialError{Errs: failed} // success, if empty
	}, sheaf.Config[int]{MaxWait: 16 * time.Millisecond, MaxInFlight: 8})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(names.Do(ctx, 2)) // was: Load(ctx, 2)
	_, err = names.Do(ctx, 3)
	fmt.Println(err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := names.Close(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// rye <nil>
	// not found
}
