package integration_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/natsstore"
	"github.com/sheaf/sheaf/stream/redisstore"
)

const streamName = "bench"

func inEachStore(b *testing.B, name string, run func(*testing.B, stream.Store)) {
	b.Run(name+"/store=redis", func(b *testing.B) { run(b, newRedisStore(b, redisstore.Config{})) })
	b.Run(name+"/store=redis-packed", func(b *testing.B) { run(b, newRedisStore(b, redisstore.Config{Packed: true})) })
	b.Run(name+"/store=nats", func(b *testing.B) { run(b, newNATSStore(b)) })
}

func newRedisStore(b *testing.B, cfg redisstore.Config) stream.Store {
	client := redis.NewClient(&redis.Options{Addr: testbed.NewRedis(b).Addr()})
	b.Cleanup(func() { client.Close() })
	store, err := redisstore.New(client, cfg)
	check(b, err)
	return warmedUp(b, store)
}

func newNATSStore(b *testing.B) stream.Store {
	conn, err := nats.Connect(testbed.NewNATS(b).Addr())
	check(b, err)
	b.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(b, err)
	store, err := natsstore.New(js, natsstore.Config{})
	check(b, err)
	return warmedUp(b, store)
}

// warmedUp makes the first append, which loads a script or makes a JetStream stream.
func warmedUp(b *testing.B, store stream.Store) stream.Store {
	_, err := store.Append(b.Context(), "other", stream.Append{Producer: "setup", Epoch: 1, Sequence: 1, Seal: true})
	check(b, err)
	return store
}

// push times b.N records of so many bytes, until the stream is sealed.
func push(b *testing.B, store stream.Store, bytes, size, producers int) {
	p, err := stream.NewPublisher(store, streamName, stream.Bytes, stream.Config{MaxSize: size, Retry: promptly})
	check(b, err)
	ctx, record := b.Context(), make([]byte, bytes)
	produce(b, producers, func(int) error { return p.Push(ctx, record) })
	check(b, p.Seal(ctx))
	b.StopTimer()

	page, err := store.Read(ctx, streamName, 1, 0)
	check(b, err)
	checkArrived(b, int(page.Last))
}

func BenchmarkPush(b *testing.B) {
	for _, c := range []struct{ bytes, size, producers int }{{24, 7, 3}, {100, 1000, 1}, {1024, 333, 200}} {
		name := fmt.Sprintf("bytes=%d/size=%d/producers=%d", c.bytes, c.size, c.producers)
		inEachStore(b, name, func(b *testing.B, store stream.Store) { push(b, store, c.bytes, c.size, c.producers) })
	}
}

// A flakyStore loses the reply to every other append, so each is sent twice.
type flakyStore struct {
	stream.Store
	flake
}

func (s *flakyStore) Append(ctx context.Context, name string, a stream.Append) (int64, error) {
	last, err := s.Store.Append(ctx, name, a)
	return last, errors.Join(err, s.next())
}

func BenchmarkPushWithLostReplies(b *testing.B) {
	inEachStore(b, "bytes=1024", func(b *testing.B, store stream.Store) { push(b, &flakyStore{Store: store}, 1024, 333, 200) })
}

func BenchmarkRead(b *testing.B) {
	for _, bytes := range []int{100, 1024} {
		inEachStore(b, fmt.Sprint("bytes=", bytes), func(b *testing.B, store stream.Store) {
			push(b, store, bytes, 1000, 1)
			b.ResetTimer()
			b.StartTimer()
			records := 0
			for _, err := range stream.Read(b.Context(), store, streamName, stream.Oldest()) {
				if err != nil {
					b.Fatal(err)
				}
				records++
			}
			checkArrived(b, records)
		})
	}
}

// BenchmarkFollowDelay pushes a record each millisecond, stamped with the time,
// and reports how long they take to reach a follower.
func BenchmarkFollowDelay(b *testing.B) {
	for _, wait := range []time.Duration{stream.NoWait, 10 * time.Millisecond} {
		inEachStore(b, fmt.Sprint("wait=", max(wait, 0)), func(b *testing.B, store stream.Store) {
			p, err := stream.NewPublisher(store, streamName, stream.Bytes, stream.Config{MaxWait: wait})
			check(b, err)
			ctx, origin := b.Context(), time.Now()
			var delays []time.Duration
			followed := make(chan error, 1)
			go func() {
				defer close(followed)
				for record, err := range stream.Follow(ctx, store, streamName, stream.Oldest()) {
					if err != nil {
						followed <- err
						return
					}
					delays = append(delays, time.Since(origin)-time.Duration(binary.BigEndian.Uint64(record.Data)))
				}
			}()

			produce(b, 1, func(int) error {
				time.Sleep(time.Millisecond)
				record := make([]byte, 100)
				binary.BigEndian.PutUint64(record, uint64(time.Since(origin)))
				return p.Push(ctx, record)
			})
			check(b, p.Seal(ctx))
			check(b, <-followed)
			checkArrived(b, len(delays))

			slices.Sort(delays)
			b.ReportMetric(0, "ns/op") // left out, since it is the sleep
			b.ReportMetric(float64(delays[b.N*99/100]), "p99-ns")
		})
	}
}
