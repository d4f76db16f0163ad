// Bench times Sheaf beside its rivals and prints Markdown tables.
//
//	go run . [flags] [suite...]
//
// The contenders of a row take turns, so a machine that drifts slows them all
// alike, and every run must deliver exactly the items it was given. A row whose
// program is not installed is skipped.
//
// Work that has no rival belongs in a testing.B benchmark beside its code.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

// A suite is one table.
type suite struct {
	name  string
	about string // printed above the table
	rows  []row
	draw  func(byRow map[string][]result) error // optional; called only after a run of the whole suite
}

var suites = []suite{
	addSuite(), shapesSuite(), overflowSuite(), shedSuite(), answersSuite(), paceSuite(),
	redisSuite(), redisLiveSuite(), natsSuite(), natsLiveSuite(), jobsSuite(), spoolSuite(), commandSuite(),
}

type options struct {
	runs    int
	runTime time.Duration
	rows    *regexp.Regexp
	only    string
	profile string
}

func main() {
	opts := options{rows: regexp.MustCompile("")}
	flag.IntVar(&opts.runs, "runs", 5, "take the median of `n` runs")
	flag.DurationVar(&opts.runTime, "time", usualRunTime, "how long a run within the process should last; the other runs scale with it")
	flag.Func("run", "measure only the rows that match `regexp`, such as 'size=100 producers=8'", func(s string) (err error) {
		opts.rows, err = regexp.Compile(s)
		return err
	})
	flag.StringVar(&opts.only, "only", "", "measure only the contender with this `name`, such as sheaf or mutex")
	flag.StringVar(&opts.profile, "cpuprofile", "", "write a CPU profile to `file`")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run . [flags] [suite...]\nsuites: %v\n", suiteNames())
		flag.PrintDefaults()
	}
	flag.Parse()

	if err := run(opts, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(opts options, names []string) error {
	if opts.runs < 1 || opts.runTime <= 0 {
		return errors.New("-runs and -time must be positive")
	}
	chosen, err := choose(opts, names)
	if err != nil {
		return err
	}
	if opts.profile != "" {
		f, err := os.Create(opts.profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("Medians of %d interleaved runs on %s.\n", opts.runs, machine())
	fmt.Println("A cell has the nanoseconds an item, and in brackets that time over the first in its row.")
	for _, s := range chosen {
		if err := s.run(opts); err != nil {
			return err
		}
	}
	return nil
}

// choose narrows the suites to the rows and contenders that were asked for.
func choose(opts options, names []string) ([]suite, error) {
	for _, name := range names {
		if !slices.Contains(suiteNames(), name) {
			return nil, fmt.Errorf("no suite %q among %v (flags go before suites)", name, suiteNames())
		}
	}
	var chosen []suite
	for _, s := range suites {
		if len(names) > 0 && !slices.Contains(names, s.name) {
			continue
		}
		var rows []row
		for _, r := range s.rows {
			r.contenders = slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool {
				return opts.only != "" && c.name != opts.only
			})
			if len(r.contenders) > 0 && opts.rows.MatchString(r.name) {
				rows = append(rows, r)
			}
		}
		if len(rows) < len(s.rows) || opts.only != "" {
			s.draw = nil
		}
		if s.rows = rows; len(rows) > 0 {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("-run and -only leave nothing to measure")
	}
	return chosen, nil
}

func suiteNames() []string {
	var names []string
	for _, s := range suites {
		names = append(names, s.name)
	}
	return names
}

func (s suite) run(opts options) error {
	fmt.Printf("\n### %s\n\n%s\n", s.name, s.about)
	var t table
	byRow := map[string][]result{}
	for _, r := range s.rows {
		results, err := r.measure(opts.runs, opts.runTime)
		if errors.Is(err, exec.ErrNotFound) {
			fmt.Printf("\nSkipped %q, for want of a program: %v\n", r.name, err)
			continue
		}
		if err != nil {
			return fmt.Errorf("%s, %s: %w", s.name, r.name, err)
		}
		byRow[r.name] = results
		t.add(r.name, results)
	}
	t.print()
	if s.draw != nil {
		return s.draw(byRow)
	}
	return nil
}
