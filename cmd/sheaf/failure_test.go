//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestBadLinesStopAfterTheLinesBefore(t *testing.T) {
	for name, c := range map[string]struct{ flags, line, phrase string }{
		"over -bytes":      {"-bytes 100", strings.Repeat("x", 100), "limit of 100 bytes"},
		"over the default": {"", strings.Repeat("x", 33<<20), "limit of 33554432 bytes"},
		"with a spool":     {"-spool s -bytes 100", strings.Repeat("x", 100_000), "limit of 100 bytes"},
		"long argument":    {"-args", strings.Repeat("x", 128<<10), "limit of 131071 bytes"},
		"NUL in argument":  {"-args", "x\x00y", "NUL"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			rest := c.line + "\n" + numbered(30_000)
			unread := u.run("a\nb\n"+rest, sh("-rejects r "+c.flags, `cat; for a; do echo "$a"; done`))
			u.exits(3, "line 3 ", c.phrase)
			u.same(u.read("out"), "a\nb\n")
			u.same(u.read("r")+unread, rest)
		})
	}
}

func TestAFailedBatchLosesAndRepeatsNothing(t *testing.T) {
	const script = `cat >$$; if grep -qx 'line 2500' $$; then exit 7; fi; mv $$ done.$$`
	for _, flags := range []string{"-parallel 1", "-parallel 4"} {
		t.Run(flags, func(t *testing.T) {
			u := newUser(t)
			input := numbered(200_000)
			all := u.run(input, sh("-rejects r "+flags, script))
			u.exits(1, "exit status 7", "saved in r")
			all += u.read("r")
			for _, path := range must(filepath.Glob(u.path("done.*"))) {
				all += u.read(filepath.Base(path))
			}
			sorted := func(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
			u.same(sorted(all), sorted(input))
		})
	}
}

func TestAFailureLetsOtherRunsFinish(t *testing.T) {
	const script = `if [ $1 = a ]; then until [ -e b ]; do sleep 0.02; done; exit 7; fi; touch b; sleep 0.5; echo $1`
	for _, flags := range []string{"", "-spool s"} {
		t.Run(flags, func(t *testing.T) {
			u := newUser(t)
			u.run("a\nb\n", sh("-args -size 1 -parallel 2 "+flags, script))
			u.exits(1, "exit status 7", "1 undelivered line ")
			u.same(u.read("out"), "b\n")
		})
	}
}

func TestDefaultRejectsWhileTheInputIsIdle(t *testing.T) {
	u := newUser(t)
	u.live("a\r\nb\n", sh("-wait 10ms", "echo ran; exit 7"))
	u.wait()
	files := must(filepath.Glob(u.path("sheaf-rejects-*")))
	if len(files) != 1 {
		t.Fatal("rejects files:", files)
	}
	u.exits(1, "exit status 7", "2 undelivered lines saved in "+files[0])
	u.same(u.read("out"), "ran\n")
	u.same(u.read(filepath.Base(files[0])), "a\r\nb\n")
	u.private(filepath.Base(files[0]))
}

func TestNamedRejectsAreAppendedTo(t *testing.T) {
	u := newUser(t)
	u.run("a\n", sh("-rejects r", "true"))
	if u.exits(0); u.exists("r") {
		t.Error("a rejects file was left with nothing to save")
	}
	for _, input := range []string{"a\nb", "c\n"} {
		u.run(input, sh("-rejects r", "false"))
		u.exits(1, "saved in r")
	}
	u.same(u.read("r"), "a\nb\nc\n")
	u.private("r")
}

func TestLinesThatCannotBeSaved(t *testing.T) {
	u := newUser(t)
	u.run("a\n", sh("", "false"), func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "TMPDIR="+u.path("missing")) })
	u.exits(4, "1 undelivered line lost", "exit status 1")
}

func TestAttempts(t *testing.T) {
	u := newUser(t)
	u.run("a\n", sh("-attempts 3", "cat; false"))
	u.exits(1, "exit status 1")
	u.same(u.read("out"), "a\na\na\n")

	u.run("a\n", sh("-attempts 3", "cat; [ -e tried ] || ! touch tried"))
	u.exits(0)
	u.same(u.read("out"), "a\na\n")
}

func TestTimeoutKillsGrandchildren(t *testing.T) {
	for name, script := range map[string]string{
		"waited for":        "sleep 60 & wait",
		"holding the input": "exec 3<&0; sleep 60 <&3 &",
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			input := strings.Repeat("x", 2<<20) + "\n"
			r, w := u.pipe()
			u.run(input, sh("-timeout 300ms -rejects r", script), func(cmd *exec.Cmd) { cmd.Stdout = w })
			u.exits(1, "timed out after 300ms")
			u.same(u.read("r"), input)
			w.Close()
			setDeadline(r, time.Now().Add(patience))
			if _, err := io.ReadAll(r); err != nil {
				t.Error("a process still holds the output:", err)
			}
		})
	}
}

func TestClosedOutput(t *testing.T) {
	u := newUser(t)
	r, w := u.pipe()
	r.Close()
	u.run("a\n", sh("-rejects r", "cat"), func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = w, w })
	u.exits(1)
	u.same(u.read("r"), "a\n")
}

func TestUnreadableInput(t *testing.T) {
	u := newUser(t)
	dir := must(os.Open(u.dir))
	defer dir.Close()
	u.start(dir, sh("", "cat"))
	u.exits(3, "reading the input")
}
