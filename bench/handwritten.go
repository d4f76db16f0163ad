package main

import (
	"sync"
	"time"
)

// A mutexBatcher is what a team writes for itself: a slice under a lock, a
// ticker, and one goroutine that handles the batches.
type mutexBatcher[T any] struct {
	size int
	out  chan handoff[T]

	mu    sync.Mutex
	batch []T
}

type handoff[T any] struct {
	batch   []T
	handled chan struct{} // set by a flush
}

func startMutex[T any](size int, t *tally[T]) batcher[T] {
	m := &mutexBatcher[T]{size: size, out: make(chan handoff[T], max(backlog/size, 4)), batch: make([]T, 0, size)}
	drain := consume(m.out, func(out <-chan handoff[T]) {
		for h := range out {
			if len(h.batch) > 0 {
				t.handle(h.batch)
			}
			if h.handled != nil {
				close(h.handled)
			}
		}
	})
	stopTicking := consume(make(chan struct{}), m.tick)
	return batcher[T]{
		add:    func(item T) { m.add(item) },
		addAll: func(items []T) { m.addAll(items) },
		flush:  m.flush,
		finish: func() {
			stopTicking()
			m.flush()
			drain()
		},
	}
}

func (m *mutexBatcher[T]) add(item T) {
	m.mu.Lock()
	m.batch = append(m.batch, item)
	if len(m.batch) == m.size {
		m.send(nil)
	}
	m.mu.Unlock()
}

func (m *mutexBatcher[T]) addAll(items []T) {
	m.mu.Lock()
	for len(items) > 0 {
		n := min(len(items), m.size-len(m.batch))
		m.batch, items = append(m.batch, items[:n]...), items[n:]
		if len(m.batch) == m.size {
			m.send(nil)
		}
	}
	m.mu.Unlock()
}

func (m *mutexBatcher[T]) flush() {
	handled := make(chan struct{})
	m.mu.Lock()
	m.send(handled)
	m.mu.Unlock()
	<-handled
}

func (m *mutexBatcher[T]) tick(stop <-chan struct{}) {
	ticker := time.NewTicker(maxWait)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			m.mu.Lock()
			if len(m.batch) > 0 {
				m.send(nil)
			}
			m.mu.Unlock()
		}
	}
}

// send is called with the lock held, which is what keeps batches in order.
func (m *mutexBatcher[T]) send(handled chan struct{}) {
	m.out <- handoff[T]{m.batch, handled}
	m.batch = make([]T, 0, m.size)
}

// startChannel is the other usual design: one goroutine selects on the items and a timer.
func startChannel[T any](size int, t *tally[T]) batcher[T] {
	return overChannel(func(in <-chan T) {
		timer := time.NewTimer(maxWait)
		defer timer.Stop()
		batch := make([]T, 0, size)
		send := func() {
			if len(batch) > 0 {
				t.handle(batch)
				batch = make([]T, 0, size)
			}
		}
		for {
			select {
			case item, open := <-in:
				if !open {
					send()
					return
				}
				if batch = append(batch, item); len(batch) == size {
					send()
				} else if len(batch) == 1 {
					timer.Reset(maxWait)
				}
			case <-timer.C:
				send()
			}
		}
	})
}

// overChannel makes a batcher of a function that reads items until their channel is closed.
func overChannel[T any](read func(<-chan T)) batcher[T] {
	in := make(chan T, backlog)
	return batcher[T]{add: func(item T) { in <- item }, finish: consume(in, read)}
}

// consume runs read on a goroutine. Calling stop closes ch and waits for read to return.
func consume[T any](ch chan T, read func(<-chan T)) (stop func()) {
	var wg sync.WaitGroup
	wg.Go(func() { read(ch) })
	return func() {
		close(ch)
		wg.Wait()
	}
}
