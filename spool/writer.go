package spool

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/shell"
	"github.com/sheaf/sheaf/spool/internal/store"
)

// A writer commits to the file. Whoever needs a commit gets the next one, so
// concurrent adds and the news of delivery share a sync.
type writer[K comparable] struct {
	file  *store.File
	owner *shell.Shell[K, store.Ref]

	// Each request is an add, or nil for the news alone. Its answer is the disk's
	// error: as the handler's own, that would be taken to leave the add in doubt.
	commits *sheaf.Batcher[*addition[K], error]
	adds    []*store.Add
	runs    []engine.Run[K, store.Ref]

	// Damage may have cost records that nobody can count. The next flush must not return nil.
	uncounted atomic.Pointer[error]

	shrinkTimer *time.Timer // runs while the file is bloated
	shrinkWait  time.Duration
	shrinkDue   atomic.Bool
}

// An addition is an add that has its room.
type addition[K comparable] struct {
	store.Add
	key K

	// Most adds have one item, and with these need no other allocation.
	record [1][]byte
	ref    [1]store.Ref
}

func newAddition[K comparable](key K, storedKey []byte, items int) *addition[K] {
	a := &addition[K]{key: key}
	if a.Key, a.Records, a.Refs = storedKey, a.record[:], a.ref[:]; items != 1 {
		a.Records, a.Refs = make([][]byte, items), make([]store.Ref, items)
	}
	return a
}

const (
	// newsWait is how long news of delivery waits for an add to share a commit with.
	newsWait = time.Millisecond

	// A file must stay bloated for so long, or each burst would shrink and regrow
	// it. The wait doubles with each failure.
	firstShrinkWait, lastShrinkWait = time.Second, time.Hour
)

func (w *writer[K]) start(file *store.File, owner *shell.Shell[K, store.Ref]) (err error) {
	w.file, w.owner, w.shrinkWait = file, owner, firstShrinkWait
	w.commits, err = sheaf.NewBatcher(w.commit, sheaf.Config[*addition[K]]{
		MaxSize: sheaf.Unlimited, MaxWait: newsWait, Timeout: sheaf.NoTimeout,
		ReuseBatches: true, MaxQueued: sheaf.Unlimited, // The owner bounds them.
	})
	if file.Bloated() {
		w.commitSoon()
	}
	return err
}

// write returns once a, which may be nil, and all news so far are on disk.
func (w *writer[K]) write(a *addition[K]) error {
	failure, err := w.commits.DoNow(context.Background(), a)
	return cmp.Or(err, failure)
}

// Sync implements shell.Store.
func (w *writer[K]) Sync() error {
	if err := w.write(nil); err != nil {
		return err
	}
	return w.takeUncounted()
}

func (w *writer[K]) takeUncounted() error {
	if err := w.uncounted.Swap(nil); err != nil {
		return *err
	}
	return nil
}

// commitSoon has the news stored. If that fails, any later commit makes up for it.
func (w *writer[K]) commitSoon() {
	_, _ = w.commits.TrySubmit(nil) // refused only by Close, which commits too
}

// beginCommit has the news stored, at once if pressing, and returns the means to wait for that.
func (w *writer[K]) beginCommit(pressing bool) (wait func() error) {
	result, err := w.commits.TrySubmit(nil)
	if err != nil {
		return func() error { return err }
	}
	if pressing {
		w.commits.Hurry()
		runtime.Gosched() // The commit takes longest, so it is the caller who should wait for another core to wake.
	}
	return func() error {
		failure, err := result.Wait(context.Background())
		return cmp.Or(err, failure)
	}
}

func (w *writer[K]) commit(_ context.Context, requests []*addition[K]) ([]error, error) {
	adds, runs := w.adds[:0], w.runs[:0]
	defer func() { // They are kept for their memory, but must not keep the records.
		clear(adds)
		clear(runs)
		w.adds, w.runs = adds, runs
	}()
	for _, a := range requests {
		if a != nil {
			adds = append(adds, &a.Add)
			runs = append(runs, engine.Run[K, store.Ref]{Key: a.key, Items: a.Refs, Framing: store.Framing(a.Key)})
		}
	}
	addErr := w.file.Commit(adds)
	newsErr := addErr
	if len(adds) > 0 {
		w.owner.Commit(runs, addErr == nil)
		// On a full disk, delivery must go on without the new records, to make room.
		if addErr != nil {
			newsErr = w.file.Commit(nil)
		}
	}
	w.tidy()

	answers := make([]error, len(requests))
	for i, a := range requests {
		if answers[i] = addErr; a == nil {
			answers[i] = newsErr
		}
	}
	return answers, nil
}

// tidy follows each commit, and sees to it that space comes back.
func (w *writer[K]) tidy() {
	due := w.shrinkDue.Swap(false)
	if due && w.file.Bloated() {
		w.shrink()
	}
	bloated := w.file.Bloated()
	if w.shrinkTimer != nil && (due || !bloated) {
		w.shrinkTimer.Stop()
		w.shrinkTimer = nil
	}
	if w.shrinkTimer == nil && bloated {
		w.shrinkTimer = time.AfterFunc(w.shrinkWait, func() {
			w.shrinkDue.Store(true)
			w.commitSoon()
		})
	}
	if w.file.Sweeping() {
		w.commitSoon()
	}
}

func (w *writer[K]) shrink() {
	err := w.file.Shrink()
	if err == nil {
		w.shrinkWait = firstShrinkWait
		return
	}
	if w.shrinkWait == firstShrinkWait {
		w.owner.Trouble(err, 0)
	}
	w.shrinkWait = min(2*w.shrinkWait, lastShrinkWait)
}

// Close implements shell.Store.
func (w *writer[K]) Close() error {
	err := w.commits.Close(context.Background())
	if w.shrinkTimer != nil {
		w.shrinkTimer.Stop()
	}
	return cause.Join(err, w.file.Close(), w.takeUncounted())
}
