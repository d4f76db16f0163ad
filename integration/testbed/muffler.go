package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// NewMuffler starts a relay for a server on loopback, and returns its address. It
// never tells the server that a client has gone, as when a host loses power. Those
// connections stay open until the server closes them or the test ends.
func NewMuffler(t testing.TB, server string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			relays.Go(func() { muffle(ctx, client, server) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		stop()
		relays.Wait()
	})
	return listener.Addr().String()
}

func muffle(ctx context.Context, client net.Conn, addr string) {
	var requests sync.WaitGroup
	defer requests.Wait()
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()

	// Each copy fails only because one side has gone.
	requests.Go(func() { _, _ = io.Copy(server, client) })
	_, _ = io.Copy(client, server)
	_, _ = io.Copy(io.Discard, server)
}
