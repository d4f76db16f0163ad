package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisProgram = "redis-server"
	redisInstall = "install it with `apt-get install redis-server` or `brew install redis`"
)

// A Redis is a redis-server process on loopback, with a directory of its own.
type Redis struct {
	dir, port string
	args      []string
	process   *exec.Cmd
}

// StartRedis starts redis-server from PATH. It saves nothing unless args say so.
func StartRedis(args ...string) (*Redis, error) {
	if _, err := exec.LookPath(redisProgram); err != nil {
		return nil, fmt.Errorf("%w: %s", err, redisInstall)
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	r := &Redis{port: strconv.Itoa(port), args: args}
	if r.dir, err = os.MkdirTemp("", "sheaf-redis-"); err != nil {
		return nil, err
	}
	if err = os.WriteFile(r.configFile(), nil, 0o600); err == nil {
		err = r.Restart()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// NewRedis starts a server until the test ends.
func NewRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	r, err := StartRedis(args...)
	if errors.Is(err, exec.ErrNotFound) {
		Missing(t, redisProgram, redisInstall)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// Addr returns the address for clients.
func (r *Redis) Addr() string { return "127.0.0.1:" + r.port }

// Pid returns the ID of the running process.
func (r *Redis) Pid() int { return r.process.Process.Pid }

// configFile is where Sentinel keeps its state, and has its servers keep their roles.
func (r *Redis) configFile() string { return filepath.Join(r.dir, "redis.conf") }

// Kill ends the server as kill -9 does.
func (r *Redis) Kill() {
	if r.process != nil {
		_ = r.process.Process.Kill() // it may have ended by itself
		_ = r.process.Wait()         // reports only the signal
		r.process = nil
	}
}

// Restart kills the server, and starts it again on the same port and files.
func (r *Redis) Restart() error {
	r.Kill()
	if err := r.dropTornTransaction(); err != nil {
		return err
	}
	logFile := filepath.Join(r.dir, "redis.log")
	process := exec.Command(redisProgram, append([]string{
		r.configFile(), "--bind", "127.0.0.1", "--port", r.port, "--dir", r.dir, "--logfile", logFile, "--save", "",
	}, r.args...)...)
	if err := process.Start(); err != nil {
		return err
	}
	r.process = process
	if err := eventually(r.ready); err != nil {
		log, _ := os.ReadFile(logFile) // there may be none
		return fmt.Errorf("%s did not start: %w\n%s", redisProgram, err, log)
	}
	return nil
}

// dropTornTransaction does what docs/redis.md has an operator do with redis-check-aof.
// A kill can cut a write short, and Redis would leave its first commands in the
// file, to run at a later start in place of confirmed ones.
func (r *Redis) dropTornTransaction() error {
	files, err := filepath.Glob(filepath.Join(r.dir, "appendonlydir", "*.incr.aof"))
	if err != nil {
		return err
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		begin := bytes.LastIndex(data, []byte("*1\r\n$5\r\nMULTI\r\n"))
		if begin > bytes.LastIndex(data, []byte("*1\r\n$4\r\nEXEC\r\n")) {
			return os.Truncate(file, int64(begin))
		}
	}
	return nil
}

// Close kills the server and removes its files.
func (r *Redis) Close() {
	r.Kill()
	os.RemoveAll(r.dir)
}

func (r *Redis) ready() error {
	probe, err := net.Dial("tcp", r.Addr()) // go-redis would log each refusal
	if err != nil {
		return err
	}
	probe.Close()
	return r.Do("PING").Err()
}

// Do runs one command on a connection of its own.
func (r *Redis) Do(args ...any) *redis.Cmd {
	client := redis.NewClient(&redis.Options{Addr: r.Addr()})
	defer client.Close()
	return client.Do(context.Background(), args...)
}

// Info returns a field of INFO, or nothing if the server is down.
func (r *Redis) Info(field string) string {
	info, _ := r.Do("INFO").Text()
	_, rest, _ := strings.Cut(info, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Replicates returns an error unless the server is a replica, in step with primary.
func (r *Redis) Replicates(primary *Redis) error {
	report, _ := primary.Do("INFO", "replication").Text()
	if r.Info("master_link_status") != "up" || !strings.Contains(report, "port="+r.port+",state=online") {
		return fmt.Errorf("%s is not yet a replica of %s", r.Addr(), primary.Addr())
	}
	return nil
}

func eventually(try func() error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
