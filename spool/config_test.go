package spool

import (
	"testing"

	"github.com/sheaf/sheaf/internal/fields/fieldstest"
)

func TestEachFieldReachesTheBuffersOrIsTheSpoolsOwn(t *testing.T) {
	const own = "Encode Decode MaxQueuedBytes OnDrop"
	if ignored := fieldstest.Ignored(t, Config[int]{}, Config[int].batching); ignored != own {
		t.Errorf("the buffers do not get %s, want only %s", ignored, own)
	}
}
