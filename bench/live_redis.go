package main

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

func redisLiveSheaf(cfg stream.Config) liveSetup {
	return func(_ int, use func(liveClient) error) error {
		return onRedis(func(pid int, client *redis.Client) error {
			store, err := redisstore.New(client, redisstore.Config{})
			if err != nil {
				return err
			}
			return use(liveSheaf(pid, store, cfg))
		})
	}
}

// redisLivePlain has an XADD for each record, and a blocking XREAD for each follower.
func redisLivePlain(streams int, use func(liveClient) error) error {
	return onRedis(func(pid int, client *redis.Client) error {
		addr := client.Options().Addr
		writer := redis.NewClient(&redis.Options{Addr: addr, PoolTimeout: time.Minute})
		defer writer.Close()
		reader := redis.NewClient(&redis.Options{Addr: addr, PoolSize: streams, ReadBufferSize: 4096, WriteBufferSize: 4096})
		defer reader.Close()
		return use(redisLiveClient(pid, writer, reader))
	})
}

func redisLiveClient(pid int, writer, reader *redis.Client) liveClient {
	return liveClient{
		serverPid: pid,
		write: func(ctx context.Context, name string, next func() []byte) (err error) {
			for record := next(); record != nil && err == nil; record = next() {
				err = writer.XAdd(ctx, &redis.XAddArgs{Stream: name, Values: []any{"data", record}}).Err()
			}
			return err
		},
		follow: func(ctx context.Context, name string, got func([]byte) bool) error {
			for seen := "0"; ; {
				streams, err := reader.XRead(ctx, &redis.XReadArgs{Streams: []string{name, seen}, Block: 10 * time.Second}).Result()
				if errors.Is(err, redis.Nil) {
					continue
				} else if err != nil {
					return err
				}
				for _, entry := range streams[0].Messages {
					seen = entry.ID
					if data, _ := entry.Values["data"].(string); !got([]byte(data)) {
						return nil
					}
				}
			}
		},
	}
}
