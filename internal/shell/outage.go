package shell

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"syscall"

	"github.com/sheaf/sheaf/internal/cause"
)

var networkErrnos = []syscall.Errno{
	syscall.ECONNABORTED, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EHOSTUNREACH,
	syscall.ENETDOWN, syscall.ENETUNREACH, syscall.EPIPE, syscall.ETIMEDOUT,
}

// isOutage reports whether err is a timeout or a fault of the network.
func isOutage(err error) bool {
	found := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	cause.Walk(err, func(err error) (descend bool) {
		// The first three are net.Errors too, but can well be about the content of an item.
		switch e := err.(type) { //nolint:errorlint // Walk does the unwrapping.
		case *net.ParseError, *net.AddrError, net.InvalidAddrError:
		case *url.Error:
			found = found || e.Op != "parse"
		case syscall.Errno:
			found = found || slices.Contains(networkErrnos, e)
		case net.Error:
			found = true
		case interface{ Timeout() bool }:
			found = found || e.Timeout()
		}
		return !found
	})
	return found
}
