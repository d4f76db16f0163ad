package stream_test

import (
	"testing"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/streamtest"
)

func TestMemoryConforms(t *testing.T) {
	streamtest.Run(t, func(t *testing.T, r stream.Retention) stream.Store {
		store, err := stream.NewMemoryWithRetention(r)
		if err != nil {
			t.Fatal(err)
		}
		return store
	})
}
