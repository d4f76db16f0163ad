package main

import (
	"cmp"
	"strings"
)

const (
	growthFactor = 10
	// linearLimit is how much the cost of an item may grow with the volume
	// before it is more than noise.
	linearLimit = 1.5
	floorLimit  = 2
)

var trialColumns = []string{"Items", "ns/item", "At 10x", "Growth", "Floor, ns", "Ours / floor", "Rival, ns", "Speed-up", "Result"}

// trial times run with a usual number of items and with ten times as many.
// The others are floors and rivals, and do the larger volume only.
func trial(name string, usual int, run runner, others ...contender) row {
	own := []contender{
		{"sheaf-usual", bystander, func(int) (figures, error) { return run(usual) }},
		{"sheaf", ours, run},
	}
	return row{
		name: name, items: growthFactor * usual, runs: 3,
		contenders: append(own, others...),
		report:     func(rs results) [][]string { return [][]string{reportTrial(rs, usual)} },
	}
}

func floor(name string, run runner) contender { return contender{name, baseline, run} }
func rival(name string, run runner) contender { return contender{name, library, run} }

func reportTrial(rs results, usual int) []string {
	small, large := rs[0].figures[nsPerItem], rs[1].figures[nsPerItem]
	var faults []string
	if large > linearLimit*small {
		faults = append(faults, "**grows**")
	}
	var floorCell, overFloor, rivalCell, speedUp string
	if len(rs.with(baseline)) > 0 {
		best := rs.best(baseline, nsPerItem)
		ns := best.figures[nsPerItem]
		floorCell, overFloor = best.name+" "+number(ns), times(large/ns)
		if large > floorLimit*ns {
			faults = append(faults, "**over floor**")
		}
	}
	if len(rs.with(library)) > 0 {
		best := rs.best(library, nsPerItem)
		ns := best.figures[nsPerItem]
		rivalCell, speedUp = best.name+" "+number(ns), times(ns/large)
		if large > ns {
			faults = append(faults, "**behind**")
		}
	}
	return []string{
		number(float64(usual)), number(small), number(large), times(large / small),
		floorCell, overFloor, rivalCell, speedUp, cmp.Or(strings.Join(faults, ", "), "ok"),
	}
}
