//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	first  = `{"id":"1","text":"first"}` + "\n"
	second = `{"id":"2","text":"second"}` + "\n"
)

func TestSIGTERM(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "shutdown")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}

	t.Run("drains both buffers", func(t *testing.T) {
		var received strings.Builder
		upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(&received, r.Body); err != nil {
				t.Error(err)
			}
		}))
		defer upstream.Close()
		status, files := postThenTerminate(t, binary, upstream.URL, "30s")
		upstream.Close() // waits for the handler that writes to received
		if status != 0 || len(files) != 0 || received.String() != first+second {
			t.Errorf("exit status %d, dead letters %q, upstream got %q", status, files, &received)
		}
	})

	t.Run("saves what upstream does not take", func(t *testing.T) {
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		defer upstream.Close()
		status, files := postThenTerminate(t, binary, upstream.URL, "1s")
		if status != 1 || len(files) != 1 {
			t.Fatalf("exit status %d, dead letters %q; want 1 and one file", status, files)
		}
		if saved, err := os.ReadFile(files[0]); err != nil || string(saved) != first+second {
			t.Errorf("saved %q, %v; want %q", saved, err, first+second)
		}
		info, err := os.Stat(files[0])
		if err != nil {
			t.Fatal(err)
		}
		if mode := info.Mode().Perm(); mode != 0o600 {
			t.Errorf("the file has mode %v, want 0600", mode)
		}
	})
}

// postThenTerminate runs the service, posts two events and a repeat, and sends it SIGTERM.
func postThenTerminate(t *testing.T, binary, upstream, grace string) (status int, deadLetters []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	service := exec.CommandContext(ctx, binary, "-upstream", upstream, "-grace", grace, "-dead-letters", dir)
	service.Stderr = t.Output()
	stdout, err := service.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	var url string
	if _, err := fmt.Fscanln(stdout, &url); err != nil {
		t.Fatal(err)
	}

	for _, body := range []string{first, second, first} {
		resp, err := http.Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		if resp.StatusCode != http.StatusAccepted {
			t.Errorf("POST: %s", resp.Status)
		}
	}

	if err := service.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	t.Log("exit:", service.Wait())
	deadLetters, err = filepath.Glob(filepath.Join(dir, "*"))
	if err != nil {
		t.Fatal(err)
	}
	return service.ProcessState.ExitCode(), deadLetters
}
