// Package fieldstest finds the settings that do not get through to where they are used.
package fieldstest

import (
	"reflect"
	"strings"
	"testing"
)

// Ignored sets one field of base after another, and returns the names of those
// that make no difference to the result of use, with spaces between them.
func Ignored[Config, Result any](t *testing.T, base Config, use func(Config) Result) string {
	t.Helper()
	var ignored []string
	for i, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		changed := base
		change(t, reflect.ValueOf(&changed).Elem().Field(i))
		if same(reflect.ValueOf(use(base)), reflect.ValueOf(use(changed))) {
			ignored = append(ignored, field.Name)
		}
	}
	return strings.Join(ignored, " ")
}

func change(t *testing.T, v reflect.Value) {
	switch v.Kind() {
	case reflect.Int, reflect.Int64:
		v.SetInt(v.Int() + 2)
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.String:
		v.SetString(v.String() + "x")
	case reflect.Struct:
		change(t, v.Field(0))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case reflect.Func:
		v.Set(reflect.MakeFunc(v.Type(), nil))
	case reflect.Interface: // A struct that embeds an interface implements it.
		v.Set(reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Embedded", Type: v.Type(), Anonymous: true}})).Elem())
	default:
		t.Fatalf("cannot change a %v", v.Type())
	}
}

// same is like reflect.DeepEqual, but takes any two functions to be equal, and
// likewise any two pointers or interfaces, unless just one is nil.
func same(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Struct:
		for i := range a.NumField() {
			if !same(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	case reflect.Func, reflect.Pointer, reflect.Interface:
		return a.IsNil() == b.IsNil()
	}
	return a.Equal(b)
}
