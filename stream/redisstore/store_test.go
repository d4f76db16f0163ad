package redisstore_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

// The tests that need a server are in the integration module.

func TestNewRefuses(t *testing.T) {
	for says, c := range map[string]struct {
		client redis.UniversalClient
		cfg    redisstore.Config
	}{
		"nil":    {},
		"Ring":   {client: &redis.Ring{}},
		"Prefix": {idleClient(t), redisstore.Config{Prefix: "{app}:"}},
		"MaxAge": {idleClient(t), redisstore.Config{Retention: stream.Retention{MaxAge: -1}}},
	} {
		if _, err := redisstore.New(c.client, c.cfg); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error about %s", err, says)
		}
	}
}

func TestKey(t *testing.T) {
	store, err := redisstore.New(idleClient(t), redisstore.Config{Prefix: "app:"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"chat:42.a*": "app:{chat:42.a*}",
		"日本語":        "app:{日本語}",
		"}{ %7D":     "app:{%7D%7B%20%257D}",
		"\x00\n\xff": "app:{%00%0A%FF}",
		"\u00a0":     "app:{\u00a0}",
	} {
		if got := store.Key(name); got != want {
			t.Errorf("Key(%q) = %q, want %q", name, got, want)
		}
	}
}

// idleClient never connects, as it is given no command.
func idleClient(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{})
	t.Cleanup(func() { client.Close() })
	return client
}
