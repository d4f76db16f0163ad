package cause

import (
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
			err = &Panic{value, debug.Stack()}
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

// A Panic is the error for user code that panicked.
type Panic struct {
	value any
	stack []byte
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v\n\n%s", p.value, p.stack) }

func (p *Panic) Unwrap() error {
	err, _ := p.value.(error)
	return err
}
