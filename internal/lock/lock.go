// Package lock provides a mutex for critical sections of a few nanoseconds.
package lock

import "sync"

// A Mutex is a sync.Mutex with a second way to wait.
type Mutex struct{ sync.Mutex }

const (
	tries     = 6
	firstSpin = 2000 // under a microsecond
	lastSpin  = 8000
)

// LockBriefly is Lock for a critical section that is over at once. It is just too
// large to be inlined, so the fastest paths spell it out.
func (m *Mutex) LockBriefly() {
	if !m.TryLock() {
		m.StandBack()
	}
}

// StandBack takes a lock that is contended. Cores that take turns at every item
// spend their time passing cache lines, and parking costs more still, so the
// loser lets the winner run for a moment. It does not yield: in a busy process
// that would cost it a whole time slice.
func (m *Mutex) StandBack() {
	for try := range tries {
		for range min(firstSpin<<try, lastSpin) {
			continue
		}
		if m.TryLock() {
			return
		}
	}
	m.Lock()
}
