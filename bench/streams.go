package main

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// streamName names our stream, and those of the rivals.
const streamName = "bench"

// A streamClient is a contender on a server of its own, so that no run inherits another's data.
type streamClient struct {
	write func(ctx context.Context, record []byte, n int) error // stores n copies
	read  func(ctx context.Context) (bytes int, err error)      // all that is stored
}

// A streamSetup starts a server, calls use with a client of it, and stops the server.
type streamSetup func(use func(streamClient) error) error

// timeWrites and timeReads do the same work, and time one half of it each.
func timeWrites(setup streamSetup, record []byte) runner {
	return func(n int) (float64, error) {
		write, _, err := writeAndRead(setup, record, n)
		return write, err
	}
}

func timeReads(setup streamSetup, record []byte) runner {
	return func(n int) (float64, error) {
		_, read, err := writeAndRead(setup, record, n)
		return read, err
	}
}

func writeAndRead(setup streamSetup, record []byte, n int) (write, read float64, err error) {
	err = setup(func(c streamClient) error {
		ctx := context.Background() // one that can end would slow rueidis down
		start := time.Now()
		if err := c.write(ctx, record, n); err != nil {
			return err
		}
		write = nsEach(start, n)

		runtime.GC()
		start = time.Now()
		bytes, err := c.read(ctx)
		read = nsEach(start, n)
		return errors.Join(err, expect("bytes", bytes, n*len(record)))
	})
	return write, read, err
}

func sheafClient(store stream.Store) streamClient {
	return streamClient{
		write: func(ctx context.Context, record []byte, n int) error {
			p, err := stream.NewPublisher(store, streamName, stream.Bytes, stream.Config{})
			if err != nil {
				return err
			}
			for i := 0; i < n && err == nil; i++ {
				err = p.Push(ctx, record)
			}
			return errors.Join(err, p.Close(ctx))
		},
		read: func(ctx context.Context) (bytes int, _ error) {
			for record, err := range stream.Read(ctx, store, streamName, stream.Oldest()) {
				if err != nil {
					return 0, err
				}
				bytes += len(record.Data)
			}
			return bytes, nil
		},
	}
}
