package codec

import (
	"encoding/json"
	"iter"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// A float64 holds every integer up to 2^53, which has 16 digits.
const (
	maxSafeInteger = 1 << 53
	unsafeDigits   = 16
)

func hasLongDigitRun(record []byte) bool {
	run := 0
	for _, b := range record {
		if b < '0' || b > '9' {
			run = 0
			continue
		}
		run++
		if run == unsafeDigits {
			return true
		}
	}
	return false
}

// asInt64 returns the number if it is an int64 that a float64 would round.
func asInt64(number string) (int64, bool) {
	if len(number) < unsafeDigits {
		return 0, false
	}
	n, err := strconv.ParseInt(number, 10, 64)
	rounded := float64(n)
	// The largest round up to 2^63, which does not convert back.
	return n, err == nil && (rounded == 1<<63 || int64(rounded) != n)
}

// fits reports whether a number keeps all its digits inside an interface.
func fits(number string) bool {
	if _, ok := asInt64(number); ok {
		return true
	}
	f, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return false
	}
	if !strings.ContainsAny(number, ".eE") {
		return strconv.FormatFloat(f, 'f', 0, 64) == number
	}
	// Few fractions are exact in binary. It is enough that f prints the same,
	// in its shortest form or at the number's own precision.
	digits := significantDigits(number)
	return digits == significantDigits(strconv.FormatFloat(f, 'e', -1, 64)) ||
		digits == significantDigits(strconv.FormatFloat(f, 'e', len(digits)-1, 64))
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

// A largeFloat is a float inside an interface that would be read as an int64.
type largeFloat struct {
	count int
	path  string // of one of them
}

func (c *checker) noteFloat(v reflect.Value) {
	if math.Abs(v.Float()) < maxSafeInteger {
		return
	}
	text := strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())
	if _, ok := asInt64(text); !ok {
		return
	}
	if c.floats == nil {
		c.floats = map[string]largeFloat{}
	}
	c.floats[text] = largeFloat{count: c.floats[text].count + 1, path: c.pathText()}
}

// markFloats appends ".0" to the floats in record, so that they stay floats.
func markFloats(record []byte, floats map[string]largeFloat) ([]byte, error) {
	marked := make([]byte, 0, len(record)+2*len(floats))
	found := map[string]int{}
	copied := 0
	for end, number := range numbersIn(record) {
		if _, ok := floats[string(number)]; ok {
			found[string(number)]++
			marked = append(marked, record[copied:end]...)
			marked = append(marked, ".0"...)
			copied = end
		}
	}
	// A match too many is some other number, which the mark could spoil.
	for text, f := range floats {
		if found[text] > f.count {
			return nil, &refusal{path: f.path, reason: ambiguous}
		}
	}
	return append(marked, record[copied:]...), nil
}

// numbersIn yields each number in valid JSON, with the offset of its end.
func numbersIn(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		inString := false
		for i := 0; i < len(text); i++ {
			switch b := text[i]; {
			case b == '\\':
				i++
			case b == '"':
				inString = !inString
			case !inString && (b == '-' || '0' <= b && b <= '9'):
				start := i
				for i+1 < len(text) && strings.IndexByte("0123456789+-.eE", text[i+1]) >= 0 {
					i++
				}
				if !yield(i+1, text[start:i+1]) {
					return
				}
			}
		}
	}
}

// restoreNumbers replaces each json.Number that UseNumber put in an interface.
func restoreNumbers(v reflect.Value) error {
	s := shapeOf(v.Type())
	// What an unmarshal method has built is its own affair.
	if !s.holdsInterface || s.unmarshals {
		return nil
	}
	var err error
	switch v.Kind() {
	case reflect.Interface:
		if !v.IsNil() {
			var restored any
			restored, err = restoreInAny(v.Interface())
			v.Set(reflect.ValueOf(restored))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			err = restoreNumbers(v.Elem())
		}
	case reflect.Struct:
		for i := 0; i < len(s.fields) && err == nil; i++ {
			if value, missing := v.FieldByIndexErr(s.fields[i].index); missing == nil && s.fields[i].written() {
				err = restoreNumbers(value)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = restoreNumbers(v.Index(i))
		}
	case reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem() // a map's own cannot be set
		for entry := v.MapRange(); err == nil && entry.Next(); {
			value.SetIterValue(entry)
			err = restoreNumbers(value)
			v.SetMapIndex(entry.Key(), value)
		}
	}
	return err
}

func restoreInAny(value any) (any, error) {
	number, ok := value.(json.Number)
	if !ok {
		return value, restoreNumbers(reflect.ValueOf(value))
	}
	if n, ok := asInt64(string(number)); ok {
		return n, nil
	}
	return number.Float64()
}
