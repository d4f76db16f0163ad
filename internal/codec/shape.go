package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"sync"
	"time"
)

var (
	timeType   = reflect.TypeFor[time.Time]()
	rawType    = reflect.TypeFor[json.RawMessage]()
	numberType = reflect.TypeFor[json.Number]()
	errorType  = reflect.TypeFor[error]()
)

// A shape is what can be known of a type without a value.
type shape struct {
	// These are for a struct.
	fields              []field
	embeddedWithMethods []int

	marshals        bool // by a method of the value
	pointerMarshals bool // by a method of the value or of its address
	unmarshals      bool // by a method

	// These cover the type and all that it can hold.
	plain          bool // only text that is not UTF-8 can be lost
	holdsInterface bool
	unbounded      bool // values can nest to any depth
	irregular      bool // a part may decode alone and yet fail in its place
}

var shapes sync.Map // of reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{
		fields:          fieldsOf(t),
		marshals:        marshals(t),
		pointerMarshals: marshals(reflect.PointerTo(t)),
		unmarshals:      unmarshals(reflect.PointerTo(t)),
		plain:           true,
	}
	if t.Kind() == reflect.Struct {
		for i := range t.NumField() {
			if f := t.Field(i); f.Anonymous && hasMethods(pointee(f.Type)) {
				s.embeddedWithMethods = append(s.embeddedWithMethods, i)
			}
		}
	}
	s.survey(t, map[reflect.Type]bool{})
	shapes.Store(t, s)
	return s
}

// survey notes in s what t and its parts allow. The map has the types met so
// far, with true for those that t is a part of.
func (s *shape) survey(t reflect.Type, enclosing map[reflect.Type]bool) {
	if recursive, met := enclosing[t]; met || t == timeType {
		s.unbounded = s.unbounded || recursive
		return
	}
	enclosing[t] = true
	defer func() { enclosing[t] = false }()

	if t == rawType {
		s.unbounded = true
		return
	}
	if hasMethods(t) {
		s.plain, s.unbounded = false, true
		// The decoder does not look for the methods of an unnamed struct.
		s.irregular = s.irregular || t.Name() == ""
	}
	switch t.Kind() {
	case reflect.Interface:
		s.plain, s.holdsInterface, s.unbounded = false, true, true
	case reflect.Pointer:
		// Nor does it look for methods behind a named pointer.
		s.irregular = s.irregular || t.Name() != "" && hasMethods(t.Elem())
		s.survey(t.Elem(), enclosing)
	case reflect.Slice, reflect.Array:
		s.survey(t.Elem(), enclosing)
	case reflect.Map:
		s.plain = s.plain && !hasMethods(pointee(t.Key()))
		s.survey(t.Elem(), enclosing)
	case reflect.Struct:
		for _, f := range fieldsOf(t) {
			s.plain = s.plain && f.lost == "" && !f.unsettable
			// The option "string" binds the decoder, but not a marshal method.
			s.irregular = s.irregular || f.quoted && hasMethods(pointee(f.typ))
			if f.written() {
				s.survey(f.typ, enclosing)
			}
		}
	}
}

func marshals(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) ||
		t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func unmarshals(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		t.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// hasMethods reports whether t takes a part in its own encoding or decoding.
func hasMethods(t reflect.Type) bool {
	address := reflect.PointerTo(t)
	return marshals(t) && t.Kind() != reflect.Pointer || marshals(address) || unmarshals(address)
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
