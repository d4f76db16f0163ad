// Ship posts the lines of a file to a slow and unreliable HTTP server, first
// in batches and then with a request for each line, and compares the two.
//
//	go run ./examples/ship [FILE]
//
// The server runs in this process, on loopback. Without FILE, ship takes a
// large source file from the Go installation.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

const producers = 64

var retry = backoff.Policy{Attempts: 20, Initial: 5 * time.Millisecond, Max: 100 * time.Millisecond}

// A postFunc sends lines to the server in one request.
type postFunc = func(context.Context, []line) error

// shipInBatches lets each producer add its lines one at a time, and leaves
// batching, backpressure and retries to the buffer.
func shipInBatches(ctx context.Context, post postFunc, lines []line) error {
	buf, err := sheaf.New(post, sheaf.Config[line]{
		MaxSize:       500,
		MaxWait:       20 * time.Millisecond,
		MaxInFlight:   4,
		Retry:         retry,
		FailurePolicy: sheaf.Halt, // if the attempts run out, Add and Close say so
	})
	if err != nil {
		return err
	}
	err = produce(lines, func(l line) error { return buf.Add(ctx, l) })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute) // for the backlog, not the whole file
	defer cancel()
	return errors.Join(err, buf.Close(ctx)) // Close sends what is left and waits for it
}

// shipOneByOne has the same producers and retries, and no buffer.
func shipOneByOne(ctx context.Context, post postFunc, lines []line) error {
	return produce(lines, func(l line) error {
		_, err := backoff.Do(ctx, retry, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, post(ctx, []line{l})
		})
		return err
	})
}

// produce deals the lines out to many goroutines, each of which stops at its first error.
func produce(lines []line, send func(line) error) error {
	errs := make(chan error, producers)
	var wg sync.WaitGroup
	for p := range producers {
		wg.Go(func() {
			for i := p; i < len(lines); i += producers {
				if err := send(lines[i]); err != nil {
					errs <- err
					return
				}
			}
		})
	}
	wg.Wait()
	close(errs)
	return <-errs
}

func main() {
	flag.Usage = func() { fmt.Fprintln(os.Stderr, "usage: go run ./examples/ship [FILE]") }
	flag.Parse()
	if err := compare(context.Background(), os.Stdout, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "ship:", err)
		os.Exit(1)
	}
}
