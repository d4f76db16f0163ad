package codec

import "reflect"

// compare refuses v unless back has its data. It serves the types that have
// only one of the two methods, where nothing says that one undoes the other.
func (c *checker) compare(v, back reflect.Value) error {
	if !c.survives(v, back) {
		return c.refuse(altered)
	}
	return nil
}

// survives cannot be reflect.DeepEqual, which minds nil versus empty, a time's
// monotonic reading, and the types inside an interface. It ends even if v is
// cyclic, because it follows only the fields that were decoded into back.
func (c *checker) survives(v, back reflect.Value) bool {
	if isEmpty(back) || isEmpty(v) && v.Kind() != reflect.Struct {
		return isEmpty(v)
	}
	s := shapeOf(v.Type())
	if s.unmarshals && (s.marshals || s.pointerMarshals && v.CanAddr()) {
		text, err := marshalValue(v)
		return err == nil && marshalsAs(back, text)
	}
	switch v.Kind() {
	case reflect.Pointer:
		return c.survives(v.Elem(), back.Elem())
	case reflect.Interface:
		return c.survivesInAny(v, back)
	case reflect.Struct:
		for _, f := range s.fields {
			before, err := v.FieldByIndexErr(f.index)
			after, afterErr := back.FieldByIndexErr(f.index)
			if err != nil || isEmpty(before) {
				// An unmarshal method may fill in a default where the zero was meant.
				if err == nil && afterErr == nil && f.written() && !isEmpty(after) {
					return false
				}
				continue
			}
			if afterErr != nil || f.lost != "" || !c.survives(before, after) {
				return false
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if i >= back.Len() || !c.survives(v.Index(i), back.Index(i)) {
				return false
			}
		}
	case reflect.Map:
		for key, before := range v.Seq2() {
			if after := back.MapIndex(key); !after.IsValid() || !c.survives(before, after) {
				return false
			}
		}
	default:
		return v.Equal(back)
	}
	return true
}

func (c *checker) survivesInAny(v, back reflect.Value) bool {
	// Large floats fail, as they cannot be marked in text that a method wrote.
	inner := checker{root: c.root, thorough: true}
	text, err := marshalValue(v)
	if err != nil || inner.check(v, false) != nil || len(inner.floats) > 0 {
		return false
	}
	want, err := tryDecode(text, v.Type())
	return err == nil && reflect.DeepEqual(want.Interface(), back.Interface())
}
