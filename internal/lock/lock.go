// Package lock provides a mutex for critical sections of a few nanoseconds.
package lock

import "sync"

// A Mutex is a sync.Mutex with a second way to wait.
type Mutex struct{ sync.Mutex }

var Tries, Spin = 4, 8000

// LockPatiently is Lock for the callers that contend the most. Cores that take
// turns at every item spend their time passing cache lines, and parking costs
// more still, so the loser stands back for a moment and lets the winner run.
func (m *Mutex) LockPatiently() {
	if !m.TryLock() {
		m.standBack()
	}
}

func (m *Mutex) standBack() {
	for range Tries {
		for i := 0; i < Spin; i++ {
		}
		if m.TryLock() {
			return
		}
	}
	m.Lock()
}
