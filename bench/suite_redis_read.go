package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// redisReads times read, which returns the size of all that the stream holds.
func redisReads(record []byte, packed bool, read func(context.Context, redisSite) (int, error)) runner {
	return onRedis(packed, func(ctx context.Context, site redisSite, n int) (figures, error) {
		if _, err := redisPublisher(ctx, site, record, n); err != nil {
			return nil, err
		}
		runtime.GC()
		start := time.Now()
		bytes, err := read(ctx, site)
		if err == nil && bytes != n*len(record) {
			err = fmt.Errorf("read %d bytes, want %d", bytes, n*len(record))
		}
		return figures{nsPerItem: nsEach(start, n)}, err
	})
}

func redisReader(ctx context.Context, site redisSite) (bytes int, _ error) {
	for record, err := range stream.Read(ctx, site.store, redisName, stream.Oldest()) {
		if err != nil {
			return 0, err
		}
		bytes += len(record.Data)
	}
	return bytes, nil
}

func redisPages(ctx context.Context, site redisSite) (bytes int, _ error) {
	for from := "-"; ; {
		page, err := site.client.XRangeN(ctx, redisKey, from, "+", redisPage).Result()
		for _, entry := range page {
			data, _ := entry.Values["data"].(string)
			bytes += len(data)
		}
		if len(page) < redisPage {
			return bytes, err
		}
		from = "(" + page[len(page)-1].ID
	}
}

func redisFollowRow(maxWait time.Duration) row {
	return followRow(maxWait, onRedis(false, func(ctx context.Context, site redisSite, n int) (figures, error) {
		return followerDelays(ctx, site.store, maxWait, n)
	}))
}
