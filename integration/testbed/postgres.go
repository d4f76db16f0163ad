package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

const postgresInstall = "install it with `apt-get install postgresql` or `brew install postgresql`"

// A Postgres is a server on loopback, with a directory of its own.
type Postgres struct {
	bin, dir, port string
	args           []string
	owner          *syscall.Credential // nil unless we are root, whom Postgres refuses
	process        *exec.Cmd
}

// StartPostgres makes an empty cluster and starts its server with args. It is as
// durable as Postgres is by default.
func StartPostgres(args ...string) (*Postgres, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	listener.Close()
	p := &Postgres{bin: bin, port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), args: args}
	// TMPDIR may be closed to the postgres user.
	if p.dir, err = os.MkdirTemp("/tmp", "sheaf-pg-"); err != nil {
		return nil, err
	}
	for _, step := range []func() error{p.leaveRoot, p.initialize, p.Restart} {
		if err := step(); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// NewPostgres starts a server until the test ends.
func NewPostgres(t testing.TB, args ...string) *Postgres {
	t.Helper()
	p, err := StartPostgres(args...)
	RequirePostgres(t, err)
	t.Cleanup(p.Close)
	return p
}

// RequirePostgres ends the test if err, from StartPostgres, is not nil.
func RequirePostgres(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, exec.ErrNotFound) {
		Missing(t, "postgres", postgresInstall)
	} else if err != nil {
		t.Fatal(err)
	}
}

// Addr returns the server's address.
func (p *Postgres) Addr() string { return "127.0.0.1:" + p.port }

// URL returns the connection string for the server's first database.
func (p *Postgres) URL() string { return PostgresURL(p.Addr(), "postgres") }

// PostgresURL returns the connection string for a database at addr, which is
// that of a Postgres or of a Proxy to one.
func PostgresURL(addr, database string) string {
	return "postgres://postgres@" + addr + "/" + database + "?sslmode=disable"
}

// Kill ends the server without a checkpoint, so that it recovers as from a crash.
func (p *Postgres) Kill() {
	if p.process != nil {
		_ = p.process.Process.Signal(syscall.SIGQUIT) // it may have ended by itself
		_ = p.process.Wait()                          // reports only the signal
		p.process = nil
	}
}

// Restart kills the server, and starts it again on the same port and files.
func (p *Postgres) Restart() error {
	p.Kill()
	log, err := os.Create(filepath.Join(p.dir, "postgres.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process := p.command("postgres", append([]string{"-h", "127.0.0.1", "-p", p.port, "-k", ""}, p.args...)...)
	process.Stderr = log
	if err := process.Start(); err != nil {
		return err
	}
	p.process = process
	if err := eventually(func() error { return p.Exec("SELECT") }); err != nil {
		text, _ := os.ReadFile(log.Name()) // only adds detail
		return fmt.Errorf("postgres did not start: %w\n%s", err, text)
	}
	return nil
}

// RestartAsStandby is Restart for a server that only reads until pg_promote is called.
func (p *Postgres) RestartAsStandby() error {
	if err := os.WriteFile(filepath.Join(p.dir, "data", "standby.signal"), nil, 0o666); err != nil {
		return err
	}
	return p.Restart()
}

// Exec runs statements in the server's first database.
func (p *Postgres) Exec(statements string) error {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statements).Close()
}

// Close kills the server and removes its files.
func (p *Postgres) Close() {
	p.Kill()
	os.RemoveAll(p.dir)
}

// findPostgres returns the directory of the server's programs, which Debian
// keeps off PATH.
func findPostgres() (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // fails only on a bad pattern
	for _, candidate := range append([]string{"postgres"}, debian...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Dir(path), nil
		}
	}
	return "", fmt.Errorf("postgres: %w: %s", exec.ErrNotFound, postgresInstall)
}

func (p *Postgres) leaveRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return fmt.Errorf("postgres does not run as root: %w", err)
	}
	p.owner = new(syscall.Credential)
	if _, err := fmt.Sscan(account.Uid+" "+account.Gid, &p.owner.Uid, &p.owner.Gid); err != nil {
		return err
	}
	return os.Chown(p.dir, int(p.owner.Uid), int(p.owner.Gid))
}

func (p *Postgres) initialize() error {
	initdb := p.command("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(p.bin, program), append([]string{"-D", filepath.Join(p.dir, "data")}, args...)...)
	command.Dir, command.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.owner}
	return command
}
