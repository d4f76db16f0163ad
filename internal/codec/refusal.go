package codec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// A reason says why a value is refused.
type reason string

const (
	unexported      reason = "the field is unexported and not zero"
	hidden          reason = "another field has the same JSON name and hides it"
	displaced       reason = "the methods of an embedded type leave the field out"
	embeddedPointer reason = "an embedded pointer to an unexported struct cannot be decoded"
	methodInterface reason = "an interface with methods cannot be decoded"
	emptyError      reason = "the error would come back as an empty map"
	notUTF8         reason = "the text is not UTF-8"
	keysCollide     reason = "two keys of the map have the same text"
	inexact         reason = "the number fits neither a float64 nor an int64"
	ambiguous       reason = "the float has the same digits as another number in the item"
	notFinite       reason = "the number is NaN or infinite"
	cyclic          reason = "the value is cyclic or nested too deeply"
	unwritable      reason = "the value cannot be marshaled"
	unreadable      reason = "the value marshals but cannot be unmarshaled"
	altered         reason = "the value would come back zero or changed"
)

type refusal struct {
	path   string
	reason reason
	err    error // stays out of the message, because it may quote the item
}

func (r *refusal) Error() string {
	return fmt.Sprintf("cannot store %s as JSON: %s%s; set Encode and Decode, or tag the field `json:\"-\"`",
		r.path, r.reason, r.detail())
}

// detail gives the errors of encoding/json that are known to quote no more than a character.
func (r *refusal) detail() string {
	var unsupported *json.UnsupportedTypeError
	var failed *json.MarshalerError
	switch {
	case errors.As(r.err, &unsupported):
		return fmt.Sprintf(" (%v)", unsupported)
	case errors.As(r.err, &failed) && (pointee(failed.Type) == timeType || pointee(failed.Type) == rawType):
		return fmt.Sprintf(" (%v)", failed.Err)
	}
	return ""
}

func (r *refusal) Unwrap() error { return r.err }

// A step leads from a value to a part of it. The zero step follows a pointer
// or an interface, and is not shown.
type step struct {
	field    string
	key      reflect.Value
	position int // the index plus one
}

// maxShownSteps keeps the path into a cycle short.
const maxShownSteps = 40

func (c *checker) refuse(why reason) error { return c.refuseFor(nil, why) }

func (c *checker) refuseAt(last step, why reason) error {
	c.path = append(c.path, last)
	return c.refuse(why)
}

func (c *checker) refuseFor(err error, why reason) error {
	return &refusal{path: c.pathText(), reason: why, err: err}
}

func (c *checker) pathText() string {
	var text strings.Builder
	text.WriteString(cmp.Or(pointee(c.root).Name(), "item"))
	for i, s := range c.path {
		switch {
		case i == maxShownSteps:
			return text.String() + "..."
		case s.field != "":
			text.WriteString("." + s.field)
		case s.key.Kind() == reflect.String:
			fmt.Fprintf(&text, "[%.64q]", s.key.String())
		case s.key.IsValid():
			fmt.Fprintf(&text, "[%v]", s.key)
		case s.position > 0:
			fmt.Fprintf(&text, "[%d]", s.position-1)
		}
	}
	return text.String()
}
