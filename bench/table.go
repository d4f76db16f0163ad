package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A table has a line for each piece of work and a column for each contender.
// It is printed as Markdown, padded so that it also reads in a terminal.
type table struct {
	columns []string
	lines   []map[string]string // cells by column
}

func (t *table) add(work string, results []result) {
	if t.columns == nil {
		t.columns = []string{"Work"}
	}
	line := map[string]string{"Work": work}
	for i, r := range results {
		if !slices.Contains(t.columns, r.name) {
			t.columns = append(t.columns, r.name)
		}
		line[r.name] = number(r.ns)
		if i > 0 {
			line[r.name] += " (" + number(r.ns/results[0].ns) + "x)"
		}
	}
	t.lines = append(t.lines, line)
}

func (t *table) print() {
	if len(t.lines) == 0 {
		return
	}
	out := make([]string, 2+len(t.lines))
	for _, c := range t.columns {
		width := len(c)
		for _, line := range t.lines {
			width = max(width, utf8.RuneCountInString(line[c]))
		}
		out[0] += fmt.Sprintf("| %-*s ", width, c)
		out[1] += "|" + strings.Repeat("-", width+2)
		for i, line := range t.lines {
			out[2+i] += fmt.Sprintf("| %-*s ", width, line[c])
		}
	}
	fmt.Printf("\n%s|\n", strings.Join(out, "|\n"))
}

// number keeps about three digits, which is all that the noise leaves.
func number(v float64) string {
	switch {
	case v >= 100:
		return fmt.Sprintf("%.0f", v)
	case v >= 10:
		return fmt.Sprintf("%.1f", v)
	default:
		return fmt.Sprintf("%.2f", v)
	}
}
