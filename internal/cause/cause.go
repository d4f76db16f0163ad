// Package cause makes and examines the errors that say why work ended: joined
// causes, panics and ended contexts.
package cause

import (
	"fmt"
	"slices"
	"strings"
)

// maxShown keeps the message of a failure with thousands of causes readable.
const maxShown = 5

// Chain returns an error that matches each non-nil err and reads "a: b: c".
// It returns a lone error as it is, and nil for none. It calls no method of
// theirs, so it is safe under a lock.
func Chain(errs ...error) error { return combine(": ", errs) }

// Join is like Chain for errors of equal rank, and reads "a; b; c".
func Join(errs ...error) error { return combine("; ", errs) }

// JoinShared is Join for errors that are not nil, in a slice that will not change.
func JoinShared(errs []error) error {
	if len(errs) <= 1 {
		return Join(errs...)
	}
	return &combined{"; ", errs}
}

func combine(separator string, errs []error) error {
	if len(errs) == 1 {
		return errs[0]
	}
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	switch len(errs) {
	case 0:
		return nil
	case 1:
		return errs[0]
	}
	return &combined{separator, errs}
}

// Walk visits err and what it wraps, except below an error for which visit
// returns false. Unlike errors.As, it does not stop at the first match.
func Walk(err error, visit func(error) (descend bool)) {
	if err == nil || !visit(err) {
		return
	}
	switch wrapper := err.(type) { //nolint:errorlint // This is the unwrapping.
	case interface{ Unwrap() error }:
		Walk(wrapper.Unwrap(), visit)
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			Walk(inner, visit)
		}
	}
}

type combined struct {
	separator string
	errs      []error
}

func (c *combined) Unwrap() []error { return c.errs }

func (c *combined) Error() string {
	var parts []string
	for i, err := range c.errs {
		if i == maxShown {
			parts = append(parts, fmt.Sprintf("and %d more", len(c.errs)-i))
			break
		}
		if text := err.Error(); !slices.Contains(parts, text) {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, c.separator)
}
