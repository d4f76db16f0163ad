package main

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

func redisLiveSheaf(cfg stream.Config) liveSetup {
	return func(_ int, use func(liveClient) error) error {
		server, err := testbed.StartRedis()
		if err != nil {
			return err
		}
		defer server.Close()
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		defer client.Close()
		store, err := redisstore.New(client, redisstore.Config{})
		if err != nil {
			return err
		}
		return use(liveSheaf(server.Pid(), store, cfg))
	}
}

// redisLivePlain has an XADD for each record, and a blocking XREAD for each follower.
func redisLivePlain(streams int, use func(liveClient) error) error {
	server, err := testbed.StartRedis()
	if err != nil {
		return err
	}
	defer server.Close()
	writer := redis.NewClient(&redis.Options{Addr: server.Addr(), PoolTimeout: time.Minute})
	defer writer.Close()
	reader := redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: streams, ReadBufferSize: 4096, WriteBufferSize: 4096})
	defer reader.Close()

	return use(liveClient{
		serverPid: server.Pid(),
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
	})
}
