package riverbatch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

// Client stands for a *river.Client of either transaction type, pgx.Tx or *sql.Tx.
// Anything else is refused, a wrapper too: inserting exactly once takes a
// transaction from the client's driver.
type Client interface {
	InsertMany(ctx context.Context, params []river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
	JobList(ctx context.Context, params *river.JobListParams) (*river.JobListResult, error)
}

var errNilClient = errors.New("riverbatch: the client is nil")

// A table is where a River client keeps its jobs.
type table struct {
	database database
	schema   string
	begin    func(context.Context) (transaction, error)
}

// A transaction hides the driver's type for one.
type transaction struct {
	riverdriver.ExecutorTx
	insertMany func(context.Context, []river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
}

func tableOf(client Client) (table, error) {
	switch client := client.(type) {
	case nil:
		return table{}, errNilClient
	case *river.Client[pgx.Tx]:
		return tableBehind(client)
	case *river.Client[*sql.Tx]:
		return tableBehind(client)
	}
	return table{}, fmt.Errorf("riverbatch: the client is a %T, not a *river.Client for pgx or database/sql", client)
}

func tableBehind[Tx any](client *river.Client[Tx]) (table, error) {
	if client == nil {
		return table{}, errNilClient
	}
	driver := client.Driver()
	if !driver.PoolIsSet() {
		return table{}, errors.New("riverbatch: the client's driver has no pool")
	}
	t := table{schema: client.Schema()}
	switch name := driver.DatabaseName(); name {
	case riverdriver.DatabaseNamePostgres:
		t.database = postgres{}
	case riverdriver.DatabaseNameSQLite:
		t.database = sqlite{t.schema}
	default:
		return table{}, fmt.Errorf("riverbatch: a lost commit cannot be checked on the database %q", name)
	}
	t.begin = func(ctx context.Context) (transaction, error) {
		tx, err := driver.GetExecutor().Begin(ctx)
		if err != nil {
			return transaction{}, fmt.Errorf("riverbatch: beginning a transaction: %w", err)
		}
		insertMany := func(ctx context.Context, params []river.InsertManyParams) ([]*rivertype.JobInsertResult, error) {
			return client.InsertManyTx(ctx, driver.UnwrapTx(tx), params)
		}
		return transaction{tx, insertMany}, nil
	}
	return t, nil
}

// end rolls tx back, unless it has been committed.
func (tx transaction) end(ctx context.Context) {
	_ = tx.Rollback(ctx) // If that fails, the connection is closed, to the same effect.
}
