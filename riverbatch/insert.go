package riverbatch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/marks"
)

// An inserter makes one attempt at a time, in one transaction. Its errors tell the
// engine what to do next: see verdict.
type inserter struct {
	table
	lastTook       time.Duration // the hooks and statements of the last attempt
	onlyDuplicates bool          // the last attempt succeeded without writing a job
}

// insert returns a result for each entry, or why there are none.
func (in *inserter) insert(ctx context.Context, entries []*entry) ([]*rivertype.JobInsertResult, error) {
	first := entries[0]
	if first.doubt != nil {
		if results, err := in.settle(ctx, first); results != nil || err != nil {
			return results, err
		}
	}
	results, failure := in.transact(ctx, entries)
	if failure == nil {
		in.onlyDuplicates = !slices.ContainsFunc(results, isNew)
		return results, nil
	}
	if first.doubt != nil {
		results, err := in.settle(ctx, first)
		if err != nil {
			return nil, errors.Join(failure.err, err)
		}
		if results != nil {
			return results, nil
		}
	}
	return nil, in.verdict(failure)
}

func isNew(result *rivertype.JobInsertResult) bool { return !result.UniqueSkippedAsDuplicate }

// settle ends the doubt on e. It returns the results if the commit took effect.
func (in *inserter) settle(ctx context.Context, e *entry) ([]*rivertype.JobInsertResult, error) {
	c := e.doubt
	committed, err := in.tookEffect(ctx, c)
	if err != nil {
		return nil, err
	}
	e.doubt = nil
	if !committed {
		return nil, nil
	}
	in.onlyDuplicates = false
	return c.results, nil
}

// A failure is how a transaction went wrong.
type failure struct {
	err     error
	culprit culprit
}

// verdict marks the error of a transaction that is known not to have committed.
func (in *inserter) verdict(f *failure) error {
	err := marks.Undone(f.err)
	if f.culprit == onJob {
		return sheaf.Split(backoff.Permanent(err))
	}
	// The engine takes any success as evidence against a job that fails. But a
	// table that refuses all new rows still skips duplicates. After those, an
	// ordinary failure makes the engine look for new evidence.
	if f.culprit == onEither && !in.onlyDuplicates {
		return sheaf.Split(err)
	}
	in.onlyDuplicates = false
	return err
}

// leastSilence is about how long a dead connection holds up the jobs behind it.
const leastSilence = 3 * time.Second

// newLease allows for slow hooks, which run while the transaction is silent. If
// the server ends one attempt for that, the next is given more time.
func (in *inserter) newLease() lease {
	return lease{key: rand.Int64(), silence: leastSilence + 2*in.lastTook.Truncate(time.Second)}
}

// transact inserts entries. Only if the commit itself fails does it leave a doubt.
func (in *inserter) transact(ctx context.Context, entries []*entry) ([]*rivertype.JobInsertResult, *failure) {
	tx, err := in.begin(ctx)
	if err != nil {
		return nil, &failure{err, onDatabase}
	}
	defer tx.end(ctx)
	lease := in.newLease()
	if err := in.database.hold(ctx, tx, lease); err != nil {
		return nil, &failure{fmt.Errorf("riverbatch: preparing a transaction: %w", err), onDatabase}
	}

	began := time.Now()
	results, failed := in.write(ctx, tx, entries)
	in.lastTook = time.Since(began)
	if failed != nil {
		return nil, failed
	}

	if err := tx.Commit(ctx); err != nil {
		entries[0].doubt = &commit{lease, results}
		return nil, &failure{fmt.Errorf("riverbatch: committing: %w", err), blame(in.database, err, entries)}
	}
	return results, nil
}
