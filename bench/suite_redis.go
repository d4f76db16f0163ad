package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream/redisstore"
)

const redisPage = 1000 // commands in a pipeline, and entries in a page

func redisSuite() suite {
	s := suite{name: "redis", about: "Records pushed one at a time to a new redis-server on loopback, and read back."}
	var reads []row
	for _, work := range []struct{ size, records int }{{100, 100_000}, {10, 100_000}, {1 << 10, 40_000}, {10 << 10, 5000}} {
		record, n := letters(work.size), work.records
		s.rows = append(s.rows, row{fmt.Sprint("write size=", work.size), []contender{
			{"sheaf", n, timeWrites(redisSheaf(false), record)},
			{"sheaf-packed", n, timeWrites(redisSheaf(true), record)},
			{"pipelines", n, timeWrites(redisPipelines, record)},
			{"bare-script", n, timeWrites(redisBareScript, record)},
			{"rueidis", n, timeWrites(redisAutoPipelining, record)},
			{"XADD", 2000, timeWrites(redisOneByOne, record)},
		}})
		reads = append(reads, row{fmt.Sprint("read size=", work.size), []contender{
			{"sheaf", n, timeReads(redisSheaf(false), record)},
			{"sheaf-packed", n, timeReads(redisSheaf(true), record)},
			{"XRANGE", n, timeReads(redisPipelines, record)},
		}})
	}
	s.rows = append(s.rows, reads...)
	return s
}

func onRedis(use func(pid int, client *redis.Client) error) error {
	server, err := testbed.StartRedis()
	if err != nil {
		return err
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	if err := client.Ping(context.Background()).Err(); err != nil { // connects before the clock starts
		return err
	}
	return use(server.Pid(), client)
}

func redisSheaf(packed bool) streamSetup {
	return func(use func(streamClient) error) error {
		return onRedis(func(_ int, client *redis.Client) error {
			store, err := redisstore.New(client, redisstore.Config{Packed: packed})
			if err != nil {
				return err
			}
			return use(sheafClient(store))
		})
	}
}

func redisEntry(record []byte) *redis.XAddArgs {
	return &redis.XAddArgs{Stream: streamName, Values: []any{"data", record}}
}

func redisPipelines(use func(streamClient) error) error {
	return onRedis(func(_ int, client *redis.Client) error {
		write := func(ctx context.Context, record []byte, n int) (err error) {
			pipe := client.Pipeline()
			for i := 1; i <= n && err == nil; i++ {
				pipe.XAdd(ctx, redisEntry(record))
				if i%redisPage == 0 || i == n {
					_, err = pipe.Exec(ctx)
				}
			}
			return err
		}
		return use(streamClient{write, redisPages(client)})
	})
}

// redisBareScript shows what a script costs by itself: it adds its arguments, and checks nothing.
func redisBareScript(use func(streamClient) error) error {
	script := redis.NewScript(`for _, record in ipairs(ARGV) do redis.call('XADD', KEYS[1], '0-*', 'data', record) end return 0`)
	return onRedis(func(_ int, client *redis.Client) error {
		write := func(ctx context.Context, record []byte, n int) (err error) {
			args := slices.Repeat([]any{record}, min(redisPage, 4<<20/len(record)))
			for ; n > 0 && err == nil; n -= len(args) {
				err = script.Run(ctx, client, []string{streamName}, args[:min(n, len(args))]...).Err()
			}
			return err
		}
		return use(streamClient{write, redisPages(client)})
	})
}

func redisOneByOne(use func(streamClient) error) error {
	return onRedis(func(_ int, client *redis.Client) error {
		write := func(ctx context.Context, record []byte, n int) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = client.XAdd(ctx, redisEntry(record)).Err()
			}
			return err
		}
		return use(streamClient{write, redisPages(client)})
	})
}

// redisAutoPipelining needs many callers to form pipelines, so it keeps no order.
func redisAutoPipelining(use func(streamClient) error) error {
	return onRedis(func(_ int, reader *redis.Client) error {
		client, err := rueidis.NewClient(rueidis.ClientOption{
			InitAddress: []string{reader.Options().Addr}, ForceSingleClient: true, DisableCache: true,
		})
		if err != nil {
			return err
		}
		defer client.Close()
		write := func(ctx context.Context, record []byte, n int) error {
			_, err := eachInParallel(256, n, func(int) error {
				add := client.B().Xadd().Key(streamName).Id("*").FieldValue().FieldValue("data", rueidis.BinaryString(record))
				return client.Do(ctx, add.Build()).Error()
			})
			return err
		}
		return use(streamClient{write, redisPages(reader)})
	})
}

func redisPages(client *redis.Client) func(context.Context) (int, error) {
	return func(ctx context.Context) (bytes int, _ error) {
		for from := "-"; ; {
			page, err := client.XRangeN(ctx, streamName, from, "+", redisPage).Result()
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
}
