package riverbatch

import (
	"context"
	"fmt"
	"slices"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/internal/cause"
)

// write inserts entries within tx, and returns a result for each.
func (t table) write(ctx context.Context, tx transaction, entries []*entry) ([]*rivertype.JobInsertResult, *failure) {
	results := make([]*rivertype.JobInsertResult, len(entries))
	left := make([]int, len(entries))
	for i := range left {
		left[i] = i
	}
	for len(left) > 0 {
		var p plan
		err := cause.Protect(func() error {
			p = newPlan(entries, left)
			return nil
		})
		if err != nil {
			return nil, &failure{err, onJob}
		}
		for _, indexes := range p.calls {
			if failed := t.call(ctx, tx, entries, indexes, results); failed != nil {
				return nil, failed
			}
		}
		left = answerTwins(p.twins, results)
	}
	return results, nil
}

// call gives River the entries with the given indexes, and fills in their results.
func (t table) call(ctx context.Context, tx transaction, entries []*entry, indexes []int, results []*rivertype.JobInsertResult) *failure {
	sent := make([]*entry, len(indexes))
	for n, i := range indexes {
		sent[n] = entries[i]
	}
	var got []*rivertype.JobInsertResult
	err := cause.Protect(func() (err error) {
		got, err = tx.insertMany(ctx, paramsOf(sent))
		return err
	})
	if err != nil {
		if invalid := validate(ctx, tx, sent); invalid != nil {
			return &failure{invalid, onJob}
		}
		return &failure{err, blame(t.database, err, sent)}
	}
	if len(got) != len(sent) || slices.ContainsFunc(got, lacksJob) {
		return &failure{fmt.Errorf("riverbatch: middleware gave %d results for %d jobs, or an empty one", len(got), len(sent)), onEither}
	}
	for n, i := range indexes {
		results[i] = got[n]
	}
	return nil
}

func lacksJob(result *rivertype.JobInsertResult) bool { return result == nil || result.Job == nil }

// answerTwins gives each twin the row of its first. It returns those that must be
// sent after all, because River is not enforcing uniqueness.
func answerTwins(twins []twin, results []*rivertype.JobInsertResult) (left []int) {
	for _, t := range twins {
		job := results[t.first].Job
		if len(job.UniqueKey) == 0 {
			left = append(left, t.index)
			continue
		}
		results[t.index] = &rivertype.JobInsertResult{Job: job, UniqueSkippedAsDuplicate: true}
	}
	return left
}
