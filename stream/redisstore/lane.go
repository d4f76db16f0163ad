package redisstore

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream/internal/hint"
)

// A lane joins the requests of many callers into pipelines. A request waits for
// others only while all of the lane's connections are busy, or if it is unhurried.
type lane struct {
	batcher *sheaf.Batcher[request, error]
}

// A request is commands that go in one pipeline, in order.
type request struct {
	cmds  []redis.Cmder
	bytes int // of records, in it or in its replies; at most laneBytes
}

const (
	laneRequests = 2000
	laneWait     = 4 * time.Millisecond
	laneBytes    = 5 << 20

	// laneTimeout frees the lane from a connection that hangs, whatever the
	// client's own timeouts are.
	laneTimeout = replicaWait + 5*time.Second
)

// newLane returns a lane that runs up to so many pipelines at once. An error from
// run means that no reply of that pipeline can be trusted.
func newLane(connections int, run func(context.Context, []redis.Cmder) error) lane {
	handle := func(ctx context.Context, requests []request) ([]error, error) {
		var cmds []redis.Cmder
		for _, r := range requests {
			cmds = append(cmds, r.cmds...)
		}
		err := await(ctx, func() error { return run(ctx, cmds) })
		return slices.Repeat([]error{err}, len(requests)), nil
	}
	batcher, err := sheaf.NewBatcher(handle, sheaf.Config[request]{
		MaxSize: laneRequests, MaxWait: laneWait, MaxBytes: laneBytes, SizeOf: func(r request) int { return r.bytes },
		MaxInFlight: connections, Timeout: laneTimeout, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err) // The settings are fixed.
	}
	return lane{batcher}
}

// do returns nil once each command has its reply, which may be an error. If
// the error matches sheaf.ErrInDoubt, they are still in use and may yet be sent.
func (l lane) do(ctx context.Context, r request) error {
	do := l.batcher.DoNow
	if hint.Unhurried.Given(ctx) {
		do = l.batcher.Do
	}
	outcome, err := do(ctx, r)
	if err != nil {
		return err
	}
	return outcome
}

// exec runs a pipeline, and returns nil if each command has its reply.
func exec(ctx context.Context, pipe redis.Pipeliner, cmds []redis.Cmder) error {
	_ = pipe.BatchProcess(ctx, cmds...) // only queues them
	_, err := pipe.Exec(ctx)

	// The server's refusal of a new connection is set on no command.
	if isReply(err) && slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return errors.Is(cmd.Err(), err) }) {
		return nil
	}
	return err
}

// isReply reports whether err is an answer from Redis.
func isReply(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// await returns call's result, or leaves it running when ctx ends. By default
// go-redis heeds no context while it waits for a reply.
func await(ctx context.Context, call func() error) error {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = call()
	}()
	if !cause.Await(ctx, done) {
		return cause.Chain(cause.Ended(ctx), sheaf.ErrInDoubt)
	}
	return err
}
