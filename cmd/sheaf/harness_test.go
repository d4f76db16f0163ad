//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	patience = 30 * time.Second

	// Scripts for sh, which stands in for the user's program.
	bracket  = `printf '['; cat; printf ']'`
	listArgs = `printf '<%s>' "$@"`
	held     = `touch started; until [ -e go ]; do sleep 0.02; done; cat`
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "sheaf-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "sheaf")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// A user runs the binary, one process at a time, in a directory of their own.
type user struct {
	*testing.T
	dir    string
	cmd    *exec.Cmd
	stderr bytes.Buffer
}

func newUser(t *testing.T) *user {
	t.Parallel()
	return &user{T: t, dir: t.TempDir()}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sh returns the arguments that make sheaf run script.
func sh(flags, script string) []string {
	return append(strings.Fields(flags), "--", "sh", "-c", script, "sh")
}

func numbered(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, "line", i+1)
	}
	return text.String()
}

// start runs sheaf in a process group of its own, with its output in the file "out".
func (u *user) start(input io.Reader, args []string, adjust ...func(*exec.Cmd)) {
	u.Helper()
	ctx, stop := context.WithTimeout(u.Context(), patience)
	u.Cleanup(stop)
	out := must(os.Create(u.path("out")))
	defer out.Close()
	u.stderr.Reset()
	u.cmd = exec.CommandContext(ctx, binary, args...)
	u.cmd.Dir, u.cmd.Env, u.cmd.WaitDelay = u.dir, append(os.Environ(), "TMPDIR="+u.dir), time.Second
	u.cmd.Stdin, u.cmd.Stdout, u.cmd.Stderr = input, out, &u.stderr
	u.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	for _, change := range adjust {
		change(u.cmd)
	}
	if err := u.cmd.Start(); err != nil {
		u.Fatal(err)
	}
}

// live starts sheaf on a pipe that holds text and stays open.
func (u *user) live(text string, args []string, adjust ...func(*exec.Cmd)) *os.File {
	r, w := u.pipe()
	must(w.WriteString(text))
	u.start(r, args, adjust...)
	return w
}

// run sends input through a pipe to sheaf, and returns the part that it left there.
func (u *user) run(input string, args []string, adjust ...func(*exec.Cmd)) (unread string) {
	r, w := u.pipe()
	go func() {
		_, _ = w.WriteString(input) // A short write shows in what is read.
		w.Close()
	}()
	u.start(r, args, adjust...)
	u.wait()
	return string(must(io.ReadAll(r)))
}

func (u *user) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func (u *user) wait() { _ = u.cmd.Wait() } // exits checks the outcome.

// exits checks the exit code, and that standard error has each phrase or, with none, is empty.
func (u *user) exits(code int, phrases ...string) {
	u.Helper()
	u.wait()
	said := u.stderr.String()
	if u.cmd.ProcessState.ExitCode() != code || len(phrases) == 0 && said != "" {
		u.Fatalf("%v, want %d; it said %q", u.cmd.ProcessState, code, said)
	}
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			u.Errorf("it said %q, without %q", said, phrase)
		}
	}
}

// signal signals sheaf's process group, as a terminal does.
func (u *user) signal(s syscall.Signal) {
	u.Helper()
	if err := syscall.Kill(-u.cmd.Process.Pid, s); err != nil {
		u.Fatal(err)
	}
}

func (u *user) path(name string) string { return filepath.Join(u.dir, name) }

// read returns a file's text, which is empty if it is missing.
func (u *user) read(name string) string {
	text, _ := os.ReadFile(u.path(name))
	return string(text)
}

func (u *user) write(name, text string) {
	u.Helper()
	if err := os.WriteFile(u.path(name), []byte(text), 0o600); err != nil {
		u.Fatal(err)
	}
}

func (u *user) exists(name string) bool {
	_, err := os.Stat(u.path(name))
	return err == nil
}

func (u *user) until(what string, done func() bool) {
	u.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.Fatal("gave up waiting for", what)
		}
	}
}

func (u *user) awaitFile(name string) {
	u.Helper()
	u.until(name, func() bool { return u.exists(name) })
}

func (u *user) awaitOutput(want string) {
	u.Helper()
	u.until(want, func() bool { return u.read("out") == want })
}

func (u *user) same(got, want string) {
	u.Helper()
	if got != want {
		u.Errorf("got %d bytes, %.200q; want %d, %.200q", len(got), got, len(want), want)
	}
}

func (u *user) private(name string) {
	u.Helper()
	if mode := must(os.Stat(u.path(name))).Mode(); mode != 0o600 {
		u.Errorf("%s has mode %v", name, mode)
	}
}
