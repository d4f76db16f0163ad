package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// A line carries its number, so that the server can tell equal lines apart
// and put back in order what many goroutines sent.
type line struct {
	Number int    // from 1
	Text   []byte // with its line ending; JSON would mend a string that is not UTF-8
}

func readLines(path string) ([]line, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var lines []line
	for text := range bytes.Lines(content) {
		lines = append(lines, line{Number: len(lines) + 1, Text: text})
	}
	return lines, nil
}

// chooseFile returns the file that args name, or else a large one that comes with Go.
func chooseFile(args []string) (string, error) {
	if len(args) > 1 {
		return "", fmt.Errorf("got %d files, want one or none", len(args))
	}
	if len(args) == 1 {
		return args[0], nil
	}
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("name a file to ship, since go env GOROOT failed: %w", err)
	}
	return filepath.Join(string(bytes.TrimSpace(root)), "src/cmd/compile/internal/ssa/opGen.go"), nil
}
