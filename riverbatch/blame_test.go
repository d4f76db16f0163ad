package riverbatch

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/riverqueue/river"
)

type postgresError struct{ state, text string }

func (e postgresError) Error() string    { return e.text }
func (e postgresError) SQLState() string { return e.state }

type sqliteError struct {
	code int
	text string
}

func (e sqliteError) Error() string { return e.text }
func (e sqliteError) Code() int     { return e.code }

func TestBlame(t *testing.T) {
	for want, errs := range map[culprit][]error{
		onJob: {
			&river.UnknownJobKindError{Kind: "k"},
			postgresError{"21000", "cannot affect row a second time"},
			postgresError{"22P05", "unsupported Unicode escape sequence"},
			postgresError{"23514", "violates check constraint"},
			postgresError{"54000", "string too long to represent as jsonb string"},
			encodingError(io.EOF),
		},
		onDatabase: {
			context.DeadlineExceeded, io.ErrUnexpectedEOF, driver.ErrBadConn, net.ErrClosed,
			postgresError{"25006", "read-only transaction"},
			postgresError{"40P01", "deadlock detected"},
			postgresError{"54000", "not accepting commands to avoid wraparound data loss"},
			sqliteError{261, "busy while recovering"},
			sqliteError{1, "no such table: river_notification"},
			errors.New("database is locked"),
			errors.New("error beginning transaction: the pool has no room"),
		},
		onNobody: {
			errors.New("priority must be between 1 and 4"),
			postgresError{"P0001", "raised"},
			sqliteError{275, "CHECK constraint failed"},
			sqliteError{1, "malformed JSON"},
		},
	} {
		for _, err := range errs {
			if got := blame(fmt.Errorf("wrapped: %w", err)); got != want {
				t.Errorf("blame(%q) = %d, want %d", err, got, want)
			}
		}
	}
}

func TestMayStillCommit(t *testing.T) {
	for err, want := range map[error]bool{
		io.EOF: true,
		errors.New("error committing transaction: gone"):      true,
		fmt.Errorf("error beginning transaction: %w", io.EOF): false,
		errors.New("priority must be between 1 and 4"):        false,
	} {
		if got := mayStillCommit(err); got != want {
			t.Errorf("mayStillCommit(%q) = %t", err, got)
		}
	}
}

type failingEncoder struct{ err error }

func (e failingEncoder) MarshalJSON() ([]byte, error) { return nil, e.err }

func encodingError(cause error) error {
	_, err := json.Marshal(failingEncoder{cause})
	return err
}
