package spool

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/engine"
	"github.com/sheaf/sheaf/internal/shell"
	"github.com/sheaf/sheaf/spool/internal/store"
)

// Load implements shell.Store. It puts a batch on record, and reads it meanwhile.
func (q *queue[K, T]) Load(key K, refs []store.Ref, pressing bool) (_ shell.Handler[K, store.Ref], unreadable []error, _ error) {
	c := q.claims.of(key, refs)
	saved := func() error { return nil }
	if !c.sent {
		saved = q.beginCommit(pressing)
	}
	items, unreadable, readErr := q.read(refs)
	err := cmp.Or(saved(), readErr)
	if (err != nil || unreadable != nil) && !c.sent {
		q.claims.withdraw(key, c)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case unreadable != nil:
		return nil, unreadable, q.noteUnreadable(refs, unreadable)
	}
	c.sent = true
	id := BatchID{q.file.ID(), c.batch}
	return func(ctx context.Context, key K, _ []store.Ref) error {
		return q.handler(context.WithValue(ctx, batchKey{}, id), key, items)
	}, nil, nil
}

var errChecksum = fmt.Errorf("%w: it is missing or fails its checksum", ErrDamaged)

// read returns the items of refs, and if any cannot be read, an error for each of those.
func (q *queue[K, T]) read(refs []store.Ref) (items []T, unreadable []error, _ error) {
	records, err := q.file.Read(refs)
	if err != nil {
		return nil, nil, err
	}
	items = make([]T, len(refs))
	for i := 0; i < len(refs); i++ {
		// One guard serves a whole run of records, since few batches have a fault.
		err := cause.Protect(func() (err error) {
			for ; i < len(refs); i++ {
				if records[i] == nil {
					return errChecksum
				}
				if items[i], err = q.cfg.Decode(records[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			if unreadable == nil {
				unreadable = make([]error, len(refs))
			}
			unreadable[i] = fmt.Errorf("record %d: %w", refs[i].Number, err)
		}
	}
	return items, unreadable, nil
}

// noteUnreadable returns the error for records that the engine now sets aside, or halts at.
func (q *queue[K, T]) noteUnreadable(refs []store.Ref, unreadable []error) error {
	if q.cfg.FailurePolicy == sheaf.Halt {
		return fmt.Errorf("spool: cannot read %w", cmp.Or(unreadable...))
	}
	count := 0
	for i, err := range unreadable {
		if err != nil {
			count++
			q.aside.Add(int64(refs[i].Bytes))
		}
	}
	return setAside(count, cmp.Or(unreadable...))
}

func setAside(count int, first error) error {
	if count == 1 {
		return fmt.Errorf("spool: a record cannot be read, and is set aside until the next Open: %w", first)
	}
	return fmt.Errorf("spool: %d records cannot be read, and are set aside until the next Open: %w", count, first)
}

// drop is the shell's OnDrop. Records leave the file only once the user's has had them.
func (q *queue[K, T]) drop(ctx context.Context, key K, refs []store.Ref, lost *engine.Tally) {
	all, unreadable, err := q.read(refs)
	if err != nil {
		q.shell.Trouble(setAside(len(refs), err), 0)
		return
	}
	var items []T
	var handed []store.Ref
	for i, ref := range refs {
		if unreadable == nil || unreadable[i] == nil {
			items, handed = append(items, all[i]), append(handed, ref)
		}
	}
	if unreadable != nil {
		q.shell.Trouble(setAside(len(refs)-len(items), cmp.Or(unreadable...)), 0)
	}
	if len(items) > 0 {
		defer q.Remove(key, handed) // even if OnDrop does not return
		q.cfg.OnDrop(ctx, key, items, &sheaf.UndeliveredError[T]{Count: lost.Count, InDoubt: lost.InDoubt, Items: items, Err: lost.Err})
	}
}
