// Package journal is how Sheaf speaks to a program's log and its OnError.
//
// The log may well be written to the very buffer that has something to say, and
// its writer may hold a mutex while it adds. So nobody waits for the log: each
// record is written on a goroutine of its own. And since a record can itself
// become an item that fails, each kind is written only once in an interval.
package journal

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
)

const (
	// interval is the least time between two records of one kind.
	interval = 10 * time.Second

	// drainLimit bounds the wait for a log that is stuck.
	drainLimit = time.Second
)

// An Entry is something to log. Entries with the same Message are of one kind.
// Those that meet in an interval make one record, with the latest Err and Attrs.
type Entry struct {
	Level   slog.Level
	Message string
	Err     error
	Attrs   []slog.Attr

	// Count is a number of items, and is summed over the entries of a record.
	Count int

	// Tally, if set, is called as the record is written, and adds to Count.
	Tally func() int
}

// A Journal writes to one logger. It must not be copied after its first use.
type Journal struct {
	Name   string       // of the package, to begin each message with
	Logger *slog.Logger // nil means slog.Default()

	mu      sync.Mutex
	kinds   map[string]*kind
	busy    int           // kinds with a record that is waiting or being written
	drained chan struct{} // non-nil while Drain waits for busy to reach zero
}

type kind struct {
	waiting    Entry
	entries    int // how many were merged into waiting
	busy       bool
	timer      *time.Timer
	quietUntil time.Time
}

// Log has e written soon. It does not block, and runs no user code.
func (j *Journal) Log(e Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	k := j.kinds[e.Message]
	if k == nil {
		if j.kinds == nil {
			j.kinds = make(map[string]*kind)
		}
		k = new(kind)
		j.kinds[e.Message] = k
	}
	e.Count += k.waiting.Count
	k.waiting = e
	k.entries++
	if !k.busy {
		k.busy = true
		j.busy++
		j.schedule(k)
	}
}

func (j *Journal) schedule(k *kind) {
	if wait := time.Until(k.quietUntil); wait > 0 && j.drained == nil {
		k.timer = time.AfterFunc(wait, func() { j.write(k) })
	} else {
		go j.write(k)
	}
}

func (j *Journal) write(k *kind) {
	j.mu.Lock()
	e, entries := k.waiting, k.entries
	*k = kind{busy: true, quietUntil: time.Now().Add(interval)}
	j.mu.Unlock()

	// A logger that panics leaves nobody to tell.
	_ = cause.Isolate(func() error {
		cmp.Or(j.Logger, slog.Default()).LogAttrs(context.Background(), e.Level, j.Name+": "+e.Message, e.attrs(entries)...)
		return nil
	})

	j.mu.Lock()
	defer j.mu.Unlock()
	if k.entries > 0 {
		j.schedule(k)
		return
	}
	k.busy = false
	j.busy--
	if j.busy == 0 && j.drained != nil {
		close(j.drained)
		j.drained = nil
	}
}

func (e Entry) attrs(entries int) (attrs []slog.Attr) {
	if e.Tally != nil {
		e.Count += e.Tally()
	}
	if e.Count > 0 {
		attrs = append(attrs, slog.Int("count", e.Count))
	}
	attrs = append(append(attrs, e.Attrs...), slog.Any("error", e.Err))
	if entries > 1 {
		attrs = append(attrs, slog.Int("times", entries))
	}
	if panicked, ok := e.Err.(*cause.PanicError); ok { //nolint:errorlint // Where it is wrapped, its stack has had a record.
		attrs = append(attrs, slog.String("stack", string(panicked.Stack)))
	}
	return attrs
}

// Drain writes the records that are waiting, since the program may be about to end.
func (j *Journal) Drain() {
	j.mu.Lock()
	if j.busy == 0 {
		j.mu.Unlock()
		return
	}
	if j.drained == nil {
		j.drained = make(chan struct{})
	}
	drained := j.drained
	for _, k := range j.kinds {
		if k.timer != nil && k.timer.Stop() {
			go j.write(k)
		}
	}
	j.mu.Unlock()

	ctx, stop := context.WithTimeout(context.Background(), drainLimit)
	defer stop()
	cause.Await(ctx, drained)
}

// Call runs a callback of the user's, and logs it if that panics.
func (j *Journal) Call(name string, callback func()) {
	err := cause.ErrGoexit // unless the callback returns
	defer func() {
		if err != nil {
			j.Log(Entry{Level: slog.LevelError, Message: name + " did not return", Err: err})
		}
	}()
	err = cause.Protect(func() error {
		callback()
		return nil
	})
}

// Report gives e's error to onError, or logs e if that is nil.
func (j *Journal) Report(ctx context.Context, onError func(context.Context, error), e Entry) {
	if onError == nil {
		j.Log(e)
		return
	}
	j.Call("OnError", func() { onError(ctx, e.Err) })
}
