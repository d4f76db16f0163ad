package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// A role says which comparisons a contender enters.
type role int

const (
	ours      role = iota
	library        // published by someone else
	baseline       // the hand-written code that targets refer to
	bystander      // other hand-written code, shown only by -v
)

// A metric names a measured quantity. Less is better.
type metric string

const nsPerItem metric = "ns/item"

type figures map[metric]float64

type contender struct {
	name string
	role role
	run  runner
}

// A runner does the work for n items, and fails unless each of them arrived.
type runner = func(n int) (figures, error)

// A result holds the median of each of a contender's figures.
type result struct {
	name    string
	role    role
	figures figures
}

type results []result

func (rs results) with(r role) results {
	return slices.DeleteFunc(slices.Clone(rs), func(res result) bool { return res.role != r })
}

// best returns the leader by m among those in role r. There must be one.
func (rs results) best(r role, m metric) result {
	return slices.MinFunc(rs.with(r), func(a, b result) int { return cmp.Compare(a.figures[m], b.figures[m]) })
}

func (r row) measure(runs int, runTime time.Duration) (results, error) {
	counts := make([]int, len(r.contenders))
	for i, c := range r.contenders {
		counts[i] = r.items
		if r.items == 0 {
			var err error
			if counts[i], err = c.calibrate(runTime); err != nil {
				return nil, err
			}
		}
	}

	samples := make([][]figures, len(r.contenders))
	for round := range runs {
		for turn := range r.contenders {
			i := (round + turn) % len(r.contenders) // nobody always goes first
			f, err := r.contenders[i].sample(counts[i])
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], f)
		}
	}

	var rs results
	for i, c := range r.contenders {
		rs = append(rs, result{c.name, c.role, medians(samples[i])})
	}
	return rs, nil
}

func (c contender) sample(n int) (figures, error) {
	runtime.GC() // nobody pays for the garbage of the run before
	f, err := c.run(n)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	return f, nil
}

// calibrate finds how many items keep c busy for runTime, going by nsPerItem.
func (c contender) calibrate(runTime time.Duration) (int, error) {
	for n := 1024; ; n *= 4 {
		f, err := c.sample(n)
		if err != nil {
			return 0, err
		}
		if enough := float64(runTime) / f[nsPerItem]; float64(n) >= enough/5 {
			return max(int(enough), 1024), nil
		}
	}
}

func medians(samples []figures) figures {
	mid := figures{}
	for m := range samples[0] {
		var values []float64
		for _, f := range samples {
			values = append(values, f[m])
		}
		slices.Sort(values)
		mid[m] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return mid
}

// inParallel shares the indexes 0 to n-1 among goroutines and waits for them.
// It returns the moment at which it let them all go.
func inParallel(goroutines, n int, work func(from, to int)) time.Time {
	var ready, done sync.WaitGroup
	gate := make(chan struct{})
	ready.Add(goroutines)
	for g := range goroutines {
		done.Go(func() {
			ready.Done()
			<-gate
			work(g*n/goroutines, (g+1)*n/goroutines)
		})
	}
	ready.Wait()
	start := time.Now()
	close(gate)
	done.Wait()
	return start
}

// nsEach divides the time since start among n items.
func nsEach(start time.Time, n int) float64 {
	return float64(time.Since(start)) / float64(n)
}
