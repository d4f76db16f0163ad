package spool

import (
	"context"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/shell"
)

// A Keyed spool is a [sheaf.Keyed] buffer whose backlog is one file. It has the
// order, fairness and isolation of that, and the guarantees of a [Spool]. The
// backlog of a key that fails waits on disk, and takes no room from the others.
//
// At most 100,000 keys have items at a time. An add to a further one waits.
type Keyed[K comparable, T any] struct {
	queue queue[K, T]
	keys  keyCodec[K]
}

// OpenKeyed is like [Open], for a spool with a queue for each key. The handler
// runs for several keys at once.
//
// A key is stored with each of its records: a string as its bytes, and any other
// as JSON. An add is refused if its key would not come back equal.
func OpenKeyed[K comparable, T any](path string, handler func(ctx context.Context, key K, batch []T) error, cfg KeyedConfig[K, T]) (*Keyed[K, T], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	k := &Keyed[K, T]{keys: newKeyCodec[K]()}
	if err := k.queue.open(path, handler, cfg, k.keys.decode); err != nil {
		return nil, err
	}
	return k, nil
}

// Add is like [Spool.Add]. It waits if either the key's backlog or the shared one is full.
func (k *Keyed[K, T]) Add(ctx context.Context, key K, item T) error { return k.AddAll(ctx, key, item) }

// TryAdd is like Add, but returns sheaf.ErrFull where Add would wait for room.
func (k *Keyed[K, T]) TryAdd(key K, item T) error { return k.AddAll(shell.NoWait, key, item) }

// AddAll is like [Spool.AddAll], but a group over the limit for one key gets
// sheaf.ErrTooLarge, since it could take the room of all the others.
func (k *Keyed[K, T]) AddAll(ctx context.Context, key K, items ...T) error {
	stored, err := k.keys.encode(key)
	if err != nil {
		return k.queue.shell.Refuse(len(items), err)
	}
	return k.queue.add(ctx, key, stored, items)
}

// Flush is like [Spool.Flush] on every key: it returns when each has drained or
// cannot move. The error is a *sheaf.UndeliveredError[sheaf.KeyedItem[K, T]] that
// wraps a *sheaf.KeyError[K] for each key that failed.
func (k *Keyed[K, T]) Flush(ctx context.Context) error {
	return undelivered[sheaf.KeyedItem[K, T]](k.queue.shell.Flush(ctx, nil))
}

// FlushKey is like Flush for one key. It also reports losses whose keys are not
// known, such as those to damage, until a Flush has.
func (k *Keyed[K, T]) FlushKey(ctx context.Context, key K) error {
	if _, err := k.keys.encode(key); err != nil {
		return err
	}
	return undelivered[sheaf.KeyedItem[K, T]](k.queue.shell.Flush(ctx, &key))
}

// Close is like [Spool.Close], with errors as for Flush. Healthy keys drain while
// others are stuck.
func (k *Keyed[K, T]) Close(ctx context.Context) error {
	return undelivered[sheaf.KeyedItem[K, T]](k.queue.shell.Close(ctx))
}

// Resume ends the halt of every key.
func (k *Keyed[K, T]) Resume() { k.queue.shell.Resume(nil) }

// ResumeKey ends the halt of one key.
func (k *Keyed[K, T]) ResumeKey(key K) {
	if _, err := k.keys.encode(key); err == nil {
		k.queue.shell.Resume(&key)
	}
}

// Halted returns the keys that are halted.
func (k *Keyed[K, T]) Halted() []K { return k.queue.shell.Halted() }

// Len returns the number of items waiting, under all keys.
func (k *Keyed[K, T]) Len() int { return int(k.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (k *Keyed[K, T]) Pending() bool { return pending(k.Stats()) }

// Stats is like [Spool.Stats], for all keys together.
func (k *Keyed[K, T]) Stats() sheaf.Stats { return sheaf.Stats(k.queue.shell.Stats()) }
