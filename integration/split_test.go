package integration

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/integration/testbed"
)

func TestPostgresRestartLosesNoGoodRowThoughEveryErrorIsSplit(t *testing.T) {
	const rows, badRow = 10_000, 4321
	for name, describe := range map[string]func(error) error{
		"with the driver's errors": func(err error) error { return err },
		"with only their text":     func(err error) error { return textOnly(err.Error()) },
	} {
		t.Run(name, func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
			defer stop()
			server := testbed.NewPostgres(t)
			check(server.Exec("CREATE TABLE numbers (n integer PRIMARY KEY CHECK (n <> 4321))"))
			pool, err := pgxpool.New(ctx, server.URL())
			check(err)
			defer pool.Close()

			var givenUp, failures atomic.Int64
			underWay, killed := make(chan struct{}), make(chan struct{})
			letItDie := sync.OnceFunc(func() {
				close(underWay)
				<-killed
			})
			buf, err := sheaf.New(func(ctx context.Context, batch []int) error {
				if batch[0] >= 1000 {
					letItDie()
				}
				if _, err := pool.Exec(ctx, "INSERT INTO numbers SELECT unnest($1::integer[]) ON CONFLICT DO NOTHING", batch); err != nil {
					failures.Add(1)
					return sheaf.Split(describe(err))
				}
				return nil
			}, sheaf.Config[int]{
				Logger: slog.New(slog.DiscardHandler),
				OnDrop: func(_ context.Context, items []int, reason error) {
					if givenUp.Add(int64(len(items))) == 1 && items[0] != badRow {
						t.Errorf("row %d was given up: %v", items[0], reason)
					}
				},
			})
			check(err)
			check(buf.AddAll(ctx, numbersBelow(rows)...))
			<-underWay
			server.Kill()
			close(killed)
			time.Sleep(2 * time.Second)
			duringOutage := failures.Load()
			check(server.Restart())
			_ = buf.Close(ctx) // It reports the bad row, as OnDrop does.

			var stored int
			check(pool.QueryRow(ctx, "SELECT count(*) FROM numbers").Scan(&stored))
			if stored != rows-1 || givenUp.Load() != 1 || duringOutage == 0 {
				t.Errorf("%d rows are stored and %d were given up, with %d failures in the outage", stored, givenUp.Load(), duringOutage)
			}
		})
	}
}

// A textOnly error hides that the network is at fault.
type textOnly string

func (e textOnly) Error() string { return string(e) }
