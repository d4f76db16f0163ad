package riverbatch

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/marks"
)

// A culprit is whose fault a failed insert is.
type culprit int

const (
	onHook     culprit = iota // a hook or middleware may be refusing one job or all
	onTable                   // so may a trigger or constraint
	onJob                     // some job of the batch can never be inserted
	onDatabase                // any job would have failed
	unsettled                 // the commit may have taken effect, and the check has failed too
)

// blame reads the error of an insert that River found valid.
func blame(db database, err error, entries []*entry) culprit {
	switch {
	case marks.Read(err).Permanent: // A hook is sure.
		return onJob
	case isBrokenConnection(err):
		return onDatabase
	}
	return db.blame(err, entries)
}

var brokenConnections = []error{
	context.Canceled, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF,
	driver.ErrBadConn, sql.ErrConnDone, sql.ErrTxDone,
}

func isBrokenConnection(err error) bool {
	var (
		network net.Error
		pgx     interface{ SafeToRetry() bool }
	)
	is := func(target error) bool { return errors.Is(err, target) }
	return errors.As(err, &network) || errors.As(err, &pgx) || slices.ContainsFunc(brokenConnections, is)
}

// validate returns River's objection to any of entries, such as a bad priority.
//
// Those errors have no type to tell them from a hook's. But River encodes and
// checks all the jobs of a call, in order, before it runs a hook or a statement.
// So a last job that stops it shows whether the others have passed.
func validate(ctx context.Context, tx transaction, entries []*entry) error {
	last := new(backstop)
	err := cause.Protect(func() error {
		_, err := tx.insertMany(ctx, append(paramsOf(entries), river.InsertManyParams{Args: last}))
		return err
	})
	if last.reached {
		return nil
	}
	return err
}

// A backstop is a job that River refuses, as of an unknown kind or else when encoding it.
type backstop struct{ reached bool }

func (b *backstop) Kind() string {
	b.reached = true
	return "riverbatch_backstop"
}

func (b *backstop) MarshalJSON() ([]byte, error) {
	b.reached = true
	return nil, errors.ErrUnsupported
}
