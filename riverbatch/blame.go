package riverbatch

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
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
	onTime                    // the server cut the statement short; a smaller one may fit
	onDatabase                // any job would have failed
	unsettled                 // the commit may have taken effect, and the check has failed too
)

// blame reads the error of an insert that River found valid. Connected says that
// its connection is known to have survived.
func blame(db database, err error, entries []*entry, connected bool) culprit {
	switch reading := marks.Read(err); {
	case reading.Permanent: // A hook is sure.
		return onJob
	case reading.Throttled, isOutage(err):
		return onDatabase
	}
	found := db.blame(err, entries)
	if found == onHook && !connected {
		return onDatabase
	}
	return found
}

var outages = []error{context.Canceled, context.DeadlineExceeded, driver.ErrBadConn, sql.ErrConnDone}

// isOutage reports whether err is certainly a timeout or a fault of the network.
// Neither net.Error nor io.EOF would show that: a bad URL or bad JSON gives those.
func isOutage(err error) bool {
	var (
		network *net.OpError
		lookup  *net.DNSError
		timed   interface{ Timeout() bool }
	)
	is := func(target error) bool { return errors.Is(err, target) }
	return errors.As(err, &network) || errors.As(err, &lookup) ||
		errors.As(err, &timed) && timed.Timeout() || slices.ContainsFunc(outages, is)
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
