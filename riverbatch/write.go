package riverbatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/internal/cause"
)

// write gives each entry its result, and stops at the first failure.
func (in *inserter) write(ctx context.Context, entries []*entry) *failure {
	for _, e := range entries {
		if err := in.settle(ctx, e); err != nil {
			return &failure{err, unsettled}
		}
	}
	for left := notIn(entries); len(left) > 0; left = notIn(left) {
		var p plan
		err := cause.Protect(func() error {
			p = newPlan(left)
			return nil
		})
		if err != nil {
			return &failure{err, onJob}
		}
		for _, indexes := range p.calls {
			if failed := in.send(ctx, pick(left, indexes)); failed != nil {
				return failed
			}
		}
		answerTwins(left, p.twins)
	}
	return nil
}

func notIn(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), (*entry).isIn)
}

func pick(entries []*entry, indexes []int) []*entry {
	picked := make([]*entry, len(indexes))
	for n, i := range indexes {
		picked[n] = entries[i]
	}
	return picked
}

// answerTwins gives each twin the row of its first. If River is not enforcing
// uniqueness, the twin is left to be sent after all.
func answerTwins(entries []*entry, twins []twin) {
	for _, t := range twins {
		if job := entries[t.first].result.Job; len(job.UniqueKey) > 0 {
			entries[t.index].result = &rivertype.JobInsertResult{Job: job, UniqueSkippedAsDuplicate: true}
		}
	}
}

// send is transact, and then a first try at settling any doubt that it leaves.
func (in *inserter) send(ctx context.Context, entries []*entry) *failure {
	failed := in.transact(ctx, entries)
	if failed == nil {
		return nil
	}
	if err := in.settle(ctx, entries[0]); err != nil {
		return &failure{errors.Join(failed.err, err), unsettled}
	}
	if entries[0].isIn() {
		return nil
	}
	return failed
}

// transact makes one call to River, in a transaction of its own: the locks of an
// earlier call could block a hook for good. Only a failed commit leaves a doubt.
func (in *inserter) transact(ctx context.Context, entries []*entry) *failure {
	tx, err := in.begin(ctx)
	if err != nil {
		return &failure{err, onDatabase}
	}
	defer tx.end(ctx)
	lease := in.newLease()
	if err := in.database.hold(ctx, tx, lease); err != nil {
		return &failure{fmt.Errorf("riverbatch: preparing a transaction: %w", err), onDatabase}
	}

	began := time.Now()
	results, err := call(ctx, tx, entries)
	if err != nil {
		if invalid := validate(ctx, tx, entries); invalid != nil {
			return &failure{invalid, onJob}
		}
		// An early end of input may be a hook's, or the connection's. The rollback tells which.
		lost := tx.Rollback(ctx)
		in.allowForHooks(lease, began, errors.Join(err, lost))
		return &failure{err, blame(in.database, err, entries, lost == nil)}
	}

	c := &commit{lease, entries, results}
	if err := tx.Commit(ctx); err != nil {
		entries[0].doubt = c
		in.allowForHooks(lease, began, err)
		return &failure{fmt.Errorf("riverbatch: committing: %w", err), blame(in.database, err, entries, false)}
	}
	c.answer()
	return nil
}

// call gives River the entries, and returns a result for each.
func call(ctx context.Context, tx transaction, entries []*entry) (results []*rivertype.JobInsertResult, err error) {
	err = cause.Protect(func() (err error) {
		results, err = tx.insertMany(ctx, paramsOf(entries))
		return err
	})
	if err == nil && (len(results) != len(entries) || slices.ContainsFunc(results, lacksJob)) {
		return nil, fmt.Errorf("riverbatch: middleware gave %d results for %d jobs, or an empty one", len(results), len(entries))
	}
	return results, err
}

func lacksJob(result *rivertype.JobInsertResult) bool { return result == nil || result.Job == nil }
