package spool

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/sheaf/sheaf/internal/cause"
)

// survive runs f on the file. Where bbolt meets damage it panics, or faults in its memory map.
func survive(f func() error) error {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	err := cause.Protect(f)
	if panicked := new(cause.PanicError); errors.As(err, &panicked) {
		return fmt.Errorf("%w: %v", ErrDamaged, panicked.Value)
	}
	return err
}
