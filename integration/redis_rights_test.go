package integration

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

// limitedTo returns a rig on the same server, for a user with the given ACL rules.
func (r redisRig) limitedTo(rules string, cfg redisstore.Config) redisRig {
	r.Helper()
	command := []any{"ACL", "SETUSER", "limited", "on", ">secret"}
	for rule := range strings.FieldsSeq(rules) {
		command = append(command, rule)
	}
	r.do(command...)
	client := redis.NewClient(&redis.Options{Addr: r.client.(*redis.Client).Options().Addr, Username: "limited", Password: "secret"})
	r.Cleanup(func() { client.Close() })
	return newRedisRig(r.T, client, cfg)
}

func TestRedisUserWhoMayOnlyRead(t *testing.T) {
	for name, rights := range map[string]string{"polls": "+@read", "listens": "+@read +subscribe +unsubscribe &sheaf:*"} {
		t.Run(name, func(t *testing.T) {
			writer := startRedisRig(t, redisstore.Config{})
			reader := writer.limitedTo("%R~sheaf:* "+rights, redisstore.Config{})

			writer.accepts(redisAppend(1, "a"), 1)
			reader.holds("a")
			var got []string
			for record, err := range stream.Follow(t.Context(), reader.store, "s", stream.Oldest()) {
				if got = append(got, string(record.Data)); err != nil {
					t.Fatal(err)
				} else if record.Offset == 1 {
					writer.accepts(redisAppend(2, "b"), 2)
					writer.accepts(redisAppend(3), 2)
				}
			}
			if !slices.Equal(got, []string{"a", "b"}) {
				t.Errorf("the follower got %q", got)
			}
			writer.do("DEL", redisLog)
			if _, err := reader.read(); !errors.Is(err, stream.ErrLost) {
				t.Errorf("without its log the stream gave %v", err)
			}
		})
	}
}

func TestRedisWriterWithTheLeastRights(t *testing.T) {
	admin := startRedisRig(t, redisstore.Config{})
	r := admin.limitedTo("~sheaf:* +eval +evalsha +type +time +pexpireat +persist +@stream +@hash +@sortedset", redisstore.Config{
		Retention: stream.Retention{MaxRecords: 2, MaxAge: time.Hour, IdleExpiry: time.Hour}, Logger: new(logLines).logger(),
	})
	admin.load(admin.readFile("testdata/redis-v1-plain.txt"))
	for range 2 { // the second time, as a repeat
		r.accepts(redisAppend(2, "a", "b"), 7)
	}
	r.holds("a", "b")

	admin.do("FLUSHALL")
	r.accepts(redisAppend(1), 0)
	r.holds()
}
