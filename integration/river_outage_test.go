package integration

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf/riverbatch"
)

type statusError int

func (e statusError) Error() string { return fmt.Sprint("status ", int(e)) }
func (e statusError) Code() int     { return int(e) }

func TestRiverBatcherTellsAHooksRefusalFromAnOutage(t *testing.T) {
	t.Parallel()
	_, missingFile := os.Stat(filepath.Join(t.TempDir(), "missing"))
	badURL := &url.Error{Op: "parse", URL: "a b", Err: url.InvalidHostError(" ")}
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		try := func(err error, wantFailed int64, want ...int) {
			t.Run(fmt.Sprintf("%T", err), func(t *testing.T) {
				db.exec(t, "DELETE FROM river_job")
				r := newBatcherRig(t, db, db.refusing(t, err), riverbatch.Config{})
				r.addNumbers(0, 1, 2, 3)
				if left := r.undelivered(r.Flush(r.ctx)); r.Stats().Failed != wantFailed {
					t.Errorf("%d jobs were given up: %v", r.Stats().Failed, left)
				}
				r.holds(want...)
			})
		}
		for _, refusal := range []error{badURL, missingFile, io.ErrUnexpectedEOF, statusError(422)} {
			try(refusal, 1, 0, 2, 3)
		}
		for _, outage := range []error{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}, os.ErrDeadlineExceeded} {
			try(outage, 0)
		}
	})
}

func TestRiverBatcherShrinksABatchThatTimesOut(t *testing.T) {
	t.Parallel()
	db := newPostgresDB(t)
	db.exec(t, `
		CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT count(*) > 2 OR bool_or(args ->> 'Note' = 'slow') FROM added) THEN PERFORM pg_sleep(60); END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER linger AFTER INSERT ON river_job REFERENCING NEW TABLE AS added EXECUTE FUNCTION linger()`)
	hurried := db
	hurried.source += "&statement_timeout=100"
	r := newBatcherRig(t, db, hurried.client(t, river.Config{}), riverbatch.Config{MaxSize: 4}).within(10 * time.Second)
	handles := r.addNumbers(0, 1, 2, 3)
	r.landed(handles, 0, 1, 2, 3)

	// A job that times out alone is kept, though the next would go in.
	handles = append(handles, r.add(numberedJob{4, "slow"}, nil), r.add(numberedJob{N: 5}, nil))
	if left := r.undelivered(r.Flush(r.ctx)); left.Count != 2 {
		t.Errorf("Flush: %v", left)
	}
	db.exec(t, "DROP TRIGGER linger ON river_job")
	r.landed(handles, 0, 1, 2, 3, 4, 5)
}

// The trigger takes one job in each ten tries, which would be evidence against the others.
func TestRiverBatcherLosesNoJobToBackPressure(t *testing.T) {
	t.Parallel()
	r := plainBatcherRig(t, newPostgresDB(t), riverbatch.Config{MaxSize: 1})
	r.db.exec(t, `
		CREATE SEQUENCE tries;
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('tries') % 10 > 0 THEN RAISE 'the queue is full' USING ERRCODE = '53000'; END IF;
			RETURN NEW;
		END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON river_job FOR EACH ROW EXECUTE FUNCTION refuse()`)
	r.landed(r.addNumbers(0, 1, 2), 0, 1, 2)
}
