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
)

type culprit int

const (
	onNobody   culprit = iota // the error does not say
	onJob                     // nothing was written, and would not be another time
	onDatabase                // any job would have failed
)

// blame reads an error of InsertMany. It knows the drivers' errors by their
// methods, so as to import none of them.
func blame(err error) culprit {
	var (
		unknownKind *river.UnknownJobKindError
		network     net.Error
		sqlite      interface{ Code() int }
		pgx         interface{ SafeToRetry() bool }
	)
	broken := []error{context.Canceled, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone}
	switch class := sqlClass(err); {
	case errors.As(err, &unknownKind):
		return onJob
	case slices.Contains([]string{"21", "22", "23", "54"}, class): // cardinality, data, constraint, size
		return onJob
	case class == "P0": // raised by a trigger, for reasons of its own
		return onNobody
	case class != "":
		return onDatabase
	case errors.As(err, &network), errors.As(err, &pgx),
		slices.ContainsFunc(broken, func(target error) bool { return errors.Is(err, target) }):
		return onDatabase
	case errors.As(err, &sqlite):
		const general, tooBig, constraint, mismatch = 1, 18, 19, 20
		if !slices.Contains([]int{general, tooBig, constraint, mismatch}, sqlite.Code()&0xff) {
			return onDatabase
		}
	}
	return onNobody
}

// sqlClass returns the first two characters of a Postgres error's code, or "".
func sqlClass(err error) string {
	var postgres interface{ SQLState() string }
	if !errors.As(err, &postgres) {
		return ""
	}
	state := postgres.SQLState()
	return state[:min(len(state), 2)]
}
