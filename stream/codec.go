package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf/internal/codec"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

// A Codec encodes a batch, with one record for each value. It runs once for a
// batch, however often that is sent, and must not change the values.
type Codec[T any] func(ctx context.Context, values []T) ([][]byte, error)

// Bytes is the codec for values that are records already. It does not copy
// them, so a slice must stay unchanged once it has been pushed.
func Bytes(_ context.Context, values [][]byte) ([][]byte, error) { return values, nil }

// Text is the codec that keeps the bytes of each string. They need not be UTF-8,
// so it suits a model's tokens, which can end inside a character.
func Text(_ context.Context, values []string) ([][]byte, error) {
	return frame.Clone(values), nil
}

// JSON is the codec that applies json.Marshal to each value. It refuses one with
// text that is not UTF-8, which that would change.
func JSON[T any](_ context.Context, values []T) ([][]byte, error) {
	records := make([][]byte, len(values))
	for i := range values {
		var err error
		if records[i], err = json.Marshal(&values[i]); err == nil && codec.ReplacedText[T](records[i]) {
			err = errNotUTF8
		}
		if err != nil {
			return nil, fmt.Errorf("value %d of the batch: %w", i, err)
		}
	}
	return records, nil
}

var errNotUTF8 = errors.New("it has text that is not UTF-8, which JSON cannot keep; use stream.Text, or a []byte")
