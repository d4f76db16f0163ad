package cause

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
)

// ErrGoexit stands for user code that ended its goroutine.
var ErrGoexit = errors.New("runtime.Goexit was called")

// Protect calls f and turns its panic into an error with the value and stack.
func Protect(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{value, debug.Stack()}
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

// A PanicError is the error for user code that panicked.
type PanicError struct {
	// Value is what was passed to panic.
	Value any

	// Stack is the panicking goroutine's stack, as debug.Stack formats it.
	Stack []byte
}

// Error returns one line without the stack, since the text may reach a client.
func (p *PanicError) Error() string {
	return "panic: " + strings.Join(strings.Fields(fmt.Sprint(p.Value)), " ")
}

// Unwrap returns Value if that is an error.
func (p *PanicError) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}
