package engine_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "write the machine's decisions into the scripts, to be read in the diff")

// TestScripts plays each file in testdata. A line at the margin is an event, and
// the indented lines below it are all that the machine decides in return. The
// events are listed in driver_test.go.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(strings.ReplaceAll(string(script), "\r\n", "\n"), "\n")
			got := play(t, want)
			if *rewrite {
				if err := os.WriteFile(path, []byte(strings.Join(got, "\n")), 0o644); err != nil {
					t.Fatal(err)
				}
				return
			}
			for i := range max(len(got), len(want)) {
				if lineOf(got, i) != lineOf(want, i) {
					t.Fatalf("%s:%d:\n got %q\nwant %q", path, i+1, lineOf(got, i), lineOf(want, i))
				}
			}
		})
	}
}

func lineOf(lines []string, i int) string {
	if i >= len(lines) {
		return "the end of the file"
	}
	return lines[i]
}

// play returns the script with the decisions that its events lead to.
func play(t *testing.T, script []string) (played []string) {
	var d *driver
	for _, line := range script {
		if strings.HasPrefix(line, " ") {
			continue
		}
		played = append(played, line)
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "machine":
			d = newDriver(t, words[1:])
		default:
			for _, decision := range d.handle(words[0], words[1:]) {
				played = append(played, "    "+decision)
			}
		}
	}
	return played
}
