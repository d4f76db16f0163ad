package sheaf

import (
	"context"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf/internal/shell"
)

// A Keyed buffer keeps a batch for each key. Each key has one batch under way
// and keeps its order. Keys take turns at the handler, and those that are slow,
// failing or full are kept from holding up the others. There may be any number of keys, since
// those that hold nothing are forgotten.
type Keyed[K comparable, T any] struct {
	shell shell.Shell[K, T]
}

// A KeyedItem is an item that a [Keyed] buffer hands back, with its key.
type KeyedItem[K comparable, T any] struct {
	Key  K
	Item T
}

func withKey[K comparable, T any](key K, item T) KeyedItem[K, T] { return KeyedItem[K, T]{key, item} }

// A KeyError says which key of a [Keyed] buffer an error concerns. It is used
// by pointer.
type KeyError[K comparable] struct {
	Key K
	Err error
}

func (e *KeyError[K]) Error() string { return fmt.Sprintf("key %v: %v", e.Key, e.Err) }

// Unwrap returns the cause.
func (e *KeyError[K]) Unwrap() error { return e.Err }

// NewKeyed returns a buffer that sends each key's batches to handler. The
// handler runs for several keys at once, and is otherwise as for [New].
func NewKeyed[K comparable, T any](handler func(ctx context.Context, key K, batch []T) error, cfg KeyedConfig[K, T]) (*Keyed[K, T], error) {
	if handler == nil {
		return nil, errNilHandler
	}
	k, hooks := new(Keyed[K, T]), cfg.hooks()
	hooks.Send = handler
	if err := k.shell.Init(settingsOf(cfg), hooks); err != nil {
		return nil, err
	}
	return k, nil
}

// A map could neither find nor forget such a key.
var errUnusableKey = errors.New("sheaf: the key is not equal to itself, as a NaN is not")

// usable also makes a key that cannot be compared panic before the lock is taken.
func usable[K comparable](key K) bool {
	return key == key //nolint:gocritic // false for a NaN
}

// Add is like [Buffer.Add]. It waits or sheds if either the key's backlog or
// the shared one is full.
func (k *Keyed[K, T]) Add(ctx context.Context, key K, item T) error {
	if !usable(key) {
		return k.shell.Refuse(1, errUnusableKey)
	}
	return k.shell.AddMeasured(ctx, key, item)
}

// TryAdd is like Add, but returns ErrFull where Add would wait.
func (k *Keyed[K, T]) TryAdd(key K, item T) error { return k.Add(shell.NoWait, key, item) }

// AddAll is like [Buffer.AddAll], but under Block a group over the limits for
// one key gets ErrTooLarge, since it could take the room of all the others.
func (k *Keyed[K, T]) AddAll(ctx context.Context, key K, items ...T) error {
	switch {
	case len(items) == 1:
		return k.Add(ctx, key, items[0])
	case !usable(key):
		return k.shell.Refuse(len(items), errUnusableKey)
	}
	return k.shell.AddAll(ctx, key, items)
}

// Deliver is like [Buffer.Deliver], with the limits of AddAll and errors as for Flush.
func (k *Keyed[K, T]) Deliver(ctx context.Context, key K, items ...T) error {
	if !usable(key) {
		return k.shell.Refuse(len(items), errUnusableKey)
	}
	return undelivered(k.shell.Deliver(ctx, key, items), withKey)
}

// Flush is like [Buffer.Flush] on every key: it returns when each has drained
// or cannot move. The error is an *UndeliveredError[KeyedItem[K, T]] that wraps
// a *KeyError for each key that failed.
func (k *Keyed[K, T]) Flush(ctx context.Context) error {
	return undelivered(k.shell.Flush(ctx, nil), withKey)
}

// FlushKey is like Flush for one key.
//
// Losses that no flush has reported are remembered for 1024 idle keys. Those of
// further keys are remembered as a sum, which every FlushKey reports until a
// Flush has.
func (k *Keyed[K, T]) FlushKey(ctx context.Context, key K) error {
	if !usable(key) {
		return errUnusableKey
	}
	return undelivered(k.shell.Flush(ctx, &key), withKey)
}

// Close is like [Buffer.Close], with errors as for Flush. Healthy keys drain
// while others are stuck.
func (k *Keyed[K, T]) Close(ctx context.Context) error {
	return undelivered(k.shell.Close(ctx), withKey)
}

// Cancel is like [Buffer.Cancel] on every key.
func (k *Keyed[K, T]) Cancel() []KeyedItem[K, T] { return exported(k.shell.Cancel(nil), withKey) }

// CancelKey is like [Buffer.Cancel] on one key.
func (k *Keyed[K, T]) CancelKey(key K) []T {
	if !usable(key) {
		return nil
	}
	return exported(k.shell.Cancel(&key), itself)
}

// Resume ends the halt of every key.
func (k *Keyed[K, T]) Resume() { k.shell.Resume(nil) }

// ResumeKey ends the halt of one key.
func (k *Keyed[K, T]) ResumeKey(key K) {
	if usable(key) {
		k.shell.Resume(&key)
	}
}

// Halted returns the keys that are halted.
func (k *Keyed[K, T]) Halted() []K { return k.shell.Halted() }

// Len returns the number of items waiting, under all keys.
func (k *Keyed[K, T]) Len() int { return int(k.Stats().Queued) }

// Pending reports whether any item is waiting or under way.
func (k *Keyed[K, T]) Pending() bool { return k.shell.Pending() }

// Stats returns the accounts of all keys together.
func (k *Keyed[K, T]) Stats() Stats { return Stats(k.shell.Stats()) }
