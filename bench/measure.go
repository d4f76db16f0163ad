package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	usualRunTime = 55 * time.Millisecond
	// fewestItems is the shortest run. A fixed number of items is a multiple of it.
	fewestItems = 1000
	// fillTheTime, as a number of items, means as many as fill the time of a run.
	fillTheTime = 0
)

// A row is one piece of work, which every contender does in turn. The others
// are compared with the first.
type row struct {
	name       string
	contenders []contender
}

type contender struct {
	name  string
	items int // in a run of usualRunTime; fixed where trying for the number would start many servers
	run   runner
}

// A runner does the work for n items and returns the nanoseconds that each
// took. It fails unless all of them arrived.
type runner func(n int) (float64, error)

// A result is the median of a contender's runs.
type result struct {
	name string
	ns   float64
}

func (r row) measure(runs int, runTime time.Duration) ([]result, error) {
	counts := make([]int, len(r.contenders))
	for i, c := range r.contenders {
		var err error
		if counts[i], err = c.itemsFor(runTime); err != nil {
			return nil, err
		}
	}

	samples := make([][]float64, len(r.contenders))
	for round := range runs {
		for turn := range r.contenders {
			i := (round + turn) % len(r.contenders) // nobody always goes first
			ns, err := r.contenders[i].sample(counts[i])
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], ns)
		}
	}

	var results []result
	for i, c := range r.contenders {
		results = append(results, result{c.name, median(samples[i])})
	}
	return results, nil
}

func (c contender) itemsFor(runTime time.Duration) (int, error) {
	if c.items != fillTheTime {
		scaled := int(float64(c.items) * float64(runTime) / float64(usualRunTime))
		return max(scaled/fewestItems, 1) * fewestItems, nil
	}
	for n := fewestItems; ; n *= 4 {
		ns, err := c.sample(n)
		if err != nil {
			return 0, err
		}
		// A fifth of a run is long enough to predict the whole.
		if enough := float64(runTime) / ns; float64(n) >= enough/5 {
			return max(int(enough), fewestItems), nil
		}
	}
}

func (c contender) sample(n int) (float64, error) {
	runtime.GC() // nobody pays for the garbage of the run before
	ns, err := c.run(n)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", c.name, err)
	}
	return ns, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// inParallel shares the indexes 0 to n-1 among goroutines and waits for them.
// It returns the moment at which it let them all go.
func inParallel(goroutines, n int, work func(from, to int) error) (time.Time, error) {
	var ready, done sync.WaitGroup
	gate := make(chan struct{})
	errs := make([]error, goroutines)
	ready.Add(goroutines)
	for g := range goroutines {
		done.Go(func() {
			ready.Done()
			<-gate
			errs[g] = work(g*n/goroutines, (g+1)*n/goroutines)
		})
	}
	ready.Wait()
	start := time.Now()
	close(gate)
	done.Wait()
	return start, errors.Join(errs...)
}

// eachInParallel is inParallel for work that is slow enough to bear a call for each item.
func eachInParallel(goroutines, n int, work func(i int) error) (time.Time, error) {
	return inParallel(goroutines, n, func(from, to int) error {
		for i := from; i < to; i++ {
			if err := work(i); err != nil {
				return err
			}
		}
		return nil
	})
}

// nsEach divides the time since start among n items.
func nsEach(start time.Time, n int) float64 {
	return float64(time.Since(start)) / float64(n)
}
