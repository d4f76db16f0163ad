package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
	"github.com/sheaf/sheaf/stream/streamtest"
)

func init() { logging.Disable() } // go-redis would log every injected fault

func TestRedisConformance(t *testing.T) {
	for name, start := range map[string]func(*testing.T) []string{
		"single":  func(t *testing.T) []string { return []string{testbed.NewRedis(t).Addr()} },
		"cluster": func(t *testing.T) []string { return testbed.NewRedisCluster(t, 0).Addrs() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: start(t)})
			t.Cleanup(func() { client.Close() })
			inRedisLayouts(t, func(t *testing.T, cfg redisstore.Config) {
				streamtest.Run(t, func(t *testing.T, r stream.Retention) stream.Store {
					return newRedisRig(t, client, redisstore.Config{Packed: cfg.Packed, Retention: r}).store
				})
			})
		})
	}
}

func inRedisLayouts(t *testing.T, test func(*testing.T, redisstore.Config)) {
	t.Run("plain", func(t *testing.T) { test(t, redisstore.Config{}) })
	t.Run("packed", func(t *testing.T) { test(t, redisstore.Config{Packed: true}) })
}

// redisClient returns a client with the default settings.
func redisClient(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client
}

// A redisRig is a store, with shorthand for its stream "s".
type redisRig struct {
	*testing.T
	client redis.UniversalClient
	store  *redisstore.Store
}

const (
	redisLog   = "sheaf:{s}"
	redisMeta  = redisLog + ":meta"
	redisIndex = redisLog + ":index"
)

func newRedisRig(t *testing.T, client redis.UniversalClient, cfg redisstore.Config) redisRig {
	t.Helper()
	store, err := redisstore.New(client, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return redisRig{t, client, store}
}

func startRedisRig(t *testing.T, cfg redisstore.Config) redisRig {
	t.Helper()
	return newRedisRig(t, redisClient(t, testbed.NewRedis(t).Addr()), cfg)
}

// redisAppend is an append by the producer "p", and a seal if it has no records.
func redisAppend(sequence int64, records ...string) stream.Append {
	a := stream.Append{Producer: "p", Epoch: 1, Sequence: sequence, Seal: len(records) == 0}
	for _, record := range records {
		a.Records = append(a.Records, []byte(record))
	}
	return a
}

func (r redisRig) do(args ...any) *redis.Cmd {
	r.Helper()
	cmd := r.client.Do(context.Background(), args...)
	if cmd.Err() != nil {
		r.Fatal(cmd)
	}
	return cmd
}

func (r redisRig) accepts(a stream.Append, want int64) {
	r.Helper()
	if last, err := r.store.Append(r.Context(), "s", a); err != nil || last != want {
		r.Fatalf("Append = %d, %v; want %d", last, err, want)
	}
}

func (r redisRig) refuses(a stream.Append, want error) error {
	r.Helper()
	_, err := r.store.Append(r.Context(), "s", a)
	if !errors.Is(err, want) {
		r.Fatalf("Append: %v; want %v", err, want)
	}
	return err
}

func (r redisRig) read() ([]string, error) {
	return texts(stream.Read(r.Context(), r.store, "s", stream.Oldest()))
}

func (r redisRig) holds(want ...string) {
	r.Helper()
	if got, err := r.read(); err != nil || !slices.Equal(got, want) {
		r.Fatalf("the stream holds %.20q, %v; want %.20q", got, err, want)
	}
}

func (r redisRig) keys() []string {
	r.Helper()
	keys, err := r.do("KEYS", "*").StringSlice()
	if err != nil {
		r.Fatal(err)
	}
	slices.Sort(keys)
	return keys
}

// dump lists the commands that would make the server's data again.
func (r redisRig) dump() string {
	r.Helper()
	var lines []string
	ctx := r.Context()
	add := func(words ...string) { lines = append(lines, strings.Trim(fmt.Sprintf("%q", words), "[]")) }
	for _, key := range r.keys() {
		switch kind := r.client.Type(ctx, key).Val(); kind {
		case "stream":
			for _, entry := range r.client.XRange(ctx, key, "-", "+").Val() {
				for field, value := range entry.Values {
					add("XADD", key, entry.ID, field, fmt.Sprint(value))
				}
			}
		case "hash":
			start := len(lines)
			for field, value := range r.client.HGetAll(ctx, key).Val() {
				add("HSET", key, field, value)
			}
			slices.Sort(lines[start:])
		case "zset":
			for _, z := range r.client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				add("ZADD", key, strconv.FormatFloat(z.Score, 'f', -1, 64), fmt.Sprint(z.Member))
			}
		default:
			add("RESTORE", key, "0", r.client.Dump(ctx, key).Val())
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func (r redisRig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}
