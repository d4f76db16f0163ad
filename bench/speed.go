package main

import (
	"fmt"
	"strings"
)

// A standing is one of our times beside those of the rivals, in ns an item.
type standing struct{ ours, library, baseline float64 }

type target struct {
	text string
	met  func(standing) bool
}

func fasterThanLibraries(factor float64) target {
	return target{
		fmt.Sprintf("speed-up ≥ %gx", factor),
		func(s standing) bool { return s.library >= factor*s.ours },
	}
}

func withinBaseline(factor float64) target {
	return target{
		fmt.Sprintf("≤ %gx hand-written", factor),
		func(s standing) bool { return s.ours <= factor*s.baseline },
	}
}

var fasterThanBaseline = target{"< 1x hand-written", func(s standing) bool { return s.ours < s.baseline }}

// speedColumns are the columns of a suite whose rows use speedReport.
var speedColumns = []string{
	"Ours", "ns/item", "Fastest library", "Its ns/item", "Speed-up",
	"Hand-written ns/item", "Ours / hand-written", "Target", "Result",
}

// speedReport sets each of our contenders against the fastest library and the baseline.
func speedReport(targets ...target) func(results) [][]string {
	return func(rs results) [][]string {
		fastest, hand := rs.best(library, nsPerItem), rs.best(baseline, nsPerItem)
		var lines [][]string
		for _, r := range rs.with(ours) {
			s := standing{r.figures[nsPerItem], fastest.figures[nsPerItem], hand.figures[nsPerItem]}
			name := r.name
			if shed := r.figures[percentShed]; shed > 0 {
				name += fmt.Sprintf(" (%s%% shed)", number(shed))
			}
			wanted, outcome := judge(s, targets)
			lines = append(lines, []string{
				name, number(s.ours), fastest.name, number(s.library), times(s.library / s.ours),
				number(s.baseline), times(s.ours / s.baseline), wanted, outcome,
			})
		}
		return lines
	}
}

func judge(s standing, targets []target) (wanted, outcome string) {
	if len(targets) == 0 {
		return "none", "reported"
	}
	var texts, verdicts []string
	for _, t := range targets {
		texts, verdicts = append(texts, t.text), append(verdicts, verdict(t.met(s)))
	}
	return strings.Join(texts, "; "), strings.Join(verdicts, "; ")
}
