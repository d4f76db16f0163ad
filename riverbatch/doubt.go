package riverbatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/backoff"
)

// settleDoubts finds out whether the failed insert of entries was committed all
// the same, and if so gives them their results.
func (in *inserter) settleDoubts(ctx context.Context, entries []*entry) error {
	var a *attempt
	doubted := map[int]*entry{}
	for _, e := range entries {
		if e.doubt != nil {
			a, doubted[e.index] = e.doubt, e
		}
	}
	if a == nil {
		return nil
	}
	jobs, err := in.jobsOf(ctx, a)
	if err != nil {
		return fmt.Errorf("riverbatch: checking whether the last insert was committed: %w", err)
	}
	for _, job := range jobs {
		var metadata struct {
			Mark [2]json.RawMessage `json:"sheaf_insert"`
		}
		var index int
		if err := errors.Join(json.Unmarshal(job.Metadata, &metadata), json.Unmarshal(metadata.Mark[1], &index)); err != nil {
			return fmt.Errorf("riverbatch: the mark of job %d: %w", job.ID, err)
		}
		if e := doubted[index]; e != nil {
			e.result = &rivertype.JobInsertResult{Job: job}
		}
	}
	for _, e := range doubted {
		e.doubt = nil
	}
	return nil
}

const maxPage = 10_000 // River's limit

// jobsOf returns the jobs that an attempt wrote.
func (in *inserter) jobsOf(ctx context.Context, a *attempt) (jobs []*rivertype.JobRow, err error) {
	if err := in.findDialect(ctx); err != nil {
		return nil, err
	}
	query := river.NewJobListParams().First(maxPage)
	if in.dialect == sqlite {
		query = query.Where("json_extract(metadata, '$."+markKey+"[0]') = @token", river.NamedArgs{"token": a.token})
	} else {
		query = query.Metadata(`{"` + markKey + `":["` + a.token + `"]}`)
		if err := in.awaitEnd(ctx, a); err != nil {
			return nil, err
		}
	}
	for {
		page, err := in.client.JobList(ctx, query)
		if err != nil {
			return nil, err
		}
		if jobs = append(jobs, page.Jobs...); len(page.Jobs) < maxPage {
			return jobs, nil
		}
		query = query.After(page.LastCursor)
	}
}

// stillOpen fails, naming a backend, while any transaction that could be ours
// is open: one of this role that began in the given span and has written jobs.
// JobList is River's only stable way to run SQL, and an error is the only
// answer that needs no row.
const stillOpen = `(
	SELECT max('riverbatch is waiting for the transaction of backend ' || a.pid)
	FROM pg_stat_activity a
	JOIN pg_locks l ON l.pid = a.pid AND l.mode = 'RowExclusiveLock' AND l.database = a.datid
	JOIN pg_class c ON c.oid = l.relation AND c.relname = 'river_job'
	WHERE a.datname = current_database() AND a.usename = session_user
	AND coalesce(extract(epoch FROM clock_timestamp() - a.xact_start)::float8 BETWEEN @youngest::float8 AND @oldest::float8, true)
)::int = 0`

// queryTime bounds how much later than ours the server's "now" is.
const queryTime = 2 * time.Second

// awaitEnd returns once a's transaction has ended. A commit can be slow, or
// still be on its way, and looking for its jobs before then proves nothing.
func (in *inserter) awaitEnd(ctx context.Context, a *attempt) error {
	if !a.mayCommit {
		return nil
	}
	briefly := backoff.Policy{
		Attempts: 8, Initial: 2 * time.Millisecond,
		RetryIf: func(err error, _ int) bool { return sqlClass(err) == "22" },
	}
	_, err := backoff.Do(ctx, briefly, func(ctx context.Context) (*river.JobListResult, error) {
		ctx, stop := context.WithTimeout(ctx, queryTime)
		defer stop()
		return in.client.JobList(ctx, river.NewJobListParams().Where(stillOpen, river.NamedArgs{
			"youngest": time.Since(a.ended).Seconds(),
			"oldest":   (time.Since(a.began) + queryTime).Seconds(),
		}))
	})
	return err
}

type dialect int

const (
	postgres dialect = iota + 1
	sqlite
)

// findDialect asks the database, since River's stable API does not tell.
func (in *inserter) findDialect(ctx context.Context) error {
	ask := func(d dialect, condition string) (err error) {
		if in.dialect == 0 {
			if _, err = in.client.JobList(ctx, river.NewJobListParams().Where(condition)); err == nil {
				in.dialect = d
			}
		}
		return err
	}
	err := errors.Join(ask(postgres, "pg_backend_pid() = 0"), ask(sqlite, "id = 0 AND sqlite_version() = ''"))
	if in.dialect == 0 {
		return err
	}
	return nil
}
