package riverbatch

import (
	"context"
	"database/sql"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

// An idleQueue is a River driver that takes jobs, and lists them as waiting for ever.
type idleQueue struct {
	riverdriver.Driver[*sql.Tx]
	name              string
	noPool            bool
	down              error
	inserted, queries atomic.Int64
}

func newIdleQueue() *idleQueue { return &idleQueue{name: riverdriver.DatabaseNameSQLite} }

func (q *idleQueue) client(t *testing.T) *river.Client[*sql.Tx] {
	client, err := river.NewClient(q, &river.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (q *idleQueue) DatabaseName() string                          { return q.name }
func (q *idleQueue) PoolIsSet() bool                               { return !q.noPool }
func (q *idleQueue) SupportsListenNotify() bool                    { return false }
func (q *idleQueue) GetExecutor() riverdriver.Executor             { return idleExecutor{queue: q} }
func (q *idleQueue) UnwrapExecutor(*sql.Tx) riverdriver.ExecutorTx { return idleExecutor{queue: q} }
func (q *idleQueue) UnwrapTx(riverdriver.ExecutorTx) *sql.Tx       { return nil }

func (q *idleQueue) SQLFragmentColumnIn(column string, values any) (string, any, error) {
	return "@" + column, values, nil
}

type idleExecutor struct {
	riverdriver.ExecutorTx
	queue *idleQueue
}

func (e idleExecutor) Begin(context.Context) (riverdriver.ExecutorTx, error) { return e, e.queue.down }
func (idleExecutor) Commit(context.Context) error                            { return nil }
func (idleExecutor) Rollback(context.Context) error                          { return nil }

func (e idleExecutor) JobInsertFastMany(context.Context, *riverdriver.JobInsertFastManyParams) ([]*riverdriver.JobInsertFastResult, error) {
	return []*riverdriver.JobInsertFastResult{{Job: &rivertype.JobRow{ID: e.queue.inserted.Add(1)}}}, nil
}

func (e idleExecutor) JobList(context.Context, *riverdriver.JobListParams) (jobs []*rivertype.JobRow, _ error) {
	e.queue.queries.Add(1)
	for id := range e.queue.inserted.Load() {
		jobs = append(jobs, &rivertype.JobRow{ID: id + 1})
	}
	return jobs, nil
}

func TestNewRefusesAClientThatCannotBeSure(t *testing.T) {
	type wrapper struct{ *river.Client[*sql.Tx] }
	for mention, client := range map[string]Client{
		"is nil":  (*river.Client[*sql.Tx])(nil),
		"wrapper": wrapper{newIdleQueue().client(t)},
		"no pool": (&idleQueue{name: riverdriver.DatabaseNamePostgres, noPool: true}).client(t),
		"mysql":   (&idleQueue{name: "mysql"}).client(t),
	} {
		if _, err := New(client, Config{}); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a mention of %q", err, mention)
		}
	}
}
