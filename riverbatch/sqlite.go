package riverbatch

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivershared/util/dbutil"

	"github.com/sheaf/sheaf/internal/cause"
)

// sqlite has one writer at a time, so whoever gets the write lock knows that every
// earlier insert has ended.
type sqlite struct{ schema string }

func (sqlite) hold(context.Context, riverdriver.ExecutorTx, lease) error { return nil }

// awaitEnd takes the write lock, with a write to no row.
func (s sqlite) awaitEnd(ctx context.Context, tx riverdriver.ExecutorTx, _ lease) error {
	name := "river_job"
	if s.schema != "" {
		name = dbutil.SafeIdentifier(s.schema) + "." + name
	}
	return tx.Exec(ctx, "UPDATE "+name+" SET kind = kind WHERE false")
}

func (sqlite) endedIdle(error) bool { return false }

// sqliteOutages are known by their texts, since not every driver has a method for the code.
var sqliteOutages = []string{
	"database is locked", "database table is locked", "database or disk is full",
	"disk I/O error", "readonly database", "disk image is malformed", "no such table",
	"unable to open database file", "file is not a database", "locking protocol",
}

func (sqlite) blame(err error, _ []*entry) culprit {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	if slices.ContainsFunc(sqliteOutages, says) {
		return onDatabase
	}
	if isFromSQLite(err) {
		return onTable
	}
	return onHook
}

// isFromSQLite goes by the package of an error's type, since the drivers' errors
// have no method in common, and a trigger chooses its own text.
func isFromSQLite(err error) (found bool) {
	cause.Walk(err, func(err error) (descend bool) {
		typ := reflect.TypeOf(err)
		if typ.Kind() == reflect.Pointer {
			typ = typ.Elem()
		}
		found = found || strings.Contains(typ.PkgPath(), "sqlite")
		return !found
	})
	return found
}
