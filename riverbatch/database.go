package riverbatch

import (
	"context"
	"time"

	"github.com/riverqueue/river/riverdriver"
)

// A database is all that differs between Postgres and SQLite.
type database interface {
	// hold is the first thing that an insert's transaction does.
	hold(ctx context.Context, tx riverdriver.ExecutorTx, l lease) error

	// awaitEnd returns once the transaction that held l has ended. From then on,
	// tx sees whatever that one committed.
	awaitEnd(ctx context.Context, tx riverdriver.ExecutorTx, l lease) error

	// blame reads the database's own errors at an insert of entries. It puts any
	// other on a hook.
	blame(err error, entries []*entry) culprit
}

// A lease names a transaction, and limits how long it can outlive its connection.
type lease struct {
	key     int64
	silence time.Duration // the longest wait for its next statement
}
