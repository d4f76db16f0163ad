package cause

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// ErrGoexit stands for user code that ended its goroutine.
var ErrGoexit = errors.New("runtime.Goexit was called")

// Protect calls f and turns its panic into an error with the value and stack.
func Protect(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value, debug.Stack()}
		}
	}()
	return f()
}

// Isolate is like Protect, but also survives runtime.Goexit, at the cost of a
// goroutine.
func Isolate(f func() error) error {
	err, done := ErrGoexit, make(chan struct{})
	go func() {
		defer close(done)
		err = Protect(f)
	}()
	<-done
	return err
}

type panicError struct {
	value any
	stack []byte
}

func (p *panicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", p.value, p.stack) }

func (p *panicError) Unwrap() error {
	err, _ := p.value.(error)
	return err
}

// Ended says why ctx ended. The result matches ctx.Err even if the context was
// given a cause of its own.
func Ended(ctx context.Context) error {
	if custom := context.Cause(ctx); !errors.Is(custom, ctx.Err()) {
		return Chain(ctx.Err(), custom)
	}
	return context.Cause(ctx)
}
