package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.txt")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustRead(t *testing.T, path string) []line {
	t.Helper()
	lines, err := readLines(path)
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestServerCanRebuildTheFile(t *testing.T) {
	for _, tc := range []struct {
		name, content string
		lines         int
	}{
		{"LF", "a\nb\n", 2},
		{"CRLF", "a\r\nb\r\n", 2},
		{"no last newline", "a\nb", 2},
		{"very long line", "a\n" + strings.Repeat("x", 2<<20) + "\nb\n", 3},
		{"duplicate and empty lines", "a\na\n\n\na\n", 5},
		{"not UTF-8", "caf\xe9\n\xff\x00\xfe\n", 2},
		{"empty file", "", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			srv := startServer()
			defer srv.Close()
			if err := shipInBatches(t.Context(), srv.post, mustRead(t, writeFile(t, tc.content))); err != nil {
				t.Fatal(err)
			}
			var rebuilt []byte
			for i := range len(srv.received) {
				for _, text := range srv.received[i+1] {
					rebuilt = append(rebuilt, text...)
				}
			}
			if len(srv.received) != tc.lines || string(rebuilt) != tc.content {
				t.Errorf("got %d lines, %.40q; want %d, %.40q", len(srv.received), rebuilt, tc.lines, tc.content)
			}
		})
	}
}

func TestReport(t *testing.T) {
	for _, tc := range []struct {
		lines   int
		failed  string // a pattern for the column of failed requests
		sampled bool
	}{
		{0, "0", false},
		{3, "0", false},
		{2 * sampleSize, `[1-9]\d*`, true},
	} {
		t.Run(fmt.Sprint(tc.lines, " lines"), func(t *testing.T) {
			var out strings.Builder
			if err := compare(t.Context(), &out, []string{writeFile(t, strings.Repeat("x\n", tc.lines))}); err != nil {
				t.Fatal(err)
			}
			for _, want := range []string{
				fmt.Sprintf(`in batches +%d +\d+ +%s `, tc.lines, tc.failed),
				fmt.Sprintf(`per line +%d +\d+ +%s `, min(tc.lines, sampleSize), tc.failed),
				"verified",
			} {
				if !regexp.MustCompile(want).MatchString(out.String()) {
					t.Errorf("no %q in:\n%s", want, &out)
				}
			}
			if got := strings.Contains(out.String(), "sample"); got != tc.sampled {
				t.Errorf("mentions a sample: %v, want %v, in:\n%s", got, tc.sampled, &out)
			}
		})
	}
}

func TestUnreadableFileIsNamed(t *testing.T) {
	for name, path := range map[string]string{"missing": filepath.Join(t.TempDir(), "absent"), "directory": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			err := compare(t.Context(), &out, []string{path})
			var pathErr *fs.PathError
			if !errors.As(err, &pathErr) || pathErr.Path != path || out.Len() > 0 {
				t.Errorf("got %v and output %q, want only an error about %s", err, &out, path)
			}
		})
	}
}

func TestSecondFileIsRefused(t *testing.T) {
	if path, err := chooseFile([]string{"a", "b"}); err == nil {
		t.Errorf("chose %s, want an error", path)
	}
}

func TestDefaultFileIsLarge(t *testing.T) {
	path, err := chooseFile(nil)
	if err != nil {
		t.Fatal(err)
	}
	if n := len(mustRead(t, path)); n < 10_000 {
		t.Errorf("%s has only %d lines", path, n)
	}
}

func TestDeadServerIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("down")
		post := func(context.Context, []line) error { return down }
		lines := make([]line, 20_000) // more than the buffer holds
		if err := shipInBatches(t.Context(), post, lines); !errors.Is(err, down) {
			t.Errorf("in batches: got %v, want %v", err, down)
		}
		if err := shipOneByOne(t.Context(), post, lines); !errors.Is(err, down) {
			t.Errorf("one by one: got %v, want %v", err, down)
		}
	})
}

func TestVerifyFindsDamage(t *testing.T) {
	a, b := line{1, []byte("a")}, line{2, []byte("b")}
	for want, sent := range map[string][]line{
		"line 2 arrived 0 times": {a},
		"line 1 arrived 2 times": {a, a, b},
		"line 2 arrived changed": {a, {2, []byte("B")}},
		"3 lines arrived, of 2":  {a, b, {3, nil}},
	} {
		t.Run(want, func(t *testing.T) {
			srv := startServer()
			defer srv.Close()
			if err := srv.post(t.Context(), sent); err != nil {
				t.Fatal(err)
			}
			if err := srv.verify([]line{a, b}); err == nil || err.Error() != want {
				t.Errorf("got %v", err)
			}
		})
	}
}
