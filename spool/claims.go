package spool

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sheaf/sheaf/spool/internal/store"
)

// A BatchID names one choice of items from one spool. It is the same for each
// attempt at those items, across crashes too, so it serves as an idempotency
// key. The rest of a batch that failed in part, or half of one, has a new ID.
type BatchID struct {
	Spool  string // random, and fixed when the file is made
	Number int64  // from 1, higher for each new batch
}

func (id BatchID) String() string { return fmt.Sprintf("%s-%d", id.Spool, id.Number) }

type batchKey struct{}

// BatchFrom returns the ID of the batch whose handler was given ctx.
func BatchFrom(ctx context.Context) (id BatchID, ok bool) {
	id, ok = ctx.Value(batchKey{}).(BatchID)
	return id, ok
}

// A claim fixes a batch's records in the file before the handler sees them.
type claim struct {
	batch   int64
	records store.Set
	left    int  // how many of them are not done
	sent    bool // it is on disk, and the handler may have had it; only its attempt uses this
}

// claims has those of the batches under way, by key. No two of them overlap.
type claims[K comparable] struct {
	file *store.File

	mu    sync.Mutex
	byKey map[K][]*claim
}

func (cs *claims[K]) restore(key K, found *store.Found) {
	cs.put(key, append(cs.byKey[key], &claim{found.Batch, found.Claimed, len(found.Refs), true}))
}

// of returns the claim of just these records. Any other choice of records, such as
// the rest of a batch that failed in part, is a new batch.
func (cs *claims[K]) of(key K, refs []store.Ref) *claim {
	records := store.NumbersOf(refs)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	own := cs.byKey[key]
	if i := slices.IndexFunc(own, func(c *claim) bool { return slices.Equal(c.records, records) }); i >= 0 {
		return own[i]
	}
	own = cs.release(own, func(c *claim) bool { return c.records.Overlaps(records) })
	c := &claim{batch: cs.file.Claim(records), records: records, left: len(refs)}
	cs.put(key, append(own, c))
	return c
}

// withdraw undoes a claim whose batch has never reached the handler.
func (cs *claims[K]) withdraw(key K, unsent *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.put(key, cs.release(cs.byKey[key], func(c *claim) bool { return c == unsent }))
}

// settle marks records as done, and reports whether that calls for a commit.
func (cs *claims[K]) settle(key K, refs []store.Ref) (first bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	// The marks go first. A commit that had only the release would bring the records back under a new ID.
	first = cs.file.Done(refs)
	own := cs.byKey[key]
	var last *claim
	for _, ref := range refs {
		if last == nil || !last.records.Has(ref.Number) {
			i := slices.IndexFunc(own, func(c *claim) bool { return c.records.Has(ref.Number) })
			if i < 0 {
				continue
			}
			last = own[i]
		}
		last.left--
	}
	cs.put(key, cs.release(own, func(c *claim) bool { return c.left == 0 }))
	return first
}

func (cs *claims[K]) release(own []*claim, over func(*claim) bool) (rest []*claim) {
	return slices.DeleteFunc(own, func(c *claim) bool {
		if !over(c) {
			return false
		}
		cs.file.Release(c.batch)
		return true
	})
}

func (cs *claims[K]) put(key K, own []*claim) {
	switch {
	case len(own) == 0:
		delete(cs.byKey, key)
	case cs.byKey == nil:
		cs.byKey = map[K][]*claim{key: own}
	default:
		cs.byKey[key] = own
	}
}
