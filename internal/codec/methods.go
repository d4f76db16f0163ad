package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"unicode/utf8"

	"github.com/sheaf/sheaf/internal/cause"
)

// A type does not show what its marshal and unmarshal methods keep, so the
// checks in this file call them, each on its own part of the item.

// checkMarshaler checks a value that writes its own JSON.
func (c *checker) checkMarshaler(v reflect.Value, s *shape, inAny bool) error {
	text, err := marshalValue(v)
	switch {
	case err != nil:
		return c.refuseFor(err, unwritable)
	case inAny:
		return c.checkText(v, text)
	case s.plain:
		return nil
	}
	back, err := tryDecode(text, v.Type())
	if err != nil {
		return c.refuseFor(err, unreadable)
	}
	if err := c.checkEmbedded(v, back, text); err != nil {
		return err
	}
	if !s.unmarshals {
		return c.compare(v, back)
	}
	// A pair of methods is trusted, short of two signs of loss.
	if back.IsZero() && !v.IsZero() && !marshalsAs(back, text) {
		return c.refuse(altered)
	}
	if hasBadBytes(text) && !marshalsAs(back, text) {
		return c.refuse(notUTF8)
	}
	return nil
}

// checkText checks the JSON that v writes inside an interface.
func (c *checker) checkText(v reflect.Value, text []byte) error {
	// In a RawMessage, an escaped U+FFFD is the user's own.
	if !utf8.Valid(text) || v.Type() != rawType && hasBadBytes(text) {
		return c.refuse(notUTF8)
	}
	for _, number := range numbersIn(text) {
		if !fits(string(number)) {
			return c.refuse(inexact)
		}
	}
	return c.checkEmbedded(v, reflect.Value{}, text)
}

// checkEmbedded refuses the fields that a struct loses by inheriting methods.
// Back is what text decodes to, and is invalid inside an interface.
func (c *checker) checkEmbedded(v, back reflect.Value, text []byte) error {
	if v.Kind() != reflect.Struct {
		return nil
	}
	for _, i := range shapeOf(v.Type()).embeddedWithMethods {
		// Reflection cannot tell an inherited method from a declared one, but
		// an inherited one writes just what the embedded value does.
		inner := readableField(v, i)
		inherited := marshalsAs(inner, text)
		for j := range v.NumField() {
			other := v.Type().Field(j)
			if j == i || ignored(other) || isEmpty(v.Field(j)) {
				continue
			}
			lost := inherited
			if back.IsValid() {
				lost = (inherited || other.IsExported()) && isEmpty(back.Field(j))
			}
			if lost {
				return c.refuseAt(step{field: other.Name}, displaced)
			}
		}
		if inherited {
			return c.checkAt(step{field: v.Type().Field(i).Name}, inner, !back.IsValid())
		}
	}
	return nil
}

// checkKeyMethods checks that the keys of m can be read, and stay distinct.
func (c *checker) checkKeyMethods(m reflect.Value, inAny bool) error {
	keys := reflect.MakeMap(reflect.MapOf(m.Type().Key(), reflect.TypeFor[bool]()))
	for _, key := range m.MapKeys() {
		keys.SetMapIndex(key, reflect.ValueOf(true))
		// A struct may inherit its methods, and so lose fields.
		if key.Kind() == reflect.Struct && shapeOf(key.Type()).embeddedWithMethods != nil {
			if err := c.checkAt(step{key: key}, key, inAny); err != nil {
				return err
			}
		}
	}
	text, err := marshalValue(keys)
	if err != nil {
		return c.refuseFor(err, unwritable)
	}
	target := keys.Type()
	if inAny {
		target = reflect.TypeFor[map[string]bool]()
	}
	back, err := tryDecode(text, target)
	switch {
	case err != nil:
		return c.refuseFor(err, unreadable)
	case hasBadBytes(text):
		return c.refuse(notUTF8)
	case back.Len() != m.Len():
		return c.refuse(keysCollide)
	case !inAny && !marshalsAs(back, text):
		return c.refuse(altered)
	}
	return nil
}

// checkRoundTrip checks a value that has a method only for unmarshaling.
func (c *checker) checkRoundTrip(v reflect.Value) error {
	text, err := marshalValue(v)
	if err != nil {
		return c.refuseFor(err, unwritable)
	}
	back, err := tryDecode(text, v.Type())
	if err != nil {
		return c.refuseFor(err, unreadable)
	}
	return c.compare(v, back)
}

// marshalValue keeps v's address if it has one, since that decides which
// methods encoding/json calls.
func marshalValue(v reflect.Value) ([]byte, error) {
	if !v.CanInterface() {
		return nil, errors.New("the value is of an unexported embedded type")
	}
	if v.CanAddr() {
		v = v.Addr()
	}
	return json.Marshal(v.Interface())
}

func marshalsAs(v reflect.Value, want []byte) bool {
	text, err := marshalValue(v)
	return err == nil && bytes.Equal(text, want)
}

func tryDecode(text []byte, t reflect.Type) (reflect.Value, error) {
	pointer := reflect.New(t)
	// A method inherited through an embedded pointer is called on nil, and panics.
	err := cause.Protect(func() error { return unmarshal(text, pointer.Interface(), shapeOf(t)) })
	return pointer.Elem(), err
}

// readableField returns a copy of a field of v, even of an unexported one.
func readableField(v reflect.Value, i int) reflect.Value {
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	f := clone.Field(i)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}
