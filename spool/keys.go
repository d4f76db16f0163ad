package spool

import (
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

var errKeyChanges = errors.New("it does not come back from JSON equal to itself; use a string")

// encode never returns nil for a key, since that stands for none.
func (c keyCodec[K]) encode(key K) ([]byte, error) {
	if c.isString {
		return append([]byte{}, reflect.ValueOf(key).String()...), nil
	}
	stored, err := json.Marshal(key)
	if err == nil {
		var back K
		if back, err = c.decode(stored); err == nil && back != key {
			err = errKeyChanges
		}
	}
	if err != nil {
		return nil, fmt.Errorf("spool: cannot store the key: %w", err)
	}
	return stored, nil
}

func (c keyCodec[K]) decode(stored []byte) (key K, err error) {
	if c.isString {
		reflect.ValueOf(&key).Elem().SetString(string(stored))
		return key, nil
	}
	err = cause.Protect(func() error {
		if err := json.Unmarshal(stored, &key); err != nil {
			return err
		}
		if key != key { //nolint:gocritic // It panics for a key that no map could take.
			return errKeyChanges
		}
		return nil
	})
	return key, err
}
