package riverbatch

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf/backoff"
)

type postgresError struct{ state, text string }

func (e postgresError) Error() string    { return e.text }
func (e postgresError) SQLState() string { return e.state }

func checkBlame(t *testing.T, db database, job *entry, cases map[culprit][]error) {
	t.Helper()
	for want, errs := range cases {
		for _, err := range errs {
			if got := blame(db, fmt.Errorf("wrapped: %w", err), []*entry{job}, true); got != want {
				t.Errorf("%T: blame(%q) = %d, want %d", db, err, got, want)
			}
		}
	}
}

func TestBlame(t *testing.T) {
	plain := &entry{args: word("plain")}
	for _, db := range []database{postgres{}, sqlite{}} {
		checkBlame(t, db, plain, map[culprit][]error{
			onJob:      {backoff.Permanent(errors.New("the hook is sure")), backoff.Permanent(io.EOF)},
			onDatabase: {context.DeadlineExceeded, driver.ErrBadConn, &net.OpError{Err: net.ErrClosed}},
			onHook:     {errors.New("the hook refuses"), io.ErrUnexpectedEOF},
		})
		if got := blame(db, io.ErrUnexpectedEOF, nil, false); got != onDatabase {
			t.Errorf("%T: blame for a lost connection = %d", db, got)
		}
	}
	nul := postgresError{"22P05", "unsupported Unicode escape sequence"}
	checkBlame(t, postgres{}, plain, map[culprit][]error{
		onJob: {postgresError{"23514", `violates check constraint "max_attempts_is_positive"`}},
		onDatabase: {
			postgresError{"2200H", "reached maximum value of sequence"},
			postgresError{"23505", `violates unique constraint "river_job_pkey"`},
			postgresError{"25006", "read-only transaction"},
			postgresError{"40P01", "deadlock detected"},
			postgresError{"54000", "not accepting commands to avoid wraparound data loss"},
		},
		onTime: {postgresError{"57014", "canceling statement due to statement timeout"}},
		onTable: {
			nul,
			postgresError{"21000", "cannot affect row a second time"},
			postgresError{"23505", `violates unique constraint "one_job_for_each_order"`},
			postgresError{"23514", `no partition of relation "river_job" found for row`},
			postgresError{"54000", "string too long to represent as jsonb string"},
			postgresError{"P0001", "raised"},
			postgresError{"ZZ001", "raised with a code of its own"},
		},
	})
	checkBlame(t, postgres{}, &entry{args: word("\x00")}, map[culprit][]error{onJob: {nul}})
	checkBlame(t, postgres{}, &entry{args: word(""), opts: river.InsertOpts{Metadata: []byte(`{"a":"\u0000"}`)}}, map[culprit][]error{onJob: {nul}})
	checkBlame(t, sqlite{}, plain, map[culprit][]error{
		onDatabase: {errors.New("no such table: river_notification"), errors.New("database is locked")},
	})
}
