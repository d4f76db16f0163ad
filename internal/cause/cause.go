// Package cause combines errors without calling their methods, so that it can
// be used under a lock.
package cause

import (
	"fmt"
	"slices"
	"strings"
)

// maxShown keeps the message of a failure with thousands of causes readable.
const maxShown = 5

// Chain returns an error that matches each non-nil err and reads "a: b: c".
// It returns a lone error as it is, and nil for none.
func Chain(errs ...error) error { return combine(": ", errs) }

// Join is like Chain for errors of equal rank, and reads "a; b; c".
func Join(errs ...error) error { return combine("; ", errs) }

func combine(separator string, errs []error) error {
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	switch len(errs) {
	case 0:
		return nil
	case 1:
		return errs[0]
	}
	return &combined{separator, errs}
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
