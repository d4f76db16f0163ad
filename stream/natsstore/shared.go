package natsstore

import (
	"context"
	"time"

	"github.com/sheaf/sheaf/stream/internal/gate"
)

// A sharedCall lets one request to the server answer all who were waiting when it began.
type sharedCall struct {
	busy  gate.Gate // of one, which guards the rest
	began time.Time
	err   error
}

func newSharedCall() *sharedCall { return &sharedCall{busy: make(gate.Gate, 1)} }

// do never takes the outcome of a call that began before it, which may be out of date.
func (c *sharedCall) do(ctx context.Context, call func(context.Context) error) error {
	arrived := time.Now()
	if err := c.busy.Enter(ctx); err != nil {
		return err
	}
	defer c.busy.Release()
	if c.began.After(arrived) {
		return c.err
	}
	began := time.Now()
	err := call(ctx)
	if ctx.Err() == nil { // or the error may be this caller's alone
		c.began, c.err = began, err
	}
	return err
}
