// Package codec is JSON that refuses an item which
// encoding/json alone would damage in silence.
package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// maxNesting is the depth that encoding/json reads. It writes any depth.
const maxNesting = 10000

// JSON returns the functions that turn a T into a record and back.
func JSON[T any]() (encode func(T) ([]byte, error), decode func([]byte) (T, error)) {
	root := shapeOf(reflect.TypeFor[T]())
	encode = func(item T) ([]byte, error) {
		return marshal(&item, root)
	}
	decode = func(record []byte) (item T, err error) {
		err = unmarshal(record, &item, root)
		return item, err
	}
	return encode, decode
}

// marshal returns the record for the item that pointer points to.
func marshal(pointer any, root *shape) ([]byte, error) {
	record, err := write(pointer, root)
	// The walk follows a failure too, as encoding/json's errors have no path
	// and may quote the item.
	suspect := err != nil || hasReplacement(record)
	deep := root.unbounded && tooDeep(record)
	if root.plain && !root.irregular && !suspect && !deep {
		return record, nil
	}

	item := reflect.ValueOf(pointer).Elem()
	c := checker{root: item.Type(), thorough: suspect, path: make([]step, 0, 4)}
	if refused := c.check(item, false); refused != nil {
		return nil, refused
	}
	if err != nil {
		return nil, c.refuseFor(err, unwritable)
	}
	if len(c.floats) > 0 {
		if record, err = markFloats(record, c.floats); err != nil {
			return nil, err
		}
	}
	if deep {
		return nil, c.refuse(cyclic)
	}
	if root.irregular {
		if _, err := tryDecode(record, item.Type()); err != nil {
			return nil, c.refuseFor(err, unreadable)
		}
	}
	return record, nil
}

// write is json.Marshal, but leaves the <, > and & of a RawMessage as they are.
func write(pointer any, root *shape) ([]byte, error) {
	if !root.unbounded { // It can hold none, and this is faster.
		return json.Marshal(pointer)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(pointer)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// unmarshal fills the item that pointer points to.
func unmarshal(record []byte, pointer any, root *shape) error {
	if !root.holdsInterface || !hasLongDigitRun(record) {
		return json.Unmarshal(record, pointer)
	}
	decoder := json.NewDecoder(bytes.NewReader(record))
	decoder.UseNumber()
	if err := decoder.Decode(pointer); err != nil {
		return err
	}
	if rest := record[decoder.InputOffset():]; len(bytes.TrimSpace(rest)) > 0 {
		return json.Unmarshal(record, pointer) // for its syntax error
	}
	return restoreNumbers(reflect.ValueOf(pointer).Elem())
}

func tooDeep(record []byte) bool {
	// Counting brackets spares nearly every record the parse.
	return len(record) > 2*maxNesting &&
		bytes.Count(record, []byte("{"))+bytes.Count(record, []byte("[")) > maxNesting &&
		!json.Valid(record)
}
