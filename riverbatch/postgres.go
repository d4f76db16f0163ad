package riverbatch

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/riverqueue/river/riverdriver"
)

// postgres has each insert hold an advisory lock, which is free again exactly when
// its transaction has ended. A transaction ID would not serve: after a crash or a
// failover, the server can give the same one to another transaction.
type postgres struct{}

// hold also has the server end the transaction if we fall silent. Otherwise a
// connection that dies unnoticed would keep its locks for hours.
func (postgres) hold(ctx context.Context, tx riverdriver.ExecutorTx, l lease) error {
	// Without parameters, both statements go in one round trip.
	const statements = "SET LOCAL idle_in_transaction_session_timeout = %d; SELECT pg_advisory_xact_lock(%d)"
	return tx.Exec(ctx, fmt.Sprintf(statements, l.silence.Milliseconds(), l.key))
}

func (p postgres) awaitEnd(ctx context.Context, tx riverdriver.ExecutorTx, l lease) error {
	// A stricter isolation would go on seeing the table as it was before the wait.
	// A standby has neither the lock nor perhaps the rows, and refuses READ WRITE.
	if err := tx.Exec(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE"); err != nil {
		return err
	}
	return p.hold(ctx, tx, l)
}

// Codes of errors, from appendix A of the Postgres manual.
const (
	sequenceExhausted       = "2200H"
	untranslatableCharacter = "22P05"
	uniqueViolation         = "23505"
	checkViolation          = "23514"
	idleInTransaction       = "25P03"
	programLimitExceeded    = "54000"
	queryCanceled           = "57014"
)

// serverClasses are the classes of codes that concern the connection, the
// transaction, the schema, rights or resources.
var serverClasses = []string{"08", "0A", "25", "26", "28", "3D", "3F", "40", "42", "53", "55", "57", "58", "72", "F0", "XX"}

// Names of River's constraints, which a message has in any language.
var (
	primaryKey = regexp.MustCompile(`\briver_job\w*_pkey\b`)
	jobChecks  = regexp.MustCompile(`\b(kind_length|max_attempts_is_positive)\b`)
)

type serverError interface {
	error
	SQLState() string
}

// The server's last words can be lost: lib/pq drops them, and a long statement can
// fail in the sending. Then there is only a connection that was found closed.
var foundClosed = []error{driver.ErrBadConn, syscall.EPIPE, syscall.ECONNRESET}

func (postgres) endedIdle(err error) bool {
	if server, ok := errors.AsType[serverError](err); ok {
		return server.SQLState() == idleInTransaction
	}
	return slices.ContainsFunc(foundClosed, func(target error) bool { return errors.Is(err, target) })
}

func (postgres) blame(err error, entries []*entry) culprit {
	server, ok := errors.AsType[serverError](err)
	if !ok {
		return onHook
	}
	code, text := server.SQLState(), server.Error()
	switch {
	case code == queryCanceled:
		return onTime
	case slices.Contains(serverClasses, code[:min(len(code), 2)]):
		return onDatabase
	case code == sequenceExhausted, code == programLimitExceeded && strings.Contains(text, "wraparound"):
		return onDatabase
	case code == uniqueViolation && primaryKey.MatchString(text):
		// The sequence is behind. An insert that meets a gap in the IDs gets
		// through, and would count as evidence against the others.
		return onDatabase
	case code == checkViolation && jobChecks.MatchString(text):
		return onJob
	case code == untranslatableCharacter && slices.ContainsFunc(entries, (*entry).hasNUL):
		return onJob
	}
	return onTable
}
