package pace

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/sheaf/sheaf/internal/alarm"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/journal"
	"github.com/sheaf/sheaf/internal/lock"
)

// A pacer gives a machine a lock and a clock. It is all there is to a
// Debouncer or a Throttler, and [Debouncer] documents its methods.
type pacer[In, Out any] struct {
	f         func(In) Out
	needsTime bool
	journal   journal.Journal

	mu       lock.Mutex
	machine  machine[In]
	latest   Out
	alarm    alarm.Alarm
	finished chan struct{} // closed when the current run ends, if anyone waits
	closed   chan struct{} // made by Close, and closed when its work is done
	closeErr error
}

func (p *pacer[In, Out]) init(f func(In) Out, t timing, edge Edge, logger *slog.Logger) error {
	switch {
	case f == nil:
		return errNilFunc
	case edge < Leading || edge > Both:
		return fmt.Errorf("pace: Edge is %d, not Leading, Trailing or Both", edge)
	}
	t.Leading, t.Trailing = edge != Trailing, edge != Leading
	p.f, p.needsTime = f, t.needsTime()
	p.journal.Name, p.journal.Logger = "pace", logger
	p.machine.timing = t
	p.alarm = alarm.New(p.ring)
	return nil
}

func (p *pacer[In, Out]) Call(in In) Out {
	var now engine.Time
	if p.needsTime {
		now = p.alarm.Now()
	}
	if !p.mu.TryLock() {
		p.mu.StandBack()
	}
	if p.closed != nil || p.machine.Absorb(in, now) {
		latest := p.latest
		p.mu.Unlock()
		return latest
	}
	if now = p.alarm.Now(); p.machine.Call(in, now) {
		return p.run(now, false)
	}
	return p.unlock()
}

// run is called with the lock and releases it. It runs the pending call, if
// the machine lets it, and returns the latest result.
func (p *pacer[In, Out]) run(now engine.Time, flush bool) (out Out) {
	in, started := p.machine.Start(now, flush)
	out = p.unlock()
	if !started {
		return out
	}
	defer func() {
		p.mu.Lock()
		p.latest = out
		p.machine.Finish()
		if p.finished != nil {
			close(p.finished)
			p.finished = nil
		}
		p.unlock()
	}()
	return p.f(in)
}

// unlock sets the timer, releases the lock and returns the latest result.
func (p *pacer[In, Out]) unlock() Out {
	defer p.mu.Unlock()
	if deadline := p.machine.Deadline(); deadline == engine.Never || p.closed != nil {
		p.alarm.Stop()
	} else {
		p.alarm.RingBy(deadline)
	}
	return p.latest
}

func (p *pacer[In, Out]) ring() {
	err := cause.Protect(func() error {
		p.mu.Lock()
		p.alarm.Stop()
		p.run(p.alarm.Now(), false)
		return nil
	})
	p.logPanic(err)
}

func (p *pacer[In, Out]) logPanic(err error) {
	if err != nil {
		p.journal.Log(journal.Entry{Level: slog.LevelError, Message: "the function did not return", Err: err})
	}
}

func (p *pacer[In, Out]) Flush() Out {
	p.mu.Lock()
	for p.machine.Running() {
		if p.finished == nil {
			p.finished = make(chan struct{})
		}
		finished := p.finished
		p.mu.Unlock()
		<-finished
		p.mu.Lock()
	}
	return p.run(p.alarm.Now(), true)
}

func (p *pacer[In, Out]) Cancel() {
	p.mu.Lock()
	p.machine.Cancel()
	p.unlock()
}

func (p *pacer[In, Out]) Pending() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.machine.Pending()
}

func (p *pacer[In, Out]) Close(ctx context.Context) error {
	p.mu.Lock()
	if p.closed == nil {
		p.closed = make(chan struct{})
		if p.machine.Pending() || p.machine.Running() {
			go p.drain()
		} else {
			close(p.closed)
		}
	}
	p.unlock()
	if !cause.Await(ctx, p.closed) {
		return cause.Ended(ctx)
	}
	p.journal.Drain()
	return p.closeErr
}

func (p *pacer[In, Out]) drain() {
	p.closeErr = cause.Isolate(func() error {
		p.Flush()
		return nil
	})
	p.logPanic(p.closeErr) // Close may have stopped waiting
	close(p.closed)
}
