package spool

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/marks"
	"github.com/sheaf/sheaf/internal/shell"
	"github.com/sheaf/sheaf/spool/internal/store"
)

// A queue is a spool of either kind: a shell whose items are references into a
// file. The shell decides and accounts, and the queue is its shell.Store.
//
// Remove runs under the shell's lock, and takes those of the claims, the file and the
// writer's Batcher. So nothing calls the shell while it holds one of these.
type queue[K comparable, T any] struct {
	shell   shell.Shell[K, store.Ref]
	cfg     KeyedConfig[K, T]
	handler shell.Handler[K, T]

	writer[K] // has the Store's Sync and Close
	claims    claims[K]
	aside     atomic.Int64 // bytes of records that cannot be read
}

var errNilHandler = errors.New("spool: handler is nil")

// open prepares a zero queue. It has keys if decodeKey is set.
func (q *queue[K, T]) open(path string, handler shell.Handler[K, T], cfg KeyedConfig[K, T], decodeKey func([]byte) (K, error)) (err error) {
	if q.cfg, err = cfg.resolve(); err != nil {
		return err
	}
	q.handler = handler
	hooks := shell.Hooks[K, store.Ref]{
		Store: q, SizeOf: func(ref store.Ref) int { return ref.Bytes }, OnError: cfg.OnError,
		Observer: shell.Observing(cfg.Observer), Partial: marks.FindPartial[sheaf.PartialError],
	}
	if cfg.OnDrop != nil {
		hooks.OnDrop = q.drop
	}
	if decodeKey != nil {
		hooks.Blame = func(key K, err error) error { return &sheaf.KeyError[K]{Key: key, Err: err} }
	}

	r := restorer[K]{decodeKey: decodeKey, claims: &q.claims, keys: map[string]K{}, now: time.Now()}
	var damage store.Damage
	err = q.shell.InitStored("spool", q.cfg.settings(), hooks, func(restore shell.Restorer[K, store.Ref]) error {
		r.restore = restore
		file, found, err := store.Open(path, decodeKey != nil, r.take)
		if err != nil {
			return fmt.Errorf("opening %s: %w", path, err)
		}
		damage, q.claims.file = found, file
		return q.start(file, &q.shell)
	})
	if err != nil {
		return err
	}
	if damage.Err != nil {
		err := fmt.Errorf("%s: %w", path, damage.Err)
		if damage.Rebuilt && damage.Lost == 0 {
			q.uncounted.Store(&err)
		}
		q.shell.Trouble(err, damage.Lost)
	}
	if r.keyErr != nil {
		q.aside.Add(r.keylessBytes)
		q.shell.Trouble(setAside(r.keyless, r.keyErr), r.keyless)
	}
	return nil
}

// A restorer passes what a file holds on to a shell.
type restorer[K comparable] struct {
	restore   shell.Restorer[K, store.Ref]
	decodeKey func([]byte) (K, error)
	claims    *claims[K]
	keys      map[string]K
	now       time.Time

	keyless      int // records whose keys cannot be decoded
	keylessBytes int64
	keyErr       error
}

func (r *restorer[K]) take(found *store.Found) {
	key, known := r.keys[string(found.Key)]
	if !known && r.decodeKey != nil {
		var err error
		if key, err = r.decodeKey(found.Key); err != nil {
			r.keyless, r.keylessBytes, r.keyErr = r.keyless+len(found.Refs), r.keylessBytes+int64(store.BytesOf(found.Refs)), err
			return
		}
		r.keys[string(found.Key)] = key
	}
	if found.Batch != 0 {
		r.claims.restore(key, found)
	}
	run := engine.Run[K, store.Ref]{Key: key, Items: found.Refs, Framing: store.Framing(found.Key)}
	r.restore(&run, max(r.now.Sub(found.Stored), 0), found.Batch != 0)
}

// add stores items under a key, of which storedKey is the encoding or nil.
func (q *queue[K, T]) add(ctx context.Context, key K, storedKey []byte, items []T) error {
	a := newAddition(key, storedKey, len(items))
	if err := q.encode(&a.Add, items); err != nil {
		return q.shell.Refuse(len(items), err)
	}
	if err := q.shell.Reserve(ctx, key, a.Refs); err != nil || len(items) == 0 {
		return err
	}
	return q.write(a)
}

func (q *queue[K, T]) encode(add *store.Add, items []T) error {
	// Records that are set aside take no room from the rest, but must not fill the disk.
	const leastAside = 16 << 20
	if aside := q.aside.Load(); aside >= int64(max(q.cfg.MaxQueuedBytes, leastAside)) {
		return fmt.Errorf("spool: %d bytes of records cannot be read, and it takes no more until it is opened with a Decode that reads them", aside)
	}
	framing := store.Framing(add.Key)
	limit := min(q.cfg.MaxBytes, min(q.cfg.MaxQueuedBytes, store.MaxFrame)-framing)
	for i, item := range items {
		record, err := q.cfg.Encode(item)
		if err != nil {
			return fmt.Errorf("spool: encoding an item: %w", err)
		}
		if len(record) > limit {
			return fmt.Errorf("%w: %d bytes, and the limit is %d", sheaf.ErrTooLarge, len(record), limit)
		}
		add.Records[i], add.Refs[i].Bytes = record, framing+len(record)
	}
	return nil
}

// Label implements engine.Store.
func (q *queue[K, T]) Label(ref store.Ref) (number uint64, bytes int) { return ref.Number, ref.Bytes }

// Item implements engine.Store.
func (q *queue[K, T]) Item(number uint64, bytes int) store.Ref {
	return store.Ref{Number: number, Bytes: bytes}
}

// Remove implements engine.Store.
func (q *queue[K, T]) Remove(key K, refs []store.Ref) {
	if q.claims.settle(key, refs) {
		q.commitSoon()
	}
}

// undelivered turns an outcome into an error about items of type T.
func undelivered[T any, K comparable](o shell.Outcome[K, store.Ref]) error {
	if o.Count == 0 && o.Err == nil {
		return o.Stopped
	}
	return &sheaf.UndeliveredError[T]{Count: o.Count, InDoubt: o.InDoubt, Err: cause.Chain(o.Stopped, o.Err)}
}

func pending(stats sheaf.Stats) bool { return stats.Queued+stats.Sending > 0 }
