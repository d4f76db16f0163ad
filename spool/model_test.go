package spool_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

// A destination fails at random, and checks what it is sent. Items count from 0.
type destination struct {
	t       *testing.T
	ordered bool

	mu      sync.Mutex
	random  *rand.Rand
	settled map[int]bool
	oldest  int // the first item that is not settled
	batches map[spool.BatchID][]int
}

func (d *destination) handle(ctx context.Context, batch []int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	id, _ := spool.BatchFrom(ctx)
	if earlier, ok := d.batches[id]; ok && !slices.Equal(earlier, batch) {
		d.t.Errorf("batch %v was %v, and is now %v", id, earlier, batch)
	}
	d.batches[id] = batch
	if !slices.IsSorted(batch) || d.ordered && batch[0] != d.oldest {
		d.t.Errorf("got %v, and the oldest item is %d", batch, d.oldest)
	}
	switch d.random.IntN(10) {
	case 0, 1, 2:
		return errDown
	case 3:
		return sheaf.Split(backoff.Permanent(errRefused))
	case 4, 5:
		errs := map[int]error{}
		for i, item := range batch {
			if errs[i] = []error{nil, errDown, backoff.Permanent(errRefused)}[d.random.IntN(3)]; errs[i] == nil {
				d.settle(item)
			}
		}
		return &sheaf.PartialError{Errs: errs}
	}
	d.settle(batch...)
	return nil
}

func (d *destination) drop(_ context.Context, items []int, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.settle(items...)
}

func (d *destination) settle(items ...int) {
	for _, item := range items {
		if d.settled[item] {
			d.t.Errorf("item %d came back after it was settled", item)
		}
		d.settled[item] = true
	}
	for d.settled[d.oldest] {
		d.oldest++
	}
}

func (d *destination) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.settled)
}

func TestEachItemIsSettledOnceInARandomHistory(t *testing.T) {
	for seed := range uint64(18) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) { playHistory(t, path, seed) })
		})
	}
}

func playHistory(t *testing.T, path string, seed uint64) {
	random, slots := rand.New(rand.NewPCG(seed, 0)), 1+2*int(seed%2)
	d := &destination{
		t: t, ordered: slots == 1, random: rand.New(rand.NewPCG(seed, 1)),
		settled: map[int]bool{}, batches: map[spool.BatchID][]int{},
	}
	open := func() *rig {
		return openRig(t, path, settings{
			MaxSize: 1 + random.IntN(8), MaxWait: time.Duration(random.IntN(2)) * time.Hour, MaxInFlight: slots,
			Retry: oneAttempt, FailurePolicy: []sheaf.FailurePolicy{sheaf.Keep, sheaf.Discard, sheaf.Halt}[random.IntN(3)], OnDrop: d.drop,
		}, d.handle)
	}
	r, added := open(), 0
	for range 40 {
		switch random.IntN(7) {
		case 0:
			if err := r.Flush(t.Context()); err == nil && d.count() != added {
				t.Fatalf("Flush returned nil with %d of %d items settled", d.count(), added)
			}
		case 1:
			rest() // A reply that races with Close may be lost, and its batch repeated.
			if err := r.abandon(); err == nil && d.count() != added {
				t.Fatalf("Close returned nil with %d of %d items settled", d.count(), added)
			}
			if r.Len() != added-d.count() {
				t.Fatalf("got %+v, want %d queued", r.Stats(), added-d.count())
			}
			r = open()
		case 2:
			r.Resume()
		case 3:
			time.Sleep(90 * time.Second)
		default:
			items := ints(added, added+1+random.IntN(10))
			r.add(items...)
			added += len(items)
		}
	}
	for tries := 0; r.Flush(t.Context()) != nil && tries < 10*added; tries++ {
		r.Resume()
	}
	wantErr(t, r.Close(t.Context()), nil)
	if d.count() != added {
		t.Errorf("%d of %d items were settled", d.count(), added)
	}
	wantStored(t, path)
}
