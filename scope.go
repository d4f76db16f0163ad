package sheaf

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sheaf/sheaf/internal/cause"
)

// A Scope closes its members in the reverse order of their adding. Add each
// stage as it is made, and one that feeds another is drained before it.
//
// The zero Scope is empty and ready to use.
type Scope struct {
	mu      sync.Mutex
	members []func(context.Context) error
	done    chan struct{} // made by the first Close
	outcome error
}

var errNilMember = errors.New("sheaf: the member of a Scope is nil")

// Add makes member part of the scope. It may be any of Sheaf's types, another
// Scope included. Once the scope is closing, Add returns ErrClosed and the
// member is the caller's to close.
func (s *Scope) Add(member interface{ Close(context.Context) error }) error {
	if member == nil {
		return errNilMember
	}
	return s.AddFunc(member.Close)
}

// AddFunc is like Add for a function, such as an http.Server's Shutdown method.
func (s *Scope) AddFunc(shutdown func(context.Context) error) error {
	if shutdown == nil {
		return errNilMember
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done != nil {
		return ErrClosed
	}
	s.members = append(s.members, shutdown)
	return nil
}

// closingScope is the key that marks the context of a scope's members.
type closingScope struct{ *Scope }

// Close closes the members one by one, all under ctx, and joins their errors.
// It goes on past an error or a panic, and past the end of ctx, so that every
// buffer hands back what it holds.
//
// A later Close waits for the first and returns its outcome, without the items.
// A member that closes its own scope with the context it was given gets
// ErrReentrant.
func (s *Scope) Close(ctx context.Context) error {
	if ctx.Value(closingScope{s}) != nil {
		return ErrReentrant
	}
	s.mu.Lock()
	members, first := s.members, s.done == nil
	if first {
		s.members, s.done = nil, make(chan struct{})
	}
	s.mu.Unlock()
	if !first {
		if !cause.Await(ctx, s.done) {
			return cause.Ended(ctx)
		}
		return s.outcome
	}

	defer close(s.done)
	ctx = context.WithValue(ctx, closingScope{s}, true)
	var errs []error
	for _, closeMember := range slices.Backward(members) {
		errs = append(errs, cause.Isolate(func() error { return closeMember(ctx) }))
	}
	err := errors.Join(errs...)
	if err != nil {
		s.outcome = &repeatedError{err}
	}
	return err
}

// A repeatedError matches all that its original does, but gives no items.
type repeatedError struct{ original error }

func (e *repeatedError) Error() string        { return e.original.Error() }
func (e *repeatedError) Is(target error) bool { return errors.Is(e.original, target) }

func (e *repeatedError) As(target any) bool {
	var emptied []error
	cause.Walk(e.original, func(err error) bool {
		if holder, ok := err.(itemHolder); ok {
			emptied = append(emptied, holder.withoutItems())
		}
		return true
	})
	return errors.As(errors.Join(append(emptied, e.original)...), target)
}
