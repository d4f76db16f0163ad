package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/sheaf/sheaf"
)

// groupSize divides stockSize, so that no group wraps around the stock.
const groupSize = 64

const percentShed metric = "% shed"

var addProducers = []int{1, 2, 8, 64}

func init() {
	register(addSuite())
	register(itemsSuite())
	register(groupsSuite())
	register(settingsSuite())
}

func addSuite() suite {
	s := suite{
		name: "add",
		about: "`Add` of an int64, timed until the last item has been handled. " +
			"The hand-written rival is a mutex and a slice.",
		draw:    drawAdd,
		columns: speedColumns,
	}
	for _, size := range []int{100, 1000} {
		for _, producers := range addProducers {
			targets := []target{fasterThanLibraries(2.5)}
			if producers == 1 {
				targets = append(targets, withinBaseline(1.1))
			} else if producers >= 8 {
				targets = append(targets, fasterThanBaseline)
			}
			l := load[int64]{"int64", int64s, size, producers, addEach[int64]}
			s.rows = append(s.rows, l.row(againstRivals(buffer[int64]("sheaf")), targets...))
		}
	}
	return s
}

func drawAdd(byRow map[string]results) error {
	var panels []panel
	for _, producers := range addProducers {
		rs := byRow[load[int64]{label: "int64", size: 100, producers: producers}.name()]
		title := fmt.Sprint(producers, " producers")
		if producers == 1 {
			title = "1 producer"
		}
		panels = append(panels, panel{title, slices.Concat(rs.with(ours), rs.with(baseline), rs.with(library))})
	}
	return drawChart("Nanoseconds to add and handle an int64, in batches of 100", panels)
}

func itemsSuite() suite {
	s := suite{
		name: "items",
		about: "`Add` of 128-byte items, and of strings with `SizeOf` and `MaxBytes` set. " +
			"sheaf-reuse sets `ReuseBatches`. The rivals count no bytes and reuse no slices.",
		columns: speedColumns,
	}
	countBytes := func(cfg *sheaf.Config[string], _ *tally[string]) {
		cfg.MaxBytes, cfg.SizeOf = 1<<20, func(s string) int { return len(s) }
	}
	for _, producers := range []int{1, 8, 64} {
		l := load[wide]{"128-byte", wides, 100, producers, addEach[wide]}
		entrants := againstRivals(buffer[wide]("sheaf"), buffer("sheaf-reuse", reuseBatches[wide]))
		s.rows = append(s.rows, l.row(entrants, fasterThanLibraries(2)))
	}
	for _, producers := range []int{1, 8, 64} {
		l := load[string]{"string", texts, 100, producers, addEach[string]}
		entrants := againstRivals(buffer("sheaf", countBytes), buffer("sheaf-reuse", countBytes, reuseBatches[string]))
		s.rows = append(s.rows, l.row(entrants, fasterThanLibraries(2)))
	}
	return s
}

func groupsSuite() suite {
	s := suite{
		name:    "groups",
		about:   "`AddAll` of 64 int64s. A rival with no such call adds them one by one.",
		columns: speedColumns,
	}
	for _, size := range []int{100, 1000} {
		for _, producers := range []int{1, 8} {
			l := load[int64]{"AddAll", int64s, size, producers, addGroups[int64]}
			entrants := againstRivals(buffer[int64]("sheaf"), buffer("sheaf-reuse", reuseBatches[int64]))
			s.rows = append(s.rows, l.row(entrants, fasterThanLibraries(25)))
		}
	}
	return s
}

func settingsSuite() suite {
	s := suite{
		name: "settings",
		about: "Settings off the usual path. sheaf-zero has the zero `Config`, so it does not wait for a batch to fill. " +
			"sheaf-drop has `DropOldest`, and what it sheds counts as handled. " +
			"Only rivals that can wait for a flush enter the last row.",
		columns: speedColumns,
	}
	zero := buffer("sheaf-zero", func(cfg *sheaf.Config[int64], _ *tally[int64]) { *cfg = sheaf.Config[int64]{} })
	drop := buffer("sheaf-drop", func(cfg *sheaf.Config[int64], t *tally[int64]) {
		cfg.Overflow = sheaf.DropOldest
		cfg.OnDrop = func(_ context.Context, items []int64, _ error) { t.handleShed(items) }
	})
	for _, producers := range []int{1, 8} {
		l := load[int64]{"int64", int64s, 100, producers, addEach[int64]}
		s.rows = append(s.rows, l.row(againstRivals(zero, drop)))
	}
	plain := againstRivals(buffer[int64]("sheaf"))
	for _, size := range []int{1, 10} {
		s.rows = append(s.rows, load[int64]{"int64", int64s, size, 1, addEach[int64]}.row(plain))
	}
	flushers := slices.DeleteFunc(slices.Clone(plain), func(e entrant[int64]) bool { return !e.canFlush })
	s.rows = append(s.rows, load[int64]{"Add+Flush", int64s, 100, 1, addAndFlush[int64]}.row(flushers))
	return s
}

// A load is a way to put items through a batcher as fast as it takes them.
type load[T any] struct {
	label           string
	kind            kind[T]
	size, producers int
	feed            func(b batcher[T], stock *[stockSize]T, from, to int)
}

func (l load[T]) name() string {
	return fmt.Sprintf("%s size=%d producers=%d", l.label, l.size, l.producers)
}

func (l load[T]) row(entrants []entrant[T], targets ...target) row {
	return row{
		name:       l.name(),
		contenders: enter(entrants, l.kind, l.size, l.time),
		report:     speedReport(targets...),
	}
}

func (l load[T]) time(b batcher[T], t *tally[T], n int) figures {
	start := inParallel(l.producers, n, func(from, to int) { l.feed(b, l.kind.stock, from, to) })
	b.finish()
	return figures{nsPerItem: nsEach(start, n), percentShed: 100 * float64(t.shed.Load()) / float64(n)}
}

func addEach[T any](b batcher[T], stock *[stockSize]T, from, to int) {
	for i := from; i < to; i++ {
		b.add(stock[uint(i)%stockSize])
	}
}

func addAndFlush[T any](b batcher[T], stock *[stockSize]T, from, to int) {
	for i := from; i < to; i++ {
		b.add(stock[uint(i)%stockSize])
		b.flush()
	}
}

func addGroups[T any](b batcher[T], stock *[stockSize]T, from, to int) {
	if b.addAll == nil {
		addEach(b, stock, from, to)
		return
	}
	for from < to {
		n := min(groupSize-from%groupSize, to-from)
		b.addAll(stock[from%stockSize:][:n])
		from += n
	}
}
