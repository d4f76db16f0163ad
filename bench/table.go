package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// A table is printed as Markdown, padded so that it also reads in a terminal.
type table struct {
	columns []string
	lines   []map[string]string // cells by column
}

// add appends lines for a piece of work, and any of their columns that are new.
func (t *table) add(work string, columns []string, lines ...[]string) {
	columns = append([]string{"Work"}, columns...)
	for _, c := range columns {
		if !slices.Contains(t.columns, c) {
			t.columns = append(t.columns, c)
		}
	}
	for _, cells := range lines {
		line := map[string]string{}
		for i, cell := range append([]string{work}, cells...) {
			line[columns[i]] = cell
		}
		t.lines = append(t.lines, line)
	}
}

// addFigures appends a line with everything measured of one contender.
func (t *table) addFigures(work string, r result) {
	columns, cells := []string{"Contender"}, []string{r.name}
	for _, m := range slices.Sorted(maps.Keys(r.figures)) {
		columns, cells = append(columns, string(m)), append(cells, number(r.figures[m]))
	}
	t.add(work, columns, cells)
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

func times(ratio float64) string { return number(ratio) + "x" }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
