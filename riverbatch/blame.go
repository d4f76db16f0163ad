package riverbatch

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/riverqueue/river"
)

type culprit int

const (
	onNobody   culprit = iota // the error does not say
	onJob                     // nothing was written, and would not be another time
	onDatabase                // any job would have failed
)

// blame reads an error of InsertMany. It knows the drivers' errors by their
// methods and texts, so as to import none of them.
func blame(err error) culprit {
	var (
		unknownKind *river.UnknownJobKindError
		encoder     *json.MarshalerError
		network     net.Error
		sqlite      interface{ Code() int }
		pgx         interface{ SafeToRetry() bool }
	)
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	is := func(target error) bool { return errors.Is(err, target) }
	switch class := sqlClass(err); {
	case errors.As(err, &unknownKind), errors.As(err, &encoder), says(sqliteTwins):
		return onJob
	case class == "54" && says("wraparound"): // shares its code with values that are too big
		return onDatabase
	case slices.Contains([]string{"21", "22", "23", "54"}, class): // cardinality, data, constraint, size
		return onJob
	case class == "P0": // raised by a trigger, for reasons of its own
		return onNobody
	case class != "", errors.As(err, &network), errors.As(err, &pgx),
		slices.ContainsFunc(brokenConnection, is), slices.ContainsFunc(outages, says):
		return onDatabase
	case errors.As(err, &sqlite):
		const general, tooBig, constraint, mismatch = 1, 18, 19, 20
		if !slices.Contains([]int{general, tooBig, constraint, mismatch}, sqlite.Code()&0xff) {
			return onDatabase
		}
	}
	return onNobody
}

// mayStillCommit reports whether the transaction that gave err could be open yet.
func mayStillCommit(err error) bool {
	text := err.Error()
	return !strings.HasPrefix(text, neverBegun) && (blame(err) == onDatabase || strings.Contains(text, "commit"))
}

// River's own texts.
const (
	neverBegun  = "error beginning transaction"
	sqliteTwins = "unique key appears more than once"
)

var brokenConnection = []error{
	context.Canceled, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone,
}

// outages stop writes but may let reads through, so that a job would seem to be
// at fault. The first is River's text and the rest are SQLite's, not all of
// whose drivers have a method for the code.
var outages = []string{
	neverBegun, "database is locked", "database table is locked", "database or disk is full",
	"disk I/O error", "readonly database", "disk image is malformed", "no such table",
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
