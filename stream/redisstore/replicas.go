package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/journal"
)

const (
	// replicaWait ends within a publisher's default Timeout, so that a replica's
	// death costs it no attempt.
	replicaWait = 4500 * time.Millisecond

	// countLife is how long a new replica can go unnoticed by a busy store.
	countLife = 100 * time.Millisecond
)

// replicas holds appends back until a primary's replicas have them.
//
// A primary that is being replaced still takes writes for some seconds, and only
// its missing replicas show that they are doomed. So the number that is expected
// rises with what the primary reports, but falls only when a wait has run out.
type replicas struct {
	client  redis.UniversalClient
	journal *journal.Journal

	mu       sync.Mutex
	expected int
	counted  time.Time
	disabled bool
}

// errUnawaited means that the commands have their replies, but that what they
// wrote was not waited for on every replica.
var errUnawaited = errors.New("redisstore: the primary has gained a replica")

// write runs a pipeline, and returns nil once its writes may be confirmed.
func (r *replicas) write(ctx context.Context, cmds []redis.Cmder) error {
	began := time.Now()
	r.mu.Lock()
	expected, due := r.expected, !r.disabled && began.Sub(r.counted) > countLife
	r.mu.Unlock()

	var info *redis.StringCmd
	if due {
		info = redis.NewStringCmd(ctx, "info", "replication")
		cmds = append(cmds, info)
	}
	var err error
	if expected == 0 {
		err = exec(ctx, r.client.Pipeline(), cmds)
	} else {
		expected, err = r.writeAndWait(ctx, cmds, expected)
	}
	if err != nil || info == nil {
		return err
	}
	return r.count(info, began, expected)
}

// writeAndWait returns how many replicas it has waited for, in vain or not.
func (r *replicas) writeAndWait(ctx context.Context, cmds []redis.Cmder, expected int) (int, error) {
	s := r.client.(server) // or count would have expected none
	conn := s.Conn()       // WAIT speaks only for its own connection
	defer conn.Close()
	deadline := time.Now().Add(replicaWait)

	// A wait in the pipeline saves a round trip, but must end before the client's timeout.
	brief := replicaWait / 10
	if limit := s.Options().ReadTimeout; limit > 0 {
		brief = max(min(brief, limit/4), time.Millisecond)
	}
	wait := redis.NewIntCmd(ctx, "wait", expected, brief.Milliseconds())
	if err := exec(ctx, conn.Pipeline(), append(cmds, wait)); err != nil {
		return 0, err
	}
	for more := true; more && wait.Err() == nil && wait.Val() < int64(expected); {
		findPrimary(ctx, s.Options())
		// The last wait is only to see that this connection has survived.
		left := time.Until(deadline)
		more = left > 0
		wait = conn.Wait(ctx, expected, max(min(left, time.Second), time.Millisecond))
	}
	switch acknowledged, err := wait.Result(); {
	case isForbidden(err):
		r.disable(err)
	case err != nil:
		return 0, fmt.Errorf("waiting for replicas: %w", err)
	case acknowledged < int64(expected):
		r.lower(int(acknowledged), expected)
	}
	return expected, nil
}

// findPrimary opens a connection, for which a Sentinel client asks who the primary
// is, and then closes those to any other. Left alone it hears of a failover only
// when all replicas have followed, which can take longer than replicaWait.
func findPrimary(ctx context.Context, opt *redis.Options) {
	ctx, stop := context.WithTimeout(ctx, time.Second)
	defer stop()
	if conn, err := opt.Dialer(ctx, opt.Network, opt.Addr); err == nil { // Without Sentinel, nobody fails over.
		conn.Close()
	}
}

// liveReplica matches a line of INFO. A replica speaks every second, so one with
// more lag has stopped, and would only make each append wait in vain.
var liveReplica = regexp.MustCompile(`(?m)^slave\d+:.*\bstate=online\b.*\blag=[012]\b`)

// count takes in the primary's report, which came after writes that were awaited
// on so many replicas.
func (r *replicas) count(info *redis.StringCmd, asked time.Time, awaited int) error {
	if err := info.Err(); err != nil {
		if isForbidden(err) {
			r.disable(err)
		}
		return nil // The last count stands.
	}
	live := len(liveReplica.FindAllStringIndex(info.Val(), -1))
	if _, ok := r.client.(server); !ok && live > 0 {
		r.disable(fmt.Errorf("a %T gives no connection to the primary", r.client))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.disabled {
		return nil
	}
	r.counted = asked
	if time.Since(asked) < replicaWait { // An older report may count a replica that has since been given up.
		r.expected = max(r.expected, live)
	}
	if live > awaited {
		return errUnawaited
	}
	return nil
}

func (r *replicas) lower(acknowledged, expected int) {
	r.mu.Lock()
	r.expected = min(r.expected, acknowledged)
	r.mu.Unlock()
	r.journal.Log(journal.Entry{
		Level: slog.LevelWarn, Message: "appends were confirmed without all replicas, so a failover can lose them",
		Err: fmt.Errorf("%d of %d answered within %v", acknowledged, expected, replicaWait),
	})
}

func (r *replicas) disable(why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.disabled {
		r.journal.Log(journal.Entry{Level: slog.LevelWarn, Message: "cannot wait for replicas, so a failover can lose confirmed appends", Err: why})
	}
	r.expected, r.disabled = 0, true
}

// forbidden matches how an ACL, a renamed command or a proxy refuses a command for good.
var forbidden = regexp.MustCompile(`(?i)NOPERM|unknown command|unsupported|not supported|not allowed|disabled`)

func isForbidden(err error) bool {
	return err != nil && forbidden.MatchString(err.Error()) && isReply(err)
}
