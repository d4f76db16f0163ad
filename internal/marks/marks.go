// Package marks puts marks on errors and reads them back. With a mark, a handler
// says what its error means for its batch.
package marks

import (
	"time"

	"github.com/sheaf/sheaf/internal/cause"
)

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// Permanent marks a non-nil err as not worth retrying.
func Permanent(err error) error { return &permanentError{err} }

type afterError struct {
	error
	pause time.Duration
}

func (e *afterError) Unwrap() error { return e.error }

// After marks a non-nil err with the least pause before the next attempt.
func After(pause time.Duration, err error) error { return &afterError{err, pause} }

type splitError struct{ error }

func (e *splitError) Unwrap() error { return e.error }

// Split marks a non-nil err as perhaps the fault of one item.
func Split(err error) error { return &splitError{err} }

type undoneError struct{ error }

func (e *undoneError) Unwrap() error { return e.error }

// Undone marks a non-nil err as that of an attempt which is known to have left
// nothing behind. Its items are not in doubt, though they may be tried again.
func Undone(err error) error { return &undoneError{err} }

type itemError struct {
	error
	inDoubt bool
}

func (e *itemError) Unwrap() error { return e.error }

func (e *itemError) Is(target error) bool { return e.inDoubt && target == cause.ErrInDoubt }

// OfItem marks a non-nil err as the way one item ended. What it says of that
// item's batch has been acted on, so a handler that returns it is not taken to
// speak of its own. With inDoubt it matches cause.ErrInDoubt.
func OfItem(err error, inDoubt bool) error { return &itemError{err, inDoubt} }

// Account is embedded in an error that accounts for the items of some buffer,
// as the error of a Flush does.
type Account struct{}

func (Account) isAccount() {}

type account interface{ isAccount() }
