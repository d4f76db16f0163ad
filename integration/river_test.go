package integration

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	_ "modernc.org/sqlite"

	"github.com/sheaf/sheaf/integration/testbed"
	"github.com/sheaf/sheaf/riverbatch"
)

// sharedPostgres is started by the first test that needs it.
var sharedPostgres struct {
	once   sync.Once
	server *testbed.Postgres
	err    error
}

func TestMain(m *testing.M) {
	code := m.Run()
	if sharedPostgres.server != nil {
		sharedPostgres.server.Close()
	}
	os.Exit(code)
}

// riverClient is a *river.Client without its transaction type.
type riverClient interface {
	riverbatch.Client
	Insert(ctx context.Context, args river.JobArgs, opts *river.InsertOpts) (*rivertype.JobInsertResult, error)
	JobGet(ctx context.Context, id int64) (*rivertype.JobRow, error)
	JobCancel(ctx context.Context, id int64) (*rivertype.JobRow, error)
	JobDelete(ctx context.Context, id int64) (*rivertype.JobRow, error)
	JobRetry(ctx context.Context, id int64) (*rivertype.JobRow, error)
	Subscribe(kinds ...river.EventKind) (<-chan *river.Event, func())
	Start(ctx context.Context) error
	Stop(ctx context.Context) error
	StopAndCancel(ctx context.Context) error
}

// riverDriver is the way in which a client reaches its database.
type riverDriver string

const (
	viaSQLite      riverDriver = "sqlite"
	viaPgx         riverDriver = "pgx"
	viaDatabaseSQL riverDriver = "databasesql" // to Postgres
)

// A riverDB is a database with River's tables.
type riverDB struct {
	driver riverDriver
	source string // the connection string

	server *testbed.Postgres // nil for SQLite
	name   string            // in the server

	spy              *spy // may be nil
	spareConnections int  // beyond the usual, for database/sql
}

// onBothDatabases runs test on an empty SQLite and an empty Postgres database.
func onBothDatabases(t *testing.T, test func(t *testing.T, db riverDB)) {
	t.Run("sqlite", func(t *testing.T) { test(t, newSQLiteDB(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, newPostgresDB(t)) })
}

// migratedSQLite is the content of the first database, which is quicker to copy
// than to make again.
var migratedSQLite atomic.Pointer[[]byte]

func newSQLiteDB(t *testing.T) riverDB {
	t.Helper()
	path := filepath.Join(t.TempDir(), "river.db")
	db := riverDB{driver: viaSQLite, source: "file:" + path + "?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_txlock=immediate"}
	if content := migratedSQLite.Load(); content != nil {
		if err := os.WriteFile(path, *content, 0o600); err != nil {
			t.Fatal(err)
		}
		return db
	}
	pool := db.open(t)
	migrateRiver(t, riversqlite.New(pool))
	pool.Close() // moves the write-ahead log into the file
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	migratedSQLite.Store(&content)
	return db
}

// newPostgresDB makes a database in the shared server, which must not be restarted.
func newPostgresDB(t *testing.T) riverDB {
	t.Helper()
	shared := &sharedPostgres
	shared.once.Do(func() { shared.server, shared.err = testbed.StartPostgres() })
	testbed.RequirePostgres(t, shared.err)
	return newPostgresDBIn(t, shared.server)
}

func newPostgresDBIn(t *testing.T, server *testbed.Postgres) riverDB {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if err := server.Exec("CREATE DATABASE " + name); err != nil {
		t.Fatal(err)
	}
	db := riverDB{driver: viaPgx, source: testbed.PostgresURL(server.Addr(), name), server: server, name: name}
	migrateRiver(t, riverpgxv5.New(db.pool(t)))
	return db
}

func migrateRiver[Tx any](t *testing.T, driver riverdriver.Driver[Tx]) {
	t.Helper()
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// proxied returns the same Postgres database, as seen through a new proxy.
func (db riverDB) proxied(t *testing.T) (riverDB, *testbed.Proxy) {
	proxy := testbed.NewProxy(t, db.server.Addr())
	db.source = testbed.PostgresURL(proxy.Addr(), db.name)
	return db, proxy
}

// open connects until the test ends.
func (db riverDB) open(t *testing.T) *sql.DB {
	t.Helper()
	name, connections := "pgx", 8
	if db.driver == viaSQLite {
		name, connections = "sqlite", 1
	}
	pool, err := sql.Open(name, db.source)
	if err != nil {
		t.Fatal(err)
	}
	pool.SetMaxOpenConns(connections + db.spareConnections)
	t.Cleanup(func() { pool.Close() })
	return pool
}

func (db riverDB) pool(t *testing.T) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), db.source)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

func (db riverDB) exec(t *testing.T, statements string) {
	t.Helper()
	pool := db.open(t)
	defer pool.Close()
	if _, err := pool.ExecContext(t.Context(), statements); err != nil {
		t.Fatal(err)
	}
}

// client returns a client with connections of its own, as in another process.
func (db riverDB) client(t *testing.T, cfg river.Config) riverClient {
	t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	var client riverClient
	var err error
	switch db.driver {
	case viaSQLite:
		client, err = river.NewClient(spyOn(riversqlite.New(db.open(t)), db.spy), &cfg)
	case viaPgx:
		client, err = river.NewClient(spyOn(riverpgxv5.New(db.pool(t)), db.spy), &cfg)
	case viaDatabaseSQL:
		client, err = river.NewClient(spyOn(riverdatabasesql.New(db.open(t)), db.spy), &cfg)
	}
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// work runs cfg.Workers until the test ends. Unless cfg says otherwise, they
// serve the default queue and look for jobs often.
func (db riverDB) work(t *testing.T, cfg river.Config) riverClient {
	t.Helper()
	if cfg.Queues == nil {
		cfg.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10}}
	}
	if cfg.FetchCooldown == 0 && cfg.FetchPollInterval == 0 {
		cfg.FetchCooldown, cfg.FetchPollInterval = 5*time.Millisecond, 20*time.Millisecond
	}
	client := db.client(t, cfg)
	if err := client.Start(context.Background()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := client.StopAndCancel(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return client
}
