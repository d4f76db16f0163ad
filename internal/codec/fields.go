package codec

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// A field belongs to a struct, or to a struct embedded in it.
type field struct {
	path  string // in Go, such as "Base.ID"
	name  string // in JSON; empty if it has none
	index []int
	typ   reflect.Type

	lost       reason // why JSON leaves it out, if it does
	unsettable bool   // an embedded pointer to an unexported struct

	tagged, quoted, omitEmpty, omitZero bool
}

// validName matches the names that encoding/json accepts in a tag.
var validName = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]+$`)

// fieldsOf lists the fields of t, but for those tagged "-", and marks the ones
// that encoding/json leaves out.
func fieldsOf(t reflect.Type) []field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := flatten(t, field{}, []reflect.Type{t})
	for i, f := range fields {
		for j, rival := range fields {
			if i != j && f.name != "" && f.name == rival.name && !f.outranks(rival) {
				fields[i].lost = hidden
			}
		}
	}
	return fields
}

// flatten lists the fields of t, which is reached by way of parent.
func flatten(t reflect.Type, parent field, enclosing []reflect.Type) []field {
	var fields []field
	for i := range t.NumField() {
		declared := t.Field(i)
		if ignored(declared) {
			continue
		}
		f := parseTag(declared)
		f.path = strings.TrimPrefix(parent.path+"."+declared.Name, ".")
		f.index = append(slices.Clone(parent.index), i)
		inner := pointee(f.typ)
		embedded := declared.Anonymous && inner.Kind() == reflect.Struct
		f.unsettable = embedded && !declared.IsExported() && inner != f.typ
		switch {
		case !embedded && !declared.IsExported():
			f.name, f.lost = "", unexported
		case !embedded || f.tagged:
			f.name = cmp.Or(f.name, declared.Name)
		case slices.Contains(enclosing, inner):
			f.lost = hidden
		default:
			fields = append(fields, flatten(inner, f, append(enclosing, inner))...)
			if !f.unsettable {
				continue
			}
		}
		fields = append(fields, f)
	}
	return fields
}

// ignored reports whether f is given up by its tag, or cannot hold data.
func ignored(f reflect.StructField) bool {
	return f.Tag.Get("json") == "-" || !f.IsExported() && !f.Anonymous && f.Type.Size() == 0
}

func parseTag(declared reflect.StructField) field {
	parts := strings.Split(declared.Tag.Get("json"), ",")
	name, options := parts[0], parts[1:]
	if !validName.MatchString(name) {
		name = ""
	}
	kind := pointee(declared.Type).Kind()
	scalar := kind <= reflect.Float64 || kind == reflect.String
	return field{
		name:      name,
		typ:       declared.Type,
		tagged:    name != "",
		quoted:    scalar && slices.Contains(options, "string"),
		omitEmpty: slices.Contains(options, "omitempty"),
		omitZero:  slices.Contains(options, "omitzero"),
	}
}

// outranks reports whether f wins the name that it shares with rival.
func (f *field) outranks(rival field) bool {
	if len(f.index) != len(rival.index) {
		return len(f.index) < len(rival.index)
	}
	return f.tagged && !rival.tagged
}

func (f *field) written() bool { return f.name != "" && f.lost == "" }

// omits reports whether the field's options keep v out of the record.
func (f *field) omits(v reflect.Value) bool {
	emptiable := v.Kind() != reflect.Struct && v.Kind() != reflect.Array
	return f.omitZero && v.IsZero() || f.omitEmpty && emptiable && isEmpty(v)
}

// isEmpty reports whether v has no data to lose.
func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
