package spool

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// protect turns a panic of f, or a fault in the file's memory map, into an error.
func protect(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			err = &panicError{value}
		}
	}()
	return f()
}

type panicError struct{ value any }

func (e *panicError) Error() string { return fmt.Sprint("panic: ", e.value) }

// survive runs f on the file. bbolt panics where it meets damage.
func survive(f func() error) error {
	err := protect(f)
	if panicked := new(panicError); errors.As(err, &panicked) {
		return fmt.Errorf("%w: %v", ErrDamaged, panicked.value)
	}
	return err
}
