package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const statusInterval = 250 * time.Millisecond

// A statusLine shares the terminal with the command's output.
type statusLine struct{ drawn atomic.Bool }

// erase makes way for a command's output, until the line is next drawn.
func (l *statusLine) erase() {
	if l.drawn.Swap(false) {
		fmt.Fprint(os.Stderr, "\x1b[K")
	}
}

// show keeps a line about q on standard error, if that is a terminal, until
// stop is called.
func (l *statusLine) show(q queue) (stop func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	began := time.Now()
	draw := func(ending string) {
		s := q.Stats()
		batches := s.BySize + s.ByBytes + s.ByFlush + s.ByTime + s.ByBacklog
		rate := float64(s.Delivered) / time.Since(began).Seconds()
		fmt.Fprintf(os.Stderr, "%d lines, %d batches, %.0f lines/s, backlog %d\x1b[K%s", s.Delivered, batches, rate, s.Queued+s.Sending, ending)
		l.drawn.Store(true)
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for tick := time.Tick(statusInterval); ; {
			select {
			case <-tick:
				draw("\r") // so that the command's output goes over it
			case <-done:
				draw("\n")
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}
