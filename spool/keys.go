package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/sheaf/sheaf/internal/cause"
)

// A keyCodec turns keys into bytes and back.
type keyCodec[K comparable] struct{ isString bool }

func newKeyCodec[K comparable]() keyCodec[K] {
	return keyCodec[K]{reflect.TypeFor[K]().Kind() == reflect.String}
}

var errKeyChanges = errors.New("it does not come back from JSON unchanged")

// encode never returns nil for a key, since that stands for none.
func (c keyCodec[K]) encode(key K) ([]byte, error) {
	if c.isString {
		return append([]byte{}, reflect.ValueOf(key).String()...), nil
	}
	var back K
	stored, err := json.Marshal(key)
	if err == nil {
		err = json.Unmarshal(stored, &back)
	}
	if err == nil && back != key {
		err = errKeyChanges
	}
	if err != nil {
		return nil, fmt.Errorf("spool: cannot store the key, so use a string: %w", err)
	}
	return stored, nil
}

// decode takes only what encode would write. If the type of the keys has changed,
// JSON alone could make one key of two, and send one tenant's items to another.
func (c keyCodec[K]) decode(stored []byte) (key K, err error) {
	if c.isString {
		reflect.ValueOf(&key).Elem().SetString(string(stored))
		return key, nil
	}
	err = cause.Protect(func() error {
		if err := json.Unmarshal(stored, &key); err != nil {
			return err
		}
		again, err := c.encode(key)
		if err == nil && !bytes.Equal(again, stored) {
			return errKeyChanges
		}
		return err
	})
	if err != nil {
		var none K
		return none, fmt.Errorf("its key %.100q is no %v: %w", stored, reflect.TypeFor[K](), err)
	}
	return key, nil
}
