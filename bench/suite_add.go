package main

import (
	"fmt"
	"slices"

	"github.com/sheaf/sheaf"
)

var addProducers = []int{1, 2, 8, 64}

func addSuite() suite {
	s := suite{
		name:  "add",
		about: "`Add` of an int64, timed until the last item has been handled. mutex and channel are hand-written.",
		draw:  drawAdd,
	}
	entrants := againstRivals(buffer("sheaf", sheaf.Config[int64]{}))
	for _, size := range []int{100, 1000} {
		for _, producers := range addProducers {
			s.rows = append(s.rows, int64Load(size, producers).row(entrants...))
		}
	}
	return s
}

func drawAdd(byRow map[string][]result) error {
	var panels []panel
	for _, producers := range addProducers {
		title := fmt.Sprint(producers, " producers")
		if producers == 1 {
			title = "1 producer"
		}
		// The faster of the two hand-written designs stands for both.
		bars := slices.DeleteFunc(byRow[int64Load(100, producers).name()], func(r result) bool { return r.name == "channel" })
		panels = append(panels, panel{title, bars})
	}
	return drawChart("Nanoseconds to add and handle an int64, in batches of 100", panels)
}

func shapesSuite() suite {
	s := suite{
		name: "shapes",
		about: "Larger items, strings with `SizeOf` and `MaxBytes` set, `AddAll` of 64 int64s, small batches, and a flush for each item. " +
			"sheaf-reuse sets `ReuseBatches`. The rivals count no bytes and reuse no slices, " +
			"and one with no call for a group adds its items one by one.",
	}
	countBytes := sheaf.Config[string]{MaxBytes: 1 << 20, SizeOf: func(s string) int { return len(s) }}
	for _, producers := range []int{1, 8} {
		s.rows = append(s.rows,
			shapeRow(load[wide]{"128-byte", wides, 100, producers, addEach[wide]}, sheaf.Config[wide]{}),
			shapeRow(load[kibibyte]{"1 KiB", kibibytes, 100, producers, addEach[kibibyte]}, sheaf.Config[kibibyte]{}),
			shapeRow(load[string]{"string", texts, 100, producers, addEach[string]}, countBytes),
			shapeRow(load[int64]{"AddAll", int64s, 100, producers, addGroups[int64]}, sheaf.Config[int64]{}),
			shapeRow(load[int64]{"AddAll", int64s, 1000, producers, addGroups[int64]}, sheaf.Config[int64]{}),
		)
	}
	for _, size := range []int{1, 10} {
		s.rows = append(s.rows, shapeRow(int64Load(size, 1), sheaf.Config[int64]{}))
	}
	// The other rivals cannot wait for a flush.
	s.rows = append(s.rows, load[int64]{"Add+Flush", int64s, 100, 1, addAndFlush[int64]}.row(
		buffer("sheaf", sheaf.Config[int64]{}),
		entrant[int64]{"mutex", startMutex[int64]},
		entrant[int64]{"go-zero", startGoZero[int64]},
		entrant[int64]{"bundler", startBundler[int64]},
	))
	return s
}

func shapeRow[T any](l load[T], cfg sheaf.Config[T]) row {
	reusing := cfg
	reusing.ReuseBatches = true
	return l.row(againstRivals(buffer("sheaf", cfg), buffer("sheaf-reuse", reusing))...)
}
