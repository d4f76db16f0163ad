package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

const (
	redisName = "bench"
	redisKey  = "sheaf:{" + redisName + "}"
	redisPage = 1000 // commands in a pipeline, and entries in a page
)

func init() {
	rivalModules = append(rivalModules, "github.com/redis/go-redis/v9", "github.com/redis/rueidis")
	s := suite{
		name: "redis",
		about: "Records pushed one at a time to a new redis-server on loopback, and read back. " +
			"Times are ns a record, except that the follow row has the p99 from Push to a follower, in ms.",
		columns: goalColumns,
	}
	var reads []row
	for _, work := range []struct{ size, records int }{{100, 100_000}, {10, 100_000}, {10 << 10, 5000}} {
		record := letters(work.size)
		s.rows = append(s.rows, row{
			name: fmt.Sprintf("write size=%d", work.size), items: work.records,
			contenders: []contender{
				{"sheaf", ours, redisWrites(record, false, redisPublisher)},
				{"sheaf-packed", ours, redisWrites(record, true, redisPublisher)},
				{"pipelines", baseline, redisWrites(record, false, redisPipelines)},
				{"rueidis", library, redisWrites(record, false, redisAutoPipelining)},
				{"XADD", library, fewer(redisWrites(record, false, redisOneByOne))},
			},
			report: goalReport(
				goal{"sheaf", "pipelines", 1.2}, goal{"sheaf", "rueidis", 3},
				goal{"sheaf", "XADD", 30}, goal{"sheaf-packed", "pipelines", 4},
			),
		})
		reads = append(reads, row{
			name: fmt.Sprintf("read size=%d", work.size), items: work.records,
			contenders: []contender{
				{"sheaf", ours, redisReads(record, false, redisReader)},
				{"sheaf-packed", ours, redisReads(record, true, redisReader)},
				{"XRANGE", baseline, redisReads(record, false, redisPages)},
			},
			report: goalReport(goal{"sheaf", "XRANGE", 0.9}, goal{"sheaf-packed", "XRANGE", 0.9}),
		})
	}
	s.rows = append(append(s.rows, reads...), redisFollowRow(stream.NoWait), redisFollowRow(10*time.Millisecond))
	register(s)
}

// A redisSite is a server for one run, so that none inherits another's memory.
type redisSite struct {
	client *redis.Client
	store  *redisstore.Store
}

func onRedis(packed bool, run func(ctx context.Context, site redisSite, n int) (figures, error)) runner {
	return func(n int) (figures, error) {
		server, err := testbed.StartRedis()
		if err != nil {
			return nil, err
		}
		defer server.Close()
		client := redis.NewClient(&redis.Options{Addr: server.Addr()})
		defer client.Close()
		store, err := redisstore.New(client, redisstore.Config{Packed: packed})
		if err != nil {
			return nil, err
		}
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		if err := client.Ping(ctx).Err(); err != nil {
			return nil, err
		}
		return run(ctx, redisSite{client, store}, n)
	}
}
