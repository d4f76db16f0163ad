package riverbatch

import (
	"testing"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/fields/fieldstest"
	"github.com/sheaf/sheaf/internal/journal"
)

func TestEachFieldReachesTheBatcher(t *testing.T) {
	ignored := fieldstest.Ignored(t, Config{}, func(c Config) sheaf.Config[int] { return batching[int](c, new(journal.Journal)) })
	if ignored != "OnError" { // The batcher always has one, which calls it.
		t.Errorf("the batcher does not get: %s", ignored)
	}
}
