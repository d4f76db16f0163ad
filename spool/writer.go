package spool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sheaf/sheaf"
)

// A writer owns the file and its ledger. Whoever needs a commit gets the next
// one, so concurrent adds and the news of delivery share a sync.
type writer struct {
	file    file
	room    *room
	commits *sheaf.Batcher[[][]byte, struct{}]
	added   func() // told of new records
	broken  error  // only commit uses it

	mu     sync.Mutex
	ledger ledger
}

// newsWait is how long news of delivery waits for an add to share a commit with.
const newsWait = time.Millisecond

func newWriter(path string, limit int64, added func()) (*writer, error) {
	w := &writer{added: added}
	var err error
	w.commits, err = sheaf.NewBatcher(w.commit, sheaf.Config[[][]byte]{
		MaxSize: sheaf.Unlimited, MaxWait: newsWait, Timeout: sheaf.NoTimeout,
		MaxQueued: sheaf.Unlimited, // room bounds them
	})
	if err != nil {
		return nil, err
	}
	var size int64
	if w.file, w.ledger, size, err = openFile(path); err != nil {
		return nil, err
	}
	w.room = newRoom(limit, size)
	return w, nil
}

// snapshot returns a copy of the ledger.
func (w *writer) snapshot() ledger {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ledger
}

// write returns once the records, which may be none, and the ledger are on disk.
func (w *writer) write(records [][]byte, hurry bool) error {
	do := w.commits.Do
	if hurry {
		do = w.commits.DoNow
	}
	_, err := do(context.Background(), records)
	return err
}

func (w *writer) claim(records set) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ledger.claim(records)
}

// settle notes that records are done. That reaches the disk with the next
// claim at the latest, and any later commit makes up for one that fails.
func (w *writer) settle(records set) {
	w.mu.Lock()
	w.ledger.settle(records)
	w.mu.Unlock()
	_, _ = w.commits.TrySubmit(nil) // refused only after Close
}

func (w *writer) commit(_ context.Context, groups [][][]byte) ([]struct{}, error) {
	answers := make([]struct{}, len(groups))
	err := w.store(groups)
	if err == nil {
		return answers, nil
	}
	// On a full disk, delivery must go on without the new records, to make room.
	ledgerErr, failed := w.store(nil), map[int]error{}
	for i, records := range groups {
		if failed[i] = err; len(records) == 0 {
			failed[i] = ledgerErr
		}
	}
	return answers, &sheaf.PartialError{Errs: failed}
}

func (w *writer) store(groups [][][]byte) error {
	if w.broken != nil {
		return w.broken
	}
	l := w.snapshot()
	before := l.Next
	freed, err := w.file.commit(&l, groups)
	if err != nil && groups == nil && !errors.Is(err, ErrDamaged) {
		// Deleting takes free pages too, so on a full disk it may have to wait.
		freed, err = 0, w.file.note(&l)
	}
	if err != nil {
		if err = fmt.Errorf("spool: writing %s: %w", w.file.db.Path(), err); errors.Is(err, ErrDamaged) {
			w.broken = err // More writes could bury what Salvage can still reach.
		}
		if next, readErr := w.file.next(); next != before || readErr != nil {
			w.broken = errors.Join(err, readErr) // Only reopening tells what the disk has.
			return errors.Join(sheaf.ErrInDoubt, w.broken)
		}
		return err
	}
	w.room.give(freed)
	if l.Next > before {
		w.mu.Lock()
		w.ledger.Next = l.Next
		w.mu.Unlock()
		w.added()
	}
	return nil
}

func (w *writer) close() error {
	err := w.write(nil, true)
	return errors.Join(err, w.commits.Close(context.Background()), w.file.db.Close())
}
