package natsstore

import (
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf/stream/internal/gate"
)

// A writer makes a store's appends to one stream, one at a time.
type writer struct {
	*Store
	at subjects

	request atomic.Pointer[turnRequest]

	// Guarded by Store.mu.
	users int
	idle  *time.Timer

	busy      gate.Gate // of one, which guards the rest
	head      entry     // without its body
	learnt    moment
	archive   archive
	lastSweep sweep
}

// headLife is how long a writer trusts the head that it wrote. The server checks
// only its sequence, which one that has lost messages would give out again.
const headLife = 2 * time.Second

// borrow returns the stream's writer, which lasts until it has been idle for headLife.
func (s *Store) borrow(at subjects) (*writer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.writers) == 0 {
		var err error
		if s.turns, err = s.server.conn.Subscribe(everyStream(s.server.name).turn(), s.hearDemand); err != nil {
			return nil, err
		}
	}
	w := s.writers[at]
	if w == nil {
		w = &writer{Store: s, at: at, busy: make(gate.Gate, 1)}
		w.idle = time.AfterFunc(headLife, w.retire)
		s.writers[at] = w
	}
	w.users++
	return w, nil
}

func (w *writer) giveBack() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users--; w.users == 0 {
		w.idle.Reset(headLife)
	}
}

func (w *writer) retire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users > 0 || w.writers[w.at] != w {
		return
	}
	delete(w.writers, w.at)
	if len(w.writers) == 0 {
		_ = w.turns.Unsubscribe() // fails only if it has ended already
	}
}
