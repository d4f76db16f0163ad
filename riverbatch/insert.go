package riverbatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/marks"
)

// An inserter makes one attempt at a time. Its errors tell the engine what to do
// next: see verdict and partial.
type inserter struct {
	table
	silence time.Duration // for each lease; zero means leastSilence

	// falseEvidence is set while the engine's latest success wrote no job. The
	// engine takes any success as proof that the table works, and so as evidence
	// against a job that fails. But a table that refuses all new rows still skips
	// duplicates.
	falseEvidence bool
}

// insert returns a result for each entry that is in, and why the others are not.
func (in *inserter) insert(ctx context.Context, entries []*entry) ([]*rivertype.JobInsertResult, error) {
	failed := in.write(ctx, entries)
	if !slices.ContainsFunc(entries, (*entry).isIn) {
		return nil, in.verdict(failed, entries)
	}
	results := make([]*rivertype.JobInsertResult, len(entries))
	for i, e := range entries {
		results[i] = e.result
	}
	in.falseEvidence = !slices.ContainsFunc(results, isNew)
	if failed != nil {
		return results, partial(failed, entries)
	}
	return results, nil
}

func isNew(result *rivertype.JobInsertResult) bool {
	return result != nil && !result.UniqueSkippedAsDuplicate
}

// A failure is how a transaction went wrong.
type failure struct {
	err     error
	culprit culprit
}

// verdict marks the error of an attempt that has no result.
func (in *inserter) verdict(f *failure, entries []*entry) error {
	err := marks.Undone(f.err)
	switch {
	case f.culprit == unsettled:
		return f.err
	case f.culprit == onJob, len(entries) == 1 && goesToCaller(f, entries[0]):
		return sheaf.Split(backoff.Permanent(err))
	case f.culprit == onTime && len(entries) > 1:
		return sheaf.Split(err) // Only a lone job can be given up for a Split.
	case f.culprit == onTime, f.culprit == onDatabase, in.falseEvidence:
		// A failure without Split makes the engine discard its evidence.
		in.falseEvidence = false
		return err
	}
	return sheaf.Split(err)
}

// longestFreeze is how long an Insert waits for a trigger or constraint to relent.
const longestFreeze = 10 * time.Second

// goesToCaller takes note that e has failed alone, and reports whether its Insert
// should return that. It needs no evidence: a caller who gets the error still has the job.
func goesToCaller(f *failure, e *entry) bool {
	if e.awaited == nil || !e.awaited() {
		return false
	}
	if f.culprit != onTable {
		return f.culprit == onHook
	}
	if e.refusedAt.IsZero() {
		e.refusedAt = time.Now()
	}
	return time.Since(e.refusedAt) >= longestFreeze
}

// partial fails the entries that are not in. The engine brings those back by
// themselves, and only then can it halve them, so this error blames none.
func partial(f *failure, entries []*entry) error {
	err := f.err
	if f.culprit == onJob {
		err = errors.New(err.Error()) // A hook's Permanent would cost them all.
	}
	if f.culprit != unsettled {
		err = marks.Undone(err)
	}
	errs := make(map[int]error)
	for i, e := range entries {
		if !e.isIn() {
			errs[i] = err
		}
	}
	return &sheaf.PartialError{Errs: errs}
}
