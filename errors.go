package sheaf

import (
	"errors"

	"github.com/sheaf/sheaf/internal/cause"
)

// Errors to match with errors.Is.
var (
	// ErrClosed refuses an add after Close, and marks what Close left undelivered.
	ErrClosed = cause.ErrClosed

	// ErrFull refuses a TryAdd to a full backlog, and is the reason for shedding.
	ErrFull = cause.ErrFull

	// ErrTooLarge refuses an item over MaxBytes or MaxQueuedBytes.
	ErrTooLarge = cause.ErrTooLarge

	// ErrHalted refuses adds and flushes from a failure under Halt until Resume.
	ErrHalted = cause.ErrHalted

	// ErrReentrant refuses a call by which a handler or callback would wait
	// for itself, directly or through the handlers of other buffers.
	ErrReentrant = cause.ErrReentrant

	// ErrInDoubt marks the failure of an item that may be delivered all the same.
	ErrInDoubt = cause.ErrInDoubt

	// ErrSlow tells OnError of an attempt that has run for long: see
	// Config.Timeout. It is a warning, and the attempt may still succeed.
	ErrSlow = cause.ErrSlow
)

var errNilHandler = errors.New("sheaf: handler is nil")

// A PanicError is the error for a handler, or other code of the user's, that
// panicked. It is used by pointer, and has two fields: Value, which was passed to
// panic, and Stack. Its text is one line, without the stack, which is logged.
type PanicError = cause.PanicError
