package codec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// A cause says why a value is refused.
type cause string

const (
	unexported      cause = "the field is unexported and not zero"
	hidden          cause = "another field has the same JSON name and hides it"
	displaced       cause = "the methods of an embedded type leave the field out"
	embeddedPointer cause = "an embedded pointer to an unexported struct cannot be decoded"
	methodInterface cause = "an interface with methods cannot be decoded"
	emptyError      cause = "the error would come back as an empty map"
	notUTF8         cause = "the text is not UTF-8"
	keysCollide     cause = "two keys of the map have the same text"
	inexact         cause = "the number fits neither a float64 nor an int64"
	ambiguous       cause = "the float has the same digits as another number in the item"
	notFinite       cause = "the number is NaN or infinite"
	cyclic          cause = "the value is cyclic or nested too deeply"
	unwritable      cause = "the value cannot be marshaled"
	unreadable      cause = "the value marshals but cannot be unmarshaled"
	altered         cause = "the value would come back zero or changed"
)

type refusal struct {
	path  string
	cause cause
	err   error // stays out of the message, because it may quote the item
}

func (r *refusal) Error() string {
	return fmt.Sprintf("cannot store %s as JSON: %s%s; set Encode and Decode, or tag the field `json:\"-\"`",
		r.path, r.cause, r.detail())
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

func (c *checker) refuse(why cause) error { return c.refuseFor(nil, why) }

func (c *checker) refuseAt(last step, why cause) error {
	c.path = append(c.path, last)
	return c.refuse(why)
}

func (c *checker) refuseFor(err error, why cause) error {
	return &refusal{path: c.pathText(), cause: why, err: err}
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
