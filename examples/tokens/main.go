// Tokens serves a page that follows a reply, token by token, over server-sent
// events. Each event's ID is its cursor, so a browser that reconnects goes on
// exactly where it stopped, or is told that the stream has lost what it saw.
//
//	go run -C examples/tokens . [-addr 127.0.0.1:8080] [-redis ADDR]
//
// Streams are kept in memory, or in Redis given its address. On SIGTERM or
// Ctrl-C the replies under way are finished and sealed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

const (
	tokenPause = 60 * time.Millisecond
	idleExpiry = 5 * time.Minute
	grace      = 10 * time.Second
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "`address` to serve on")
	redisAddr := flag.String("redis", "", "`address` of a Redis server to keep the streams in")
	flag.Parse()
	if err := run(*addr, *redisAddr); err != nil {
		log.Fatal(err)
	}
}

func run(addr, redisAddr string) (err error) {
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	var scope sheaf.Scope
	defer func() {
		stop() // a second signal ends the process at once
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		err = errors.Join(err, scope.Close(ctx))
	}()

	store, err := openStore(signalled, &scope, redisAddr)
	if err != nil {
		return err
	}
	server, err := assemble(&scope, store, tokenPause)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-signalled.Done():
		return nil
	}
}

func openStore(ctx context.Context, scope *sheaf.Scope, redisAddr string) (stream.Store, error) {
	retention := stream.Retention{IdleExpiry: idleExpiry}
	if redisAddr == "" {
		return stream.NewMemoryWithRetention(retention)
	}
	client := redis.NewClient(&redis.Options{Addr: redisAddr, ContextTimeoutEnabled: true})
	if err := scope.AddFunc(func(context.Context) error { return client.Close() }); err != nil {
		return nil, err
	}
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, fmt.Errorf("reaching Redis at %s: %w", redisAddr, err)
	}
	return redisstore.New(client, redisstore.Config{Retention: retention})
}

// assemble has the scope close the replies first: their followers then see the
// seal and leave, which is what the server's Shutdown waits for.
func assemble(scope *sheaf.Scope, store stream.Store, pause time.Duration) (*http.Server, error) {
	replies := newReplier(store, pause)
	followers := newFollowers(store)
	server := &http.Server{Handler: routes(replies, followers), ReadHeaderTimeout: 2 * time.Second}

	// A stream that another process writes may not be sealed in time.
	server.RegisterOnShutdown(func() { time.AfterFunc(time.Second, followers.cutAll) })
	return server, errors.Join(scope.AddFunc(server.Shutdown), scope.Add(replies))
}
