// Package testbed starts real servers on loopback, and a proxy that breaks the
// connections to them. The integration tests and the benchmarks share it.
package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

// Missing skips a test for want of a program, and says how to get it. With
// CI=true it fails the test instead.
func Missing(t testing.TB, program, install string) {
	t.Helper()
	message := fmt.Sprintf("%s needs %s: %s", t.Name(), program, install)
	if os.Getenv("CI") == "true" {
		t.Fatal(message)
	}
	t.Skip(message)
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := freePort()
	must(t, err)
	return port
}

// Ports come from below the range that systems give to outgoing connections, one
// of which could take a server's port before it starts, or while it is down.
const lowestPort, portRange = 10_000, 22_000

var (
	firstPort  = rand.Int64N(portRange) // so that processes seldom meet
	portsGiven atomic.Int64
)

func freePort() (port int, err error) {
	for range 100 {
		port = lowestPort + int((firstPort+portsGiven.Add(1))%portRange)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
