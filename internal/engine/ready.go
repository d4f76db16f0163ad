package engine

// Ready is all that the machine asks of its shell.
type Ready[K comparable, T any] struct {
	// Idle means that every item is settled.
	Idle bool

	// Deadline is when Tick must next be called, or Never.
	Deadline Time

	// Flights is how many attempts wait for a worker to take them with Next.
	Flights int

	// Woken is a chain of blocked callers, or nil. The shell raises it.
	Woken *Signal

	// Alarms are notices that no caller is there to see to. The shell runs their
	// callbacks, and then calls Noticed.
	Alarms []*Notice[K, T]

	// Interrupts are attempts to cancel.
	Interrupts []Interrupter
}

// An Interrupter is the shell's handle on one attempt.
type Interrupter interface{ Interrupt() }

// Stirred reports whether Ready may have anything new to ask.
func (m *Machine[K, T]) Stirred() bool { return m.stirred }

// Ready fills in r with what the calls since the last one have left to do.
func (m *Machine[K, T]) Ready(r *Ready[K, T]) {
	r.Idle, r.Deadline, r.Flights, r.Woken = m.Idle(), m.deadline(), m.runQueue.Len(), m.woken
	m.stirred = false
	if m.woken != nil {
		m.woken, m.lastWoken = nil, nil
	}
	if m.alarms != nil || m.interrupts != nil {
		r.Alarms, r.Interrupts = m.alarms, m.interrupts
		m.alarms, m.interrupts = nil, nil
	}
}

// A Signal is how a blocked caller is told to go on.
type Signal struct {
	C      chan struct{}
	reused bool // C has room for one value and is sent to; otherwise it is closed
	next   *Signal
}

// NewSignal returns a signal whose channel is closed when it is raised.
func NewSignal() Signal { return Signal{C: make(chan struct{})} }

// Wake queues s, unless it is nil, for the next Ready.
func (m *Machine[K, T]) Wake(s *Signal) {
	if s == nil {
		return
	}
	if m.woken == nil {
		m.woken = s
	} else {
		m.lastWoken.next = s
	}
	m.lastWoken, m.stirred = s, true
}

// Raise wakes the callers on a chain. It does not touch the machine.
func (s *Signal) Raise() {
	for s != nil {
		// The link is read first, since a woken caller may reuse its signal at once.
		this := s
		s, this.next = this.next, nil
		if this.reused {
			this.C <- struct{}{}
		} else {
			close(this.C)
		}
	}
}
