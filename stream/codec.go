package stream

import (
	"context"
	"encoding/json"
	"fmt"
)

// A Codec encodes a batch, with one record for each value. It runs once for a
// batch, however often that is sent, and must not change the values.
type Codec[T any] func(ctx context.Context, values []T) ([][]byte, error)

// Bytes is the codec for values that are records already. It does not copy
// them, so a slice must stay unchanged once it has been pushed.
func Bytes(_ context.Context, values [][]byte) ([][]byte, error) { return values, nil }

// JSON is the codec that applies json.Marshal to each value.
func JSON[T any](_ context.Context, values []T) ([][]byte, error) {
	records := make([][]byte, len(values))
	for i := range values {
		var err error
		if records[i], err = json.Marshal(&values[i]); err != nil {
			return nil, fmt.Errorf("value %d of the batch: %w", i, err)
		}
	}
	return records, nil
}

// cloneRecords copies records into one allocation.
func cloneRecords(records [][]byte) [][]byte {
	size := 0
	for _, record := range records {
		size += len(record)
	}
	data, clones := make([]byte, size), make([][]byte, len(records))
	for i, record := range records {
		n := copy(data, record)
		clones[i], data = data[:n:n], data[n:]
	}
	return clones
}
