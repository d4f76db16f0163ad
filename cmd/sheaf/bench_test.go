//go:build unix

package main

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

// BenchmarkCommand times a line from standard input to a program that prints
// how many lines each batch has.
func BenchmarkCommand(b *testing.B) {
	// A file in the working directory marks every other run.
	const flaky = "if [ -s failed ]; then : >failed; wc -l; else echo >failed; exit 1; fi"
	for _, c := range []struct {
		name string
		args []string
	}{
		{"stdin", sh("-size 25000 -parallel 3", "wc -l")},
		{"stdin,spooled", sh("-size 25000 -spool spool", "wc -l")},
		{"stdin,flaky", sh("-size 25000 -attempts 2", flaky)},
		{"args", sh("-size 333 -parallel 17 -args", "echo $#")},
		{"args,small-batches", sh("-size 7 -parallel 3 -args", "echo $#")},
	} {
		b.Run("mode="+c.name, func(b *testing.B) {
			cmd := exec.Command(binary, c.args...)
			cmd.Dir, cmd.Stdin = b.TempDir(), strings.NewReader(numbered(b.N))
			b.ResetTimer()
			out, err := cmd.Output()
			b.StopTimer()

			lines := 0
			for count := range strings.FieldsSeq(string(out)) {
				lines += must(strconv.Atoi(count))
			}
			if err != nil || lines != b.N {
				b.Fatalf("%d of %d lines arrived, with the error %v", lines, b.N, err)
			}
		})
	}
}
