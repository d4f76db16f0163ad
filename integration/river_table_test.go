package integration

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/riverbatch"
)

const (
	refuseFunction = `CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'writes are frozen'; END $$;`
	dropRefusal    = "DROP TRIGGER refuse ON river_job"
)

func TestRiverBatcherOutlastsATableThatRefusesEveryJob(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name               string
		open               func(*testing.T) riverDB
		spoil, cause, mend string
	}{
		{
			"a trigger", newPostgresDB,
			refuseFunction + "CREATE TRIGGER refuse BEFORE INSERT ON river_job EXECUTE FUNCTION refuse()",
			"frozen", dropRefusal,
		},
		{
			"a trigger at the commit", newPostgresDB,
			refuseFunction + "CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON river_job INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()",
			"frozen", dropRefusal,
		},
		{
			"a constraint", newPostgresDB,
			"ALTER TABLE river_job ADD CONSTRAINT frozen CHECK (false)",
			"frozen", "ALTER TABLE river_job DROP CONSTRAINT frozen",
		},
		{
			"the sequence is behind IDs with gaps", newPostgresDB,
			"INSERT INTO river_job (id, kind, args, max_attempts) SELECT n, 'old', '{}', 1 FROM generate_series(1, 5000) n WHERE n % 3 > 0",
			"river_job_pkey", "DELETE FROM river_job WHERE kind = 'old'",
		},
		{
			"the sequence is used up", newPostgresDB,
			"SELECT setval('river_job_id_seq', 9223372036854775807)",
			"maximum value", "SELECT setval('river_job_id_seq', 1)",
		},
		{
			"a trigger on SQLite", newSQLiteDB,
			"CREATE TRIGGER refuse BEFORE INSERT ON river_job BEGIN SELECT raise(ABORT, 'writes are frozen'); END",
			"frozen", "DROP TRIGGER refuse",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			db := c.open(t)
			db.exec(t, c.spoil)
			r := plainBatcherRig(t, db, riverbatch.Config{})
			r.addNumbers(numbersBelow(500)...)
			r.awaitFailure(c.cause)
			db.exec(t, c.mend)
			r.must(r.Close(r.ctx))
			r.holds(numbersBelow(500)...)
		})
	}
}

func TestRiverBatcherOutlastsAHookThatRefusesEveryJob(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	hook := river.HookInsertBeginFunc(func(context.Context, *rivertype.JobInsertParams) error {
		if !mended.Load() {
			return errors.New("no key to sign with")
		}
		return nil
	})
	db := newPostgresDB(t)
	r := newBatcherRig(t, db, db.client(t, river.Config{Hooks: []rivertype.Hook{hook}}), riverbatch.Config{MaxSize: 5})
	r.addNumbers(numbersBelow(20)...)
	r.awaitFailure("no key")
	mended.Store(true)
	r.must(r.Close(r.ctx))
	r.holds(numbersBelow(20)...)
}

// A trigger after the insert does not fire for a duplicate, which so gets through.
func TestRiverBatcherTakesNoDuplicateAsEvidence(t *testing.T) {
	t.Parallel()
	r := plainBatcherRig(t, newPostgresDB(t), riverbatch.Config{MaxSize: 3})
	_, err := r.Insert(r.ctx, numberedJob{N: 0}, uniqueByArgs)
	r.must(err)
	r.db.exec(t, refuseFunction+"CREATE TRIGGER refuse AFTER INSERT ON river_job FOR EACH ROW EXECUTE FUNCTION refuse()")
	r.addNumbers(1, 2)
	duplicate := r.add(numberedJob{N: 0}, uniqueByArgs)
	if !r.result(duplicate).UniqueSkippedAsDuplicate {
		t.Error("the duplicate was inserted")
	}
	r.awaitFailure("frozen")
	r.db.exec(t, dropRefusal)
	r.must(r.Close(r.ctx))
	r.holds(0, 1, 2)
}

