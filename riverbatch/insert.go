package riverbatch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/cause"
)

// An inserter makes one attempt at a time. Its errors steer the engine: Split
// where a job is at fault, and any other to have the same jobs tried again.
type inserter struct {
	client  Client
	dialect dialect
}

// An attempt is one call of InsertMany.
type attempt struct {
	token        string
	began, ended time.Time
	mayCommit    bool // the connection broke, so the transaction could still be open
}

// insert gives each entry a result, or returns why it could not.
func (in *inserter) insert(ctx context.Context, entries []*entry) error {
	if err := in.settleDoubts(ctx, entries); err != nil {
		return err
	}
	for slices.ContainsFunc(entries, unanswered) {
		// A job whose hook or encoder panics must not block those behind it.
		err := cause.Protect(func() error { return in.insertOnce(ctx, entries) })
		if err == nil {
			continue
		}
		switch blame(err) {
		case onDatabase:
			return err
		case onJob:
			for _, e := range entries {
				e.doubt = nil
			}
			return sheaf.Split(backoff.Permanent(err))
		}
		// An error of River's or a hook's, or a broken connection in a guise that
		// we do not know. A job is blamed only if the database answers meanwhile,
		// and the job then fails alone a second time.
		if lookupErr := in.settleDoubts(ctx, entries); lookupErr != nil {
			return errors.Join(err, lookupErr)
		}
		if first := entries[0]; slices.ContainsFunc(entries, unanswered) && (len(entries) > 1 || first.suspect) {
			return sheaf.Split(backoff.Permanent(err))
		}
		entries[0].suspect = true
	}
	return nil
}

func unanswered(e *entry) bool { return e.result == nil }

// insertOnce inserts the entries that have no result. The database refuses two
// equal unique jobs in one statement, so only the first of them is sent.
func (in *inserter) insertOnce(ctx context.Context, entries []*entry) error {
	var sent []*entry
	firsts, twins := map[string]*entry{}, map[*entry]*entry{}
	for _, e := range entries {
		if !unanswered(e) {
			continue
		}
		if likeness := e.likeness(); likeness != "" {
			if twins[e] = firsts[likeness]; twins[e] != nil {
				continue
			}
			firsts[likeness] = e
		}
		sent = append(sent, e)
	}

	a := &attempt{token: rand.Text(), began: time.Now()}
	params, opts := make([]river.InsertManyParams, len(sent)), make([]river.InsertOpts, len(sent))
	for i, e := range sent {
		e.doubt, e.index, opts[i] = a, i, e.marked(a, i)
		params[i] = river.InsertManyParams{Args: e.args, InsertOpts: &opts[i]}
	}
	results, err := in.client.InsertMany(ctx, params)
	if err != nil {
		a.ended, a.mayCommit = time.Now(), mayStillCommit(err)
		return err
	}
	if len(results) != len(sent) || slices.Contains(results, nil) {
		return fmt.Errorf("riverbatch: InsertMany gave %d results for %d jobs, or a nil one", len(results), len(sent))
	}
	for i, e := range sent {
		e.result, e.doubt = results[i], nil
	}
	for twin, first := range twins {
		// Without a key River is not enforcing uniqueness, and the twin goes next.
		if first != nil && len(first.result.Job.UniqueKey) > 0 {
			twin.result = &rivertype.JobInsertResult{Job: first.result.Job, UniqueSkippedAsDuplicate: true}
		}
	}
	return nil
}
