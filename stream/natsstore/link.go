package natsstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream/internal/gate"
)

// A link checks the connection once for all the calls that depend on it. If each
// checked for itself, thousands that were kept waiting would slow each other more.
type link struct {
	conn    *nats.Conn
	waiting gate.Gate // of one, who polls a connection that is down

	mu       sync.Mutex
	calls    map[*linkedCall]bool
	checking bool // a check is due

	// Only check touches these.
	received uint64 // messages, at the last check
	silent   int    // checks since that rose
}

type linkedCall struct {
	reconnects uint64 // when it began
	cancel     context.CancelCauseFunc
}

const (
	linkCheck = 50 * time.Millisecond

	// A server that has hung closes no socket. By default the client takes four
	// minutes to notice, and publishers and followers give up after two.
	silentChecks = int(5 * time.Second / linkCheck)
	pongWait     = 15 * time.Second
)

var errLinkLost = errors.New("natsstore: the connection to the server was lost")

func newLink(conn *nats.Conn) *link {
	return &link{conn: conn, waiting: make(gate.Gate, 1), calls: map[*linkedCall]bool{}}
}

// use runs call once the client is connected, and cancels it if the connection
// breaks: the client itself would go on waiting for a lost reply.
func (l *link) use(ctx context.Context, call func(context.Context) error) error {
	if !l.conn.IsConnected() {
		if err := l.await(ctx); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	linked := &linkedCall{l.conn.Stats().Reconnects, cancel}
	l.add(linked)
	defer l.remove(linked)

	err := call(ctx)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), errLinkLost) {
		return errLinkLost
	}
	return err
}

func (l *link) await(ctx context.Context) error {
	if err := l.waiting.Enter(ctx); err != nil {
		return fmt.Errorf("%w: %w", errLinkLost, err)
	}
	defer l.waiting.Release()
	for !l.conn.IsConnected() {
		if l.conn.IsClosed() {
			return backoff.Permanent(nats.ErrConnectionClosed)
		}
		if err := cause.Sleep(ctx, linkCheck); err != nil {
			return fmt.Errorf("%w: %w", errLinkLost, err)
		}
	}
	return nil
}

func (l *link) add(c *linkedCall) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[c] = true
	if !l.checking {
		l.checking = true
		time.AfterFunc(linkCheck, l.check)
	}
}

func (l *link) remove(c *linkedCall) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.calls, c)
}

func (l *link) check() {
	// A call that begins after this copy may be on a newer connection than the one checked.
	l.mu.Lock()
	calls := slices.Collect(maps.Keys(l.calls))
	l.mu.Unlock()

	connected, stats := l.conn.IsConnected(), l.conn.Stats()
	for _, c := range calls {
		if !connected || c.reconnects != stats.Reconnects {
			c.cancel(errLinkLost)
		}
	}
	l.silent++
	if !connected || stats.InMsgs != l.received {
		l.received, l.silent = stats.InMsgs, 0
	}
	if l.silent > 0 && l.silent%silentChecks == 0 {
		go l.leaveIfHung(stats)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.checking = len(l.calls) > 0; l.checking {
		time.AfterFunc(linkCheck, l.check)
	}
}

// leaveIfHung has the client reconnect if its server answers not even a ping.
func (l *link) leaveIfHung(before nats.Statistics) {
	if !errors.Is(l.conn.FlushTimeout(pongWait), nats.ErrTimeout) {
		return
	}
	now := l.conn.Stats()
	if l.conn.Opts.AllowReconnect && l.conn.IsConnected() && now.Reconnects == before.Reconnects && now.InMsgs == before.InMsgs {
		_ = l.conn.ForceReconnect() // fails only on a closed connection
	}
}