func TestRiverBatcherGivesUpAJobThatAConstraintSinglesOut(t *testing.T) {
	t.Parallel()
	r := plainBatcherRig(t, newPostgresDB(t), riverbatch.Config{})
	r.db.exec(t, "ALTER TABLE river_job ADD CONSTRAINT unlucky CHECK (args ->> 'N' <> '13')")
	r.addNumbers(12, 13, 14)
	if left := r.undelivered(r.Close(r.ctx)); len(left.Items) != 1 || left.Items[0].Args != (numberedJob{N: 13}) {
		t.Errorf("Close: %v, with %v", left, left.Items)
	}
	r.holds(12, 14)
}

// asHumbleRole returns the database as seen by a role with only the rights that
// Client.Insert needs, and a short lock timeout.
func (db riverDB) asHumbleRole(t *testing.T) riverDB {
	db.exec(t, strings.ReplaceAll(`
		CREATE ROLE $role LOGIN;
		ALTER ROLE $role SET lock_timeout = '10ms';
		GRANT SELECT, INSERT, UPDATE ON river_job TO $role;
		GRANT USAGE ON river_job_id_seq TO $role;
		REVOKE SELECT ON pg_stat_activity, pg_locks FROM PUBLIC`, "$role", db.name))
	db.source += "&user=" + db.name
	return db
}

func TestRiverBatcherNeedsNoRightToWatchTheServer(t *testing.T) {
	t.Parallel()
	db := newPostgresDB(t)
	far, proxy := db.proxied(t)
	r := newBatcherRig(t, db, far.asHumbleRole(t).client(t, river.Config{}), riverbatch.Config{}).within(20 * time.Second)

	lock, err := db.open(t).BeginTx(r.ctx, nil)
	r.must(err)
	_, err = lock.ExecContext(r.ctx, "LOCK river_job")
	r.must(err)
	handles := r.addNumbers(0, 1)
	if left := r.undelivered(r.Flush(r.ctx)); left.InDoubt != 0 || !strings.Contains(left.Error(), "55P03") {
		t.Errorf("Flush: %v, want a lock timeout and nothing in doubt", left)
	}
	r.must(lock.Rollback())
	r.landed(handles, 0, 1)

	proxy.Inject(once(isCommit, testbed.LoseReply))
	handles = append(handles, r.addNumbers(2)...)
	r.must(r.Flush(r.ctx))
	r.landed(handles, 0, 1, 2)
	if proxy.Faults() != 1 {
		t.Error("no reply was lost")
	}
}

func TestRiverBatcherWritesNothingThatItCouldNotCheck(t *testing.T) {
	t.Parallel()
	db := newPostgresDB(t)
	db.exec(t, "REVOKE EXECUTE ON FUNCTION pg_advisory_xact_lock(bigint) FROM PUBLIC")
	r := newBatcherRig(t, db, db.asHumbleRole(t).client(t, river.Config{}), smallTimedBatches).within(20 * time.Second)
	r.outlasts("pg_advisory_xact_lock", func() {
		r.holds()
		db.exec(t, "GRANT EXECUTE ON FUNCTION pg_advisory_xact_lock(bigint) TO PUBLIC")
	})
}

// A search by anything but the ID reads the whole of a table on SQLite.
func TestRiverBatcherSearchesNoTable(t *testing.T) {
	t.Parallel()
	db, spy := newSQLiteDB(t).spied()
	r := plainBatcherRig(t, db, riverbatch.Config{MaxSize: 101})
	spy.loseReply(errors.New("no reply"))
	numbers := numbersBelow(99)
	handles := r.addNumbers(numbers[:37]...)
	r.add(numberedJob{}, badPriority)
	handles = append(handles, r.addNumbers(numbers[37:]...)...)
	if left := r.undelivered(r.Flush(r.ctx)); left.Count != 1 {
		t.Errorf("Flush: %v", left)
	}
	r.landed(handles, numbers...)
	if got := spy.queries.Load(); got != 0 {
		t.Errorf("%d searches", got)
	}
}
