package riverbatch

import (
	"context"

	"github.com/riverqueue/river/riverdriver"
)

// A database is all that differs between Postgres and SQLite.
type database interface {
	// hold is the first thing that an insert's transaction does.
	hold(ctx context.Context, tx riverdriver.ExecutorTx, l lease) error

	// awaitEnd returns once the transaction that held l has ended. From then on,
	// tx sees whatever that one committed.
	awaitEnd(ctx context.Context, tx riverdriver.ExecutorTx, l lease) error

	// endedIdle reports whether err, after a long enough silence, shows that the
	// server has ended the transaction for it.
	endedIdle(err error) bool

	// blame reads the database's own errors at an insert of entries. It puts any
	// other on a hook.
	blame(err error, entries []*entry) culprit
}
