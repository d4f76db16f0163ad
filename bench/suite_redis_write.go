package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/sheaf/sheaf/stream"
)

// A redisWriter stores n copies of a record, and says when it began.
type redisWriter func(ctx context.Context, site redisSite, record []byte, n int) (time.Time, error)

func redisWrites(record []byte, packed bool, write redisWriter) runner {
	return onRedis(packed, func(ctx context.Context, site redisSite, n int) (figures, error) {
		start, err := write(ctx, site, record, n)
		f := figures{nsPerItem: nsEach(start, n)}
		if err != nil {
			return nil, err
		}
		stored, err := site.client.XLen(ctx, redisKey).Result()
		if packed {
			var bytes int
			bytes, err = redisReader(ctx, site)
			stored = int64(bytes / len(record))
		}
		if err == nil && stored != int64(n) {
			err = fmt.Errorf("%d records are stored, want %d", stored, n)
		}
		return f, err
	})
}

func redisPublisher(ctx context.Context, site redisSite, record []byte, n int) (time.Time, error) {
	start := time.Now()
	p, err := stream.NewPublisher(site.store, redisName, stream.Bytes, stream.Config{})
	if err != nil {
		return start, err
	}
	for i := 0; i < n && err == nil; i++ {
		err = p.Push(ctx, record)
	}
	return start, errors.Join(err, p.Close(ctx))
}

func redisEntry(record []byte) *redis.XAddArgs {
	return &redis.XAddArgs{Stream: redisKey, Values: []any{"data", record}}
}

func redisPipelines(ctx context.Context, site redisSite, record []byte, n int) (start time.Time, err error) {
	start = time.Now()
	pipe := site.client.Pipeline()
	for i := 1; i <= n && err == nil; i++ {
		pipe.XAdd(ctx, redisEntry(record))
		if i%redisPage == 0 || i == n {
			_, err = pipe.Exec(ctx)
		}
	}
	return start, err
}

func redisOneByOne(ctx context.Context, site redisSite, record []byte, n int) (start time.Time, err error) {
	start = time.Now()
	for i := 0; i < n && err == nil; i++ {
		err = site.client.XAdd(ctx, redisEntry(record)).Err()
	}
	return start, err
}

// redisAutoPipelining needs many callers to form pipelines, so it keeps no order.
func redisAutoPipelining(ctx context.Context, site redisSite, record []byte, n int) (time.Time, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{site.client.Options().Addr}, ForceSingleClient: true, DisableCache: true,
	})
	if err != nil {
		return time.Time{}, err
	}
	context.AfterFunc(ctx, client.Close) // after the clock has stopped
	var failure atomic.Pointer[error]
	start := inParallel(256, n, func(from, to int) {
		for range to - from {
			add := client.B().Xadd().Key(redisKey).Id("*").FieldValue().FieldValue("data", rueidis.BinaryString(record))
			// A context that can end would slow it down.
			if err := client.Do(context.Background(), add.Build()).Error(); err != nil {
				failure.Store(new(err))
				return
			}
		}
	})
	if err := failure.Load(); err != nil {
		return start, *err
	}
	return start, nil
}
