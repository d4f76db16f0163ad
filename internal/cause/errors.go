package cause

import "errors"

// The errors that users match. Package sheaf documents them.
var (
	ErrClosed    = errors.New("sheaf: closed")
	ErrFull      = errors.New("sheaf: backlog is full")
	ErrTooLarge  = errors.New("sheaf: item too large")
	ErrHalted    = errors.New("sheaf: halted")
	ErrReentrant = errors.New("sheaf: a handler or callback would wait for itself")
	ErrInDoubt   = errors.New("sheaf: outcome unknown")
	ErrSlow      = errors.New("sheaf: slow attempt")
)
