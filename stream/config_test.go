package stream

import (
	"testing"

	"github.com/sheaf/sheaf/internal/fields/fieldstest"
)

func TestEachFieldReachesTheBufferOrIsThePublishersOwn(t *testing.T) {
	const own = "RetryFor Retry Timeout Producer Epoch" // Of Retry, only the pauses are the buffer's.
	if ignored := fieldstest.Ignored(t, Config{}, batching[int]); ignored != own {
		t.Errorf("the buffer does not get %s, want only %s", ignored, own)
	}
}
