package integration

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/riverbatch"
)

// recordIdleLimit has each job keep the limit of its transaction. A job with the
// note "wait" first spends a while in the server, as it would on a lock.
const recordIdleLimit = `
	CREATE FUNCTION record_limit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF NEW.args ->> 'Note' = 'wait' THEN PERFORM pg_sleep(1.1); END IF;
		NEW.metadata = jsonb_build_object('Limit', current_setting('idle_in_transaction_session_timeout'));
		RETURN NEW;
	END $$;
	CREATE TRIGGER record_limit BEFORE INSERT ON river_job FOR EACH ROW EXECUTE FUNCTION record_limit()`

func (r batcherRig) insertsWithIdleLimit(job numberedJob, want string) {
	r.t.Helper()
	result, err := r.Insert(r.ctx, job, nil)
	r.must(err)
	var got struct{ Limit string }
	r.must(json.Unmarshal(result.Job.Metadata, &got))
	if got.Limit != want {
		r.t.Errorf("job %d had an idle limit of %s, want %s", job.N, got.Limit, want)
	}
}

// To the server, a slow hook looks like a dead connection.
func TestRiverBatcherMakesTimeOnlyForASlowHook(t *testing.T) {
	t.Parallel()
	cfg := withHook(func(_ context.Context, job *rivertype.JobInsertParams) error {
		if job.Args.(numberedJob).Note == "slow" {
			time.Sleep(3200 * time.Millisecond)
		}
		return nil
	})
	db := newPostgresDB(t)
	db.exec(t, recordIdleLimit)
	r := newBatcherRig(t, db, db.client(t, cfg), riverbatch.Config{}).within(30 * time.Second)
	r.insertsWithIdleLimit(numberedJob{0, "wait"}, "3s")
	r.insertsWithIdleLimit(numberedJob{N: 1}, "3s")
	r.insertsWithIdleLimit(numberedJob{2, "slow"}, "6s")
	r.insertsWithIdleLimit(numberedJob{N: 3}, "6s")
	r.insertsWithIdleLimit(numberedJob{N: 4}, "6s")
	r.holds(0, 1, 2, 3, 4)
}
