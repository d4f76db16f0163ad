package riverbatch

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

// A commit is what a transaction had written when it was asked to commit.
type commit struct {
	lease   lease
	entries []*entry
	results []*rivertype.JobInsertResult
}

// answer is for a commit that took effect.
func (c *commit) answer() {
	for i, e := range c.entries {
		e.result = c.results[i]
	}
}

// settle ends the doubt on e, if it has one.
func (t table) settle(ctx context.Context, e *entry) error {
	if e.doubt == nil {
		return nil
	}
	committed, err := t.tookEffect(ctx, e.doubt)
	if err != nil {
		return err
	}
	if committed {
		e.doubt.answer()
	}
	e.doubt = nil
	return nil
}

// newJobs returns by ID the rows that exist only if c took effect.
func (c *commit) newJobs() map[int64]*rivertype.JobRow {
	jobs := make(map[int64]*rivertype.JobRow)
	for _, result := range c.results {
		if !result.UniqueSkippedAsDuplicate {
			jobs[result.Job.ID] = result.Job
		}
	}
	return jobs
}

// tookEffect finds out whether a commit that returned an error was made all the
// same. It can be slow, or still be on its way, so a look at the table proves
// nothing until the transaction has ended. After that, one row stands for all.
func (t table) tookEffect(ctx context.Context, c *commit) (bool, error) {
	written := c.newJobs()
	if len(written) == 0 {
		return false, nil // Duplicates can safely be sent again.
	}
	tx, err := t.begin(ctx)
	if err != nil {
		return false, err
	}
	defer tx.end(ctx)
	if err := t.database.awaitEnd(ctx, tx, c.lease); err != nil {
		return false, fmt.Errorf("riverbatch: waiting for a commit in doubt: %w", err)
	}
	const idsPerQuery = 500 // SQLite takes each as a parameter, and may allow only 999.
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(written)), idsPerQuery) {
		found, err := tx.JobGetByIDMany(ctx, &riverdriver.JobGetByIDManyParams{ID: ids, Schema: t.schema})
		if err != nil {
			return false, fmt.Errorf("riverbatch: looking for the jobs of a commit in doubt: %w", err)
		}
		if slices.ContainsFunc(found, func(job *rivertype.JobRow) bool { return isSameJob(job, written[job.ID]) }) {
			return true, nil
		}
	}
	return false, nil
}

// isSameJob compares rows with one ID, which Postgres can give out again after a
// crash, and SQLite after a rollback. Postgres has the time of creation to the
// microsecond. SQLite's is coarser, but there River gives each row a random nonce.
func isSameJob(a, b *rivertype.JobRow) bool {
	nonceA, _ := riverdriver.UniqueInsertMetadataNonce(a.Metadata)
	nonceB, _ := riverdriver.UniqueInsertMetadataNonce(b.Metadata)
	return a.CreatedAt.Equal(b.CreatedAt) && nonceA == nonceB
}
