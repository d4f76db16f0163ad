package codec

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"
)

// maxSteps ends the walk of a cycle. A level of JSON can take three steps: an
// interface, a pointer and a field.
const maxSteps = 3 * maxNesting

// A checker walks an item as encoding/json does, and stops at the first loss.
//
// Its methods take inAny, which is true inside an interface. There the Go type
// is forgotten, so only what JSON writes counts, and no method decodes it.
type checker struct {
	root     reflect.Type
	thorough bool // look into plain values too
	path     []step
	floats   map[string]largeFloat // by their text
}

func (c *checker) checkAt(next step, v reflect.Value, inAny bool) error {
	if len(c.path) == maxSteps {
		return c.refuse(cyclic)
	}
	c.path = append(c.path, next)
	err := c.check(v, inAny)
	c.path = c.path[:len(c.path)-1]
	return err
}

func (c *checker) check(v reflect.Value, inAny bool) error {
	s := shapeOf(v.Type())
	switch {
	case !c.thorough && (s.plain && !inAny || v.Type() == timeType):
		return nil
	case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
		return c.checkTarget(v, inAny)
	case s.marshals || s.pointerMarshals && v.CanAddr() || v.Type() == numberType:
		return c.checkMarshaler(v, s, inAny)
	}
	if err := c.checkByKind(v, s, inAny); err != nil {
		return err
	}
	if s.unmarshals && !inAny {
		return c.checkRoundTrip(v)
	}
	return nil
}

func (c *checker) checkTarget(v reflect.Value, inAny bool) error {
	isInterface := v.Kind() == reflect.Interface
	switch {
	case v.IsNil():
		return nil
	case isInterface && !inAny && v.NumMethod() > 0:
		return c.refuse(methodInterface)
	}
	return c.checkAt(step{}, v.Elem(), inAny || isInterface)
}

func (c *checker) checkByKind(v reflect.Value, s *shape, inAny bool) error {
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return c.refuse(notUTF8)
		}
	case reflect.Uint, reflect.Uint64, reflect.Uintptr:
		if inAny && v.Uint() > math.MaxInt64 && !fits(strconv.FormatUint(v.Uint(), 10)) {
			return c.refuse(inexact)
		}
	case reflect.Float32, reflect.Float64:
		if math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0) {
			return c.refuse(notFinite)
		}
		if inAny {
			c.noteFloat(v)
		}
	case reflect.Slice, reflect.Array:
		return c.checkElements(v, inAny)
	case reflect.Map:
		return c.checkMap(v, inAny)
	case reflect.Struct:
		return c.checkStruct(v, s, inAny)
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return c.refuseFor(&json.UnsupportedTypeError{Type: v.Type()}, unwritable)
	}
	return nil
}

func (c *checker) checkElements(v reflect.Value, inAny bool) error {
	if element := v.Type().Elem(); element.Kind() == reflect.Uint8 && shapeOf(element).plain {
		return nil
	}
	for i := range v.Len() {
		if err := c.checkAt(step{position: i + 1}, v.Index(i), inAny); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkMap(v reflect.Value, inAny bool) error {
	if key := v.Type().Key(); !v.IsNil() && (key == timeType || !shapeOf(key).plain) {
		if err := c.checkKeyMethods(v, inAny); err != nil {
			return err
		}
	}
	for entry := v.MapRange(); entry.Next(); {
		key := entry.Key()
		if key.Kind() == reflect.String && !utf8.ValidString(key.String()) {
			return c.refuseAt(step{key: key}, notUTF8)
		}
		if err := c.checkAt(step{key: key}, entry.Value(), inAny); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) checkStruct(v reflect.Value, s *shape, inAny bool) error {
	for i := range s.fields {
		f := &s.fields[i]
		value, err := v.FieldByIndexErr(f.index)
		if err != nil {
			continue // behind a nil embedded pointer
		}
		next := step{field: f.path}
		switch {
		case f.lost != "" && !isEmpty(value):
			return c.refuseAt(next, f.lost)
		case f.lost != "" || f.omits(value):
			continue
		case f.unsettable && !inAny && (f.written() || !value.IsNil()):
			return c.refuseAt(next, embeddedPointer)
		case f.written():
			// A quoted number is a string, and so is safe inside an interface.
			if err := c.checkAt(next, value, inAny && !f.quoted); err != nil {
				return err
			}
		}
	}
	// An error such as context.DeadlineExceeded is nothing but its type.
	if inAny && !slices.ContainsFunc(s.fields, func(f field) bool { return f.written() }) &&
		reflect.PointerTo(v.Type()).Implements(errorType) {
		return c.refuse(emptyError)
	}
	return nil
}
