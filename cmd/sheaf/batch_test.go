//go:build unix

package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestBatches(t *testing.T) {
	long := strings.Repeat("x", 6<<20)
	for name, c := range map[string]struct{ flags, script, input, want string }{
		"size":             {"-size 2", bracket, "a\nb\nc\n", "[a\nb\n][c\n]"},
		"default size":     {"", "echo $(wc -l)", numbered(2500), "1000\n1000\n500\n"},
		"bytes":            {"-bytes 5", bracket, "a\nb\nc\nlong\n", "[a\nb\n][c\n][long\n]"},
		"largest limits":   {fmt.Sprint("-size ", math.MaxInt, " -bytes ", math.MaxInt), bracket, long, "[" + long + "]"},
		"nul":              {"-0 -size 1", bracket, "a\nb\x00c", "[a\nb\x00][c]"},
		"no input":         {"", bracket, "", ""},
		"byte for byte":    {"", "cat", "\uFEFFa\r\n\n\xff\x00\r\nz", "\uFEFFa\r\n\n\xff\x00\r\nz"},
		"long line":        {"", "cat", "a\n" + long + "\nb\n", "a\n" + long + "\nb\n"},
		"ignored input":    {"", "echo ran", long + "\n", "ran\n"},
		"spool":            {"-spool s -size 2", bracket, "a\r\n\xff\nc", "[a\r\n\xff\n][c]"},
		"args":             {"-args -size 2", listArgs + "; cat; echo", "a\nb\nc", "<a><b>\n<c>\n"},
		"args CRLF, BOM":   {"-args", listArgs, "\uFEFFa\r\n\r\n\nb\r\n", "<a><b>"},
		"args only blanks": {"-args", listArgs, "\uFEFF\n\r\n", ""},
		"args shell":       {"-args", listArgs, "$(id); *\n 'a\" \\\n-n\n", "<$(id); *>< 'a\" \\><-n>"},
		"args any script":  {"-args", listArgs, "日本語\nمرحبا\n🌾\n\xff\xfe\n", "<日本語><مرحبا><🌾><\xff\xfe>"},
		"args nul":         {"-args -0", listArgs, "a\nb\r\n\x00\x00c\x00", "<a\nb\r\n><c>"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.run(c.input, sh("-wait 1h "+c.flags, c.script))
			u.exits(0)
			u.same(u.read("out"), c.want)
		})
	}
}

func TestWaitBatchesALivePipe(t *testing.T) {
	u := newUser(t)
	input := u.live("a\nb\nhal", sh("-wait 50ms", bracket))
	u.awaitOutput("[a\nb\n]")
	must(input.WriteString("f\n"))
	u.awaitOutput("[a\nb\n][half\n]")
	input.Close()
	u.exits(0)
}

func TestArgumentsStayWithinTheSystemsLimit(t *testing.T) {
	input := strings.Repeat(strings.Repeat("x", 2000)+"\n", 1500)
	for name, adjust := range map[string]func(*exec.Cmd){
		"big environment": func(cmd *exec.Cmd) {
			for i := range 8 {
				cmd.Env = append(cmd.Env, fmt.Sprint("BIG", i, "=", strings.Repeat("e", 100_000)))
			}
		},
		"small stack": func(cmd *exec.Cmd) { after(cmd, "ulimit -s 1024") },
	} {
		for _, flags := range []string{"", "-spool s"} {
			t.Run(name+flags, func(t *testing.T) {
				u := newUser(t)
				u.run(input, sh("-args -size 100000 "+flags, `printf '%s\n' "$@"`), adjust)
				u.exits(0)
				u.same(u.read("out"), input)
			})
		}
	}
}

// after makes a shell run script and then become cmd.
func after(cmd *exec.Cmd, script string) {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script + `; exec "$@"`, "sh"}, cmd.Args...)
}

func TestParallel(t *testing.T) {
	u := newUser(t)
	u.live("a\nb\nc\nd\n", sh("-args -size 1 -parallel 3", `touch "$1"; `+held)).Close()
	for _, name := range []string{"a", "b", "c"} {
		u.awaitFile(name)
	}
	if time.Sleep(100 * time.Millisecond); u.exists("d") {
		t.Error("a fourth command is running")
	}
	u.write("go", "")
	u.exits(0)
	u.awaitFile("d")
}

// The lines in memory are those that were read, so bounding one bounds the other.
func TestASlowCommandHoldsUpTheReader(t *testing.T) {
	u := newUser(t)
	input := strings.Repeat(strings.Repeat("x", 999)+"\n", 20_000)
	r, w := u.pipe()
	u.start(r, sh("-bytes 1000000", held))
	must(w.WriteString(input[:1_000_000]))
	u.awaitFile("started")
	setDeadline(w, time.Now().Add(500*time.Millisecond))
	n, err := w.WriteString(input[1_000_000:])
	if !os.IsTimeout(err) || n > 4<<20 {
		t.Errorf("it took %d more bytes: %v", n, err)
	}
	u.write("go", "")
	setDeadline(w, time.Now().Add(patience))
	must(w.WriteString(input[1_000_000+n:]))
	w.Close()
	u.exits(0)
	u.same(u.read("out"), input)
}

func setDeadline(f *os.File, t time.Time) { must(f, f.SetDeadline(t)) }

func TestHelpAndVersion(t *testing.T) {
	u := newUser(t)
	for flag, want := range map[string]string{"-h": "Examples:\n  tail -F", "-version": "sheaf "} {
		u.run("", []string{flag})
		if u.exits(0); !strings.Contains(u.read("out"), want) {
			t.Errorf("%s printed %q", flag, u.read("out"))
		}
	}
}

func TestMistakesAreReportedBeforeAnyInputIsRead(t *testing.T) {
	u := newUser(t)
	u.write("notes", numbered(5000))
	for args, want := range map[string]struct {
		code   int
		phrase string
	}{
		"":                          {2, "no command"},
		"-colour cat":               {2, "-colour"},
		"-size 0 cat":               {2, "-size"},
		"-bytes 0 cat":              {2, "-bytes"},
		"-parallel 0 cat":           {2, "-parallel"},
		"-attempts 0 cat":           {2, "-attempts"},
		"-wait 5 cat":               {2, "-wait"},
		"-timeout -1s cat":          {2, "-timeout"},
		"-spool s -rejects ./s cat": {2, "same file"},
		"-rejects no/r cat":         {4, "no/r"},
		"-spool notes cat":          {4, "notes"},
		"-salvage missing":          {4, "missing"},
		"./missing":                 {127, "./missing"},
		"./notes":                   {127, "permission denied"},
	} {
		u.same(u.run("a\n", strings.Fields(args)), "a\n")
		u.exits(want.code, want.phrase)
	}
	u.same(u.read("notes"), numbered(5000))
}
