package marks

import (
	"time"

	"github.com/sheaf/sheaf/internal/cause"
)

// A Reading is all that the marks in one error say.
type Reading struct {
	Permanent bool
	Throttled bool          // a pause was asked for, if only one of zero
	Pause     time.Duration // the longest that any mark asks for
	Split     bool
	Undone    bool

	// Partials list failed items by index. Beside has the errors that were
	// joined to them, and so concern the items that they do not list.
	Partials []Partial
	Beside   []error

	// Relayed means that a buffer's account or a panic is among the causes.
	// The handler was partway through its work, so any item may have landed.
	Relayed bool

	// OfItem means that the result of one item of some batcher is among the causes.
	OfItem bool
}

// A Partial is the content of a sheaf.PartialError.
type Partial struct {
	Errs      map[int]error
	Permanent bool // the mark was put around the whole of it
}

// A PartialFinder returns the errors by index if err itself lists any. The type
// that does so belongs to package sheaf, which this one cannot import.
type PartialFinder func(err error) (errs map[int]error, ok bool)

// FindPartial is the PartialFinder for that type.
func FindPartial[E ~struct{ Errs map[int]error }, P interface {
	*E
	error
}](err error) (errs map[int]error, ok bool) {
	partial, ok := err.(P) //nolint:errorlint // The caller does the unwrapping.
	if partial == nil {
		return nil, ok
	}
	return struct{ Errs map[int]error }(*partial).Errs, true
}

// Read returns the marks in err, apart from partial failures. It runs user code.
func Read(err error) Reading { return ReadWith(nil, err) }

// ReadWith is like Read, and also finds partial failures.
func ReadWith(find PartialFinder, err error) Reading {
	r := reader{find: find}
	r.visit(err, place{})
	return r.Reading
}

type reader struct {
	Reading
	find PartialFinder
}

// A place is what the errors around a node say about it.
type place struct {
	permanent bool
	quoted    bool // it was said of another batch, so it cannot split this one or index its items
}

//nolint:errorlint // This is the unwrapping.
func (r *reader) visit(err error, at place) {
	if r.find != nil && !at.quoted {
		if errs, ok := r.find(err); ok {
			r.Partials = append(r.Partials, Partial{errs, at.permanent})
			return
		}
	}
	switch mark := err.(type) {
	case *permanentError:
		r.Permanent, at.permanent = true, true
	case *afterError:
		r.Throttled, r.Pause = true, max(r.Pause, mark.pause)
	case *splitError:
		r.Split = r.Split || !at.quoted
	case *undoneError:
		r.Undone = r.Undone || !at.quoted
	case *itemError:
		r.OfItem, at.quoted = true, true
	case account:
		r.Relayed, at.quoted = true, true
	case *cause.PanicError: // A handler that recovers and then refuses the batch knows better.
		r.Relayed, at.quoted = r.Relayed || !at.permanent, true
	case interface{ As(target any) bool }:
		// Some collections of errors show their members only to errors.As.
		r.Permanent = r.Permanent || mark.As(new(*permanentError))
	}
	switch wrapper := err.(type) {
	case interface{ Unwrap() error }:
		r.visit(wrapper.Unwrap(), at)
	case interface{ Unwrap() []error }:
		r.visitJoined(wrapper.Unwrap(), at)
	}
}

func (r *reader) visitJoined(errs []error, at place) {
	var others []error
	before := len(r.Partials)
	for _, err := range errs {
		found := len(r.Partials)
		r.visit(err, at)
		if err == nil || len(r.Partials) > found {
			continue
		}
		if at.permanent {
			err = Permanent(err)
		}
		others = append(others, err)
	}
	if len(r.Partials) > before {
		r.Beside = append(r.Beside, others...)
	}
}
