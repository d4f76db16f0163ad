package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/riverbatch"
)

func TestRiverBatchersWithTheSameUniqueJobsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	db := newPostgresDB(t)
	// Slow rows make sure that the inserts overlap.
	db.exec(t, `
		CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.001); RETURN NEW; END $$;
		CREATE TRIGGER linger BEFORE INSERT ON river_job FOR EACH ROW EXECUTE FUNCTION linger()`)
	var rigs []batcherRig
	for process := range uint64(3) {
		r := plainBatcherRig(t, db, riverbatch.Config{MaxSize: 101})
		random := rand.New(rand.NewPCG(process, 0))
		for _, n := range random.Perm(100) {
			r.add(numberedJob{Note: fmt.Sprint(random.Int()), N: n}, uniqueByArgs)
		}
		rigs = append(rigs, r)
	}
	var closing sync.WaitGroup
	for _, r := range rigs {
		closing.Go(func() {
			if err := r.Close(r.ctx); err != nil || r.Stats().Retries != 0 {
				t.Errorf("Close: %v, after %d retries", err, r.Stats().Retries)
			}
		})
	}
	closing.Wait()
	rigs[0].holds(numbersBelow(100)...)
}

// A sealedJob has middleware that rewrites every job that it is shown.
type sealedJob struct {
	N    int
	Seal string
}

func (j sealedJob) Kind() string { return "sealed_" + j.Seal }

func (j sealedJob) Plugins() []rivertype.Plugin {
	seal := func(ctx context.Context, jobs []*rivertype.JobInsertParams, insert func(context.Context) ([]*rivertype.JobInsertResult, error)) ([]*rivertype.JobInsertResult, error) {
		for _, job := range jobs {
			job.EncodedArgs = fmt.Appendf(nil, `{%q:%s}`, j.Seal, job.EncodedArgs)
			job.Queue = j.Seal
		}
		return insert(ctx)
	}
	return []rivertype.Plugin{river.JobInsertMiddlewareFunc(seal)}
}

func TestRiverBatcherStoresEachJobAsInsertWould(t *testing.T) {
	t.Parallel()
	describe := func(job *rivertype.JobRow) string {
		var metadata map[string]json.RawMessage
		err := json.Unmarshal(job.Metadata, &metadata)
		delete(metadata, riverdriver.UniqueInsertMetadataKey)
		return fmt.Sprintf("%s in %s: %s %s %v", job.Kind, job.Queue, job.EncodedArgs, metadata, err)
	}
	onBothDatabases(t, func(t *testing.T, db riverDB) {
		client := db.client(t, river.Config{})
		r := newBatcherRig(t, db, client, riverbatch.Config{})
		jobs := []river.JobArgs{numberedJob{N: 0}, sealedJob{1, "wax"}, sealedJob{2, "lead"}, numberedJob{N: 3}, sealedJob{4, "wax"}}
		var handles []insertHandle
		for _, args := range jobs {
			handles = append(handles, r.add(args, nil))
		}
		r.must(r.Flush(r.ctx))
		for i, args := range jobs {
			stored, err := client.JobGet(r.ctx, r.result(handles[i]).Job.ID)
			r.must(err)
			single, err := client.Insert(r.ctx, args, nil)
			r.must(err)
			if got, want := describe(stored), describe(single.Job); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	})
}
