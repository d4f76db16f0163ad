package integration

import (
	"context"
	"sync/atomic"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

// A spy watches a client's driver, and can stand in for its next commit.
type spy struct {
	transactions           atomic.Int64
	queries, failedQueries atomic.Int64 // of JobList
	nextCommit             atomic.Pointer[commitFunc]
	loseRollback           atomic.Bool
}

type commitFunc func(ctx context.Context, tx riverdriver.ExecutorTx) error

// spied returns the same database, for clients that a new spy watches.
func (db riverDB) spied() (riverDB, *spy) {
	db.spy = new(spy)
	return db, db.spy
}

func (s *spy) replaceCommit(commit commitFunc) { s.nextCommit.Store(&commit) }

// loseReply has the next commit take effect and return lost.
func (s *spy) loseReply(lost error) {
	s.replaceCommit(func(ctx context.Context, tx riverdriver.ExecutorTx) error {
		if err := tx.Commit(ctx); err != nil {
			return err
		}
		return lost
	})
}

func spyOn[Tx any](driver riverdriver.Driver[Tx], s *spy) riverdriver.Driver[Tx] {
	if s == nil {
		return driver
	}
	return spiedDriver[Tx]{driver, s}
}

type spiedDriver[Tx any] struct {
	riverdriver.Driver[Tx]
	spy *spy
}

func (d spiedDriver[Tx]) GetExecutor() riverdriver.Executor {
	return spiedExecutor{d.Driver.GetExecutor(), d.spy}
}

func (d spiedDriver[Tx]) UnwrapTx(tx riverdriver.ExecutorTx) Tx {
	return d.Driver.UnwrapTx(tx.(spiedTx).ExecutorTx)
}

type spiedExecutor struct {
	riverdriver.Executor
	spy *spy
}

func (e spiedExecutor) Begin(ctx context.Context) (riverdriver.ExecutorTx, error) {
	e.spy.transactions.Add(1)
	tx, err := e.Executor.Begin(ctx)
	return spiedTx{tx, e.spy}, err
}

func (e spiedExecutor) JobList(ctx context.Context, params *riverdriver.JobListParams) ([]*rivertype.JobRow, error) {
	e.spy.queries.Add(1)
	found, err := e.Executor.JobList(ctx, params)
	if err != nil {
		e.spy.failedQueries.Add(1)
	}
	return found, err
}

type spiedTx struct {
	riverdriver.ExecutorTx
	spy *spy
}

func (tx spiedTx) Commit(ctx context.Context) error {
	if commit := tx.spy.nextCommit.Swap(nil); commit != nil {
		return (*commit)(ctx, tx.ExecutorTx)
	}
	return tx.ExecutorTx.Commit(ctx)
}

func (tx spiedTx) Rollback(ctx context.Context) error {
	if tx.spy.loseRollback.Swap(false) {
		return nil
	}
	return tx.ExecutorTx.Rollback(ctx)
}
