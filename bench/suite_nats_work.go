package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream"
)

// A natsWay stores n copies of a record, and reads them back to return their size.
type natsWay struct {
	write natsWriter
	read  func(ctx context.Context, site natsSite) (bytes int, err error)
}

type natsWriter func(ctx context.Context, site natsSite, record []byte, n int) error

var natsSheaf = natsWay{natsPublisher, natsReader}

func natsPlain(write natsWriter) natsWay { return natsWay{write, natsConsumer} }

func (w natsWay) readBack(ctx context.Context, site natsSite, want int) error {
	bytes, err := w.read(ctx, site)
	if err == nil && bytes != want {
		err = fmt.Errorf("read %d bytes, want %d", bytes, want)
	}
	return err
}

func natsWrites(record []byte, way natsWay) runner {
	return onNATS(func(ctx context.Context, site natsSite, n int) (figures, error) {
		start := time.Now()
		if err := way.write(ctx, site, record, n); err != nil {
			return nil, err
		}
		f := figures{nsPerItem: nsEach(start, n)}
		return f, way.readBack(ctx, site, n*len(record))
	})
}

func natsReads(record []byte, way natsWay) runner {
	return onNATS(func(ctx context.Context, site natsSite, n int) (figures, error) {
		if err := way.write(ctx, site, record, n); err != nil {
			return nil, err
		}
		runtime.GC()
		start := time.Now()
		err := way.readBack(ctx, site, n*len(record))
		return figures{nsPerItem: nsEach(start, n)}, err
	})
}

func natsPublisher(ctx context.Context, site natsSite, record []byte, n int) error {
	p, err := stream.NewPublisher(site.store, natsName, stream.Bytes, stream.Config{})
	if err != nil {
		return err
	}
	for i := 0; i < n && err == nil; i++ {
		err = p.Push(ctx, record)
	}
	return errors.Join(err, p.Close(ctx))
}

func natsPublish(ctx context.Context, site natsSite, record []byte, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		_, err = site.js.Publish(ctx, natsName, record)
	}
	return err
}

func natsPublishAsync(ctx context.Context, site natsSite, record []byte, n int) error {
	for range n {
		if _, err := site.js.PublishAsync(natsName, record); err != nil {
			return err
		}
	}
	select {
	case <-site.js.PublishAsyncComplete():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func natsReader(ctx context.Context, site natsSite) (bytes int, _ error) {
	for record, err := range stream.Read(ctx, site.store, natsName, stream.Oldest()) {
		if err != nil {
			return 0, err
		}
		bytes += len(record.Data)
	}
	return bytes, nil
}

func natsConsumer(ctx context.Context, site natsSite) (bytes int, _ error) {
	info, err := site.plain.Info(ctx)
	if err != nil {
		return 0, err
	}
	consumer, err := site.plain.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return 0, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(1000))
	if err != nil {
		return 0, err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for range info.State.Msgs {
		m, err := messages.Next()
		if err != nil {
			return 0, err
		}
		bytes += len(m.Data())
	}
	return bytes, nil
}

func natsFollowRow(maxWait time.Duration) row {
	return followRow(maxWait, onNATS(func(ctx context.Context, site natsSite, n int) (figures, error) {
		return followerDelays(ctx, site.store, maxWait, n)
	}))
}
