package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A shellTool is a command line that prints one number for each batch.
type shellTool []string

func commandSuite() suite {
	s := suite{
		name: "command",
		about: "2,000,000 numbered lines from a file. On standard input the command is `wc -l`, " +
			"and with arguments a shell that prints their number. GNU parallel gets half the lines, to save time.",
	}
	const lines = 2_000_000
	count := []string{"sh", "-c", "echo $#", "sh"}
	for _, shape := range []struct{ size, parallel string }{{"1000", "1"}, {"10000", "2"}} {
		tool := shellTool{"sheaf", "-size", shape.size, "-parallel", shape.parallel}
		name := fmt.Sprintf("size=%s parallel=%s", shape.size, shape.parallel)
		s.rows = append(s.rows, row{"stdin " + name, []contender{
			{"sheaf", lines, tool.with("wc", "-l").run},
			{"parallel", lines / 2, shellTool{"parallel", "--pipe", "-N", shape.size, "-j", shape.parallel, "wc", "-l"}.run},
		}}, row{"args " + name, []contender{
			{"sheaf", lines, tool.with("-args").with(count...).run},
			{"xargs", lines, shellTool{"xargs", "-n", shape.size, "-P", shape.parallel}.with(count...).run},
		}})
	}
	return s
}

func (t shellTool) with(more ...string) shellTool { return slices.Concat(t, more) }

func (t shellTool) run(n int) (float64, error) {
	return inTempDir(func(path string, n int) (float64, error) {
		program := t[0]
		if program == "sheaf" {
			program = filepath.Join(filepath.Dir(path), program)
			if out, err := exec.Command("go", "build", "-C", "..", "-o", program, "./cmd/sheaf").CombinedOutput(); err != nil {
				return 0, fmt.Errorf("%w: %s", err, out)
			}
		}
		input, err := numberedLines(path, n)
		if err != nil {
			return 0, err
		}
		defer input.Close()
		cmd := exec.Command(program, t[1:]...)
		cmd.Stdin, cmd.Dir = input, filepath.Dir(path)
		start := time.Now()
		out, err := cmd.Output()
		if err != nil {
			return 0, err
		}
		ns, lines := nsEach(start, n), 0
		for field := range strings.FieldsSeq(string(out)) {
			batch, fieldErr := strconv.Atoi(field)
			lines, err = lines+batch, errors.Join(err, fieldErr)
		}
		return ns, errors.Join(err, expect("lines", lines, n))
	})(n)
}

func numberedLines(path string, n int) (*os.File, error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	w := bufio.NewWriter(f)
	for i := range int64(n) {
		_, _ = w.Write(append(strconv.AppendInt(w.AvailableBuffer(), i, 10), '\n')) // Flush reports it.
	}
	err = w.Flush()
	_, seekErr := f.Seek(0, io.SeekStart)
	return f, errors.Join(err, seekErr)
}
