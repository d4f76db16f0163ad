// Package fields carries settings from one flat struct to another by name, so
// that a new setting needs no line in each package that passes it on.
package fields

import "reflect"

// Copy returns a To with the value of each exported field of from that To also
// has, under the same name and with the same underlying type. Fields that
// differ, such as a callback for another item type, are the caller's to set.
func Copy[To, From any](from From) (to To) {
	source, target := reflect.ValueOf(from), reflect.ValueOf(&to).Elem()
	for i := range source.NumField() {
		value, field := source.Field(i), target.FieldByName(source.Type().Field(i).Name)
		if field.CanSet() && value.Kind() == field.Kind() && value.CanConvert(field.Type()) {
			field.Set(value.Convert(field.Type()))
		}
	}
	return to
}
