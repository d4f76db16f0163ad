package sheaf_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sheaf/sheaf"
)

func TestItemErrors(t *testing.T) {
	fault := errors.New("fault")
	at := func(i int) error { return &sheaf.PartialError{Errs: map[int]error{i: fault}} }
	for name, tc := range map[string]struct {
		err  error
		want []error
	}{
		"success":          {nil, []error{nil, nil, nil}},
		"whole batch":      {fault, []error{fault, fault, fault}},
		"split":            {sheaf.Split(fault), []error{fault, fault, fault}},
		"wrapped part":     {fmt.Errorf("sending: %w", at(1)), []error{nil, fault, nil}},
		"joined parts":     {errors.Join(at(0), at(2)), []error{fault, nil, fault}},
		"empty part":       {&sheaf.PartialError{}, []error{nil, nil, nil}},
		"index too high":   {at(2), []error{sheaf.ErrInDoubt, sheaf.ErrInDoubt}},
		"of another batch": {&sheaf.UndeliveredError[int]{Count: 1, Err: at(0)}, []error{fault, fault}},
	} {
		if got := sheaf.ItemErrors(tc.err, len(tc.want)); !slices.EqualFunc(got, tc.want, errors.Is) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
