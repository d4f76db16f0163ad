package integration

import (
	"context"
	"crypto/sha256"
	"testing"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/riverbatch"
)

// A tenantJob has a field that only a hook can see.
type tenantJob struct {
	numberedJob
	Tenant string `json:"-"`
}

func TestRiverBatcherMergesNoJobsThatAHookTellsApart(t *testing.T) {
	t.Parallel()
	cfg := withHook(func(_ context.Context, job *rivertype.JobInsertParams) error {
		key := sha256.Sum256(append([]byte(job.Args.(tenantJob).Tenant), job.UniqueKey...))
		job.UniqueKey = key[:]
		return nil
	})
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		r := newBatcherRig(t, db, db.client(t, cfg), riverbatch.Config{})
		for _, tenant := range []string{"a", "b", "a", "b"} {
			r.add(tenantJob{numberedJob{N: 1}, tenant}, uniqueByArgs)
		}
		r.must(r.Close(r.ctx))
		r.holds(1, 1)
	})
}
