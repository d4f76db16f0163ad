// Package streamtest checks that a [stream.Store] keeps its contract, both when
// it is called directly and under publishers and readers.
package streamtest

import (
	"testing"

	"github.com/sheaf/sheaf/stream"
)

// Run tests the stores that open returns, and takes a few seconds of real time.
//
// Each subtest calls open, some in parallel, for a store with the given
// retention. The stores may share a server, since no two subtests or runs use
// the same stream name. Run leaves its streams there.
func Run(t *testing.T, open func(t *testing.T, r stream.Retention) stream.Store) {
	t.Helper()
	for _, group := range []struct {
		name     string
		checks   []check
		parallel bool
	}{
		{"Append", appendChecks, false},
		{"Endings", endingChecks, false},
		{"Cursors", cursorChecks, false},
		{"Producers", producerChecks, false},
		{"Names", nameChecks, false},
		{"Readers", readerChecks, false},
		{"Publishers", publisherChecks, false},
		{"Retention", retentionChecks, true}, // these sleep
	} {
		t.Run(group.name, func(t *testing.T) {
			for _, c := range group.checks {
				t.Run(c.name, func(t *testing.T) {
					if group.parallel {
						t.Parallel()
					}
					c.run(newSubject(t, open(t, c.retention)))
				})
			}
		})
	}
}

type check struct {
	name      string
	run       func(*subject)
	retention stream.Retention
}
