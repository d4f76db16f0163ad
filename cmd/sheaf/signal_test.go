//go:build unix

package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestASignalDrains(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		for _, flags := range []string{"", "-spool s"} {
			t.Run(s.String()+flags, func(t *testing.T) {
				u := newUser(t)
				input := u.live("a\nb\nc\n", sh("-size 2 -wait 1h "+flags, held))
				u.awaitFile("started")
				must(input.WriteString("d\ne\n"))
				u.signal(s)
				u.write("go", "")
				u.exits(0)
				u.same(u.read("out"), "a\nb\nc\nd\ne\n")
			})
		}
	}
}

func TestHalfALineIsNotSentWhenASignalEndsTheWriter(t *testing.T) {
	u := newUser(t)
	input := u.live("a\nhal", sh("-size 1 -rejects r", "cat"))
	u.awaitOutput("a\n")
	u.signal(syscall.SIGINT)
	input.Close()
	u.exits(3, "line 2 was cut short")
	u.same(u.read("out"), "a\n")
	u.same(u.read("r"), "hal")
}

func TestASignalDoesNotCutShortTheLastLineOfAFile(t *testing.T) {
	u := newUser(t)
	text := strings.Repeat("x\n", 200_000) + "end"
	u.write("in", text)
	input := must(os.Open(u.path("in")))
	defer input.Close()
	u.start(input, sh("-size 20000", held))
	u.awaitFile("started")
	u.signal(syscall.SIGTERM)
	u.write("go", "")
	u.exits(0)
	u.same(u.read("out"), text)
}

func TestASecondSignalStopsAndSaves(t *testing.T) {
	u := newUser(t)
	u.live("a\nb\nc\n", sh("-size 1 -rejects r", "if [ -e first ]; then "+held+"; fi; cat; touch first"))
	u.awaitFile("started")
	u.signal(syscall.SIGINT)
	u.signal(syscall.SIGTERM)
	u.exits(130, "second signal", "2 undelivered lines")
	u.same(u.read("out"), "a\n")
	u.same(u.read("r"), "b\nc\n")
}

func TestNohupIsRespected(t *testing.T) {
	u := newUser(t)
	input := u.live("a\n", sh("-size 1", "cat"), func(cmd *exec.Cmd) { after(cmd, "trap '' HUP") })
	u.awaitOutput("a\n")
	u.signal(syscall.SIGHUP)
	time.Sleep(4 * lastWords)
	must(input.WriteString("b\n"))
	input.Close()
	u.exits(0)
	u.same(u.read("out"), "a\nb\n")
}

func TestASpoolKeepsLinesAndTheirBatch(t *testing.T) {
	const note = `echo "$SHEAF_BATCH" >>ids; `
	for name, interrupt := range map[string]func(*user){
		"failure": func(u *user) {
			u.write("go", "")
			u.exits(1, "exit status 1", "3 undelivered lines left in s")
		},
		"second signal": func(u *user) {
			u.signal(syscall.SIGINT)
			u.signal(syscall.SIGTERM)
			u.exits(130, "3 undelivered lines left in s")
		},
		"kill -9": func(u *user) {
			u.signal(syscall.SIGKILL)
			u.write("go", "")
			u.exits(-1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.live("a\nb\nc\n", sh("-spool s -size 2", note+held+" >/dev/null; false"))
			u.awaitFile("started")
			interrupt(u)
			u.private("s")

			u.run("", []string{"-salvage", "s"})
			u.exits(0)
			u.same(u.read("out"), "a\nb\nc\n")

			u.run("d\n", sh("-spool s -wait 1h", note+bracket))
			u.exits(0)
			u.same(u.read("out"), "[a\nb\n][c\nd\n]")
			if ids := strings.Fields(u.read("ids")); len(ids) != 3 || ids[0] != ids[1] || ids[1] == ids[2] {
				t.Errorf("SHEAF_BATCH was %q", ids)
			}

			u.run("", sh("-spool s", bracket))
			u.exits(0)
			u.same(u.read("out"), "")
		})
	}
}

func TestDamageCostsOnlyItsLine(t *testing.T) {
	u := newUser(t)
	u.run("first\nspoiled\nlast\n", sh("-spool s", "false"))
	u.exits(1, "left in s")
	u.write("s", strings.ReplaceAll(u.read("s"), "spoiled", "sp0iled"))
	u.run("", []string{"-salvage", "s"})
	u.exits(4, "damaged")
	u.same(u.read("out"), "first\nlast\n")

	u.run("later\n", sh("-spool s", "cat"))
	u.exits(4, "damaged", "1 record")
	u.same(u.read("out"), "first\nlast\nlater\n")
	u.run("", sh("-spool s", "cat"))
	u.exits(0)
}
