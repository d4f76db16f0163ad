// Package testbed starts real servers on loopback, and a proxy that breaks the
// connections to them. The integration tests and the benchmarks share it.
package testbed

import (
	"fmt"
	"net"
	"os"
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
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}
