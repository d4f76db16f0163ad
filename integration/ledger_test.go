package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// A ledger keeps what publishers were told about one stream, to hold it against
// what the stream has.
type ledger struct {
	name string

	mu       sync.Mutex
	accounts []*account
	followed [][]string // by each follower, from offset 1
}

type account struct {
	id      int
	pushed  int64
	receipt stream.Receipt
	err     error
}

func (a *account) record(n int64) string { return fmt.Sprintf("%d:%d", a.id, n) }

// publish pushes values in small batches until ctx ends, with a new publisher
// after each failure.
func (l *ledger) publish(ctx context.Context, t *testing.T, store stream.Store) {
	for ctx.Err() == nil {
		l.mu.Lock()
		a := &account{id: len(l.accounts)}
		l.accounts = append(l.accounts, a)
		l.mu.Unlock()

		p, err := stream.NewPublisher(store, l.name, stream.Bytes, stream.Config{
			MaxSize: 8, MaxWait: stream.NoWait, MaxQueued: 16, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Error(err)
			return
		}
		random := rand.New(rand.NewPCG(uint64(a.id), 0))
		for ctx.Err() == nil && p.Push(ctx, []byte(a.record(a.pushed))) == nil {
			if a.pushed++; random.IntN(10) == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		a.receipt, a.err = p.Flush(context.Background())
		if err := p.Close(context.Background()); (err == nil) != (a.receipt.Unwritten == 0) {
			t.Errorf("Close after a Flush with receipt %+v: %v", a.receipt, err)
		}
	}
}

// follow reads the stream until ctx ends, resuming after each error.
func (l *ledger) follow(ctx context.Context, t *testing.T, store stream.Store) {
	var seen []string
	for ctx.Err() == nil {
		for r, err := range stream.Follow(ctx, store, l.name, stream.At(int64(len(seen))+1)) {
			if err != nil {
				if errors.Is(err, stream.ErrLost) || errors.Is(err, stream.ErrExpired) || errors.Is(err, stream.ErrFormat) {
					t.Errorf("follower: %v", err)
					return
				}
				break
			}
			if seen = append(seen, string(r.Data)); r.Offset != int64(len(seen)) {
				t.Errorf("a follower's record %d has offset %d", len(seen), r.Offset)
				return
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.followed = append(l.followed, seen)
}

// excerpt shows whether a wrong record is alone, or begins a gap.
func (l *ledger) excerpt(t *testing.T, store stream.Store, from int64) string {
	page, err := store.Read(t.Context(), l.name, from, 80)
	return fmt.Sprintf("%s (%v)", page.Records, err)
}

// audit checks that each publisher's records are a prefix of what it pushed,
// that its receipt agrees, and that the followers saw the same log. It returns
// the number of records.
func (l *ledger) audit(t *testing.T, store stream.Store) int {
	t.Helper()
	var log []string
	offsets := make([][]int64, len(l.accounts))
	for r, err := range stream.Read(t.Context(), store, l.name, stream.Oldest()) {
		if err != nil {
			t.Fatal(err)
		}
		log = append(log, string(r.Data))
		var id int
		if _, err := fmt.Sscanf(string(r.Data), "%d:", &id); err != nil || r.Offset != int64(len(log)) {
			t.Fatalf("record %d is %q at offset %d", len(log), r.Data, r.Offset)
		}
		if want := l.accounts[id].record(int64(len(offsets[id]))); string(r.Data) != want {
			t.Fatalf("offset %d holds %s, want %s; from offset %d the stream has %s", r.Offset, r.Data, want, max(r.Offset-20, 1), l.excerpt(t, store, max(r.Offset-20, 1)))
		}
		offsets[id] = append(offsets[id], r.Offset)
	}
	for _, a := range l.accounts {
		confirmed, stored := a.pushed-a.receipt.Unwritten, int64(len(offsets[a.id]))
		switch {
		case stored != confirmed && stored != confirmed+a.receipt.InDoubt:
			t.Errorf("publisher %d pushed %d and has %d stored, with receipt %+v (%v)", a.id, a.pushed, stored, a.receipt, a.err)
		case confirmed > 0 && offsets[a.id][confirmed-1] != a.receipt.LastOffset:
			t.Errorf("publisher %d ends at offset %d, with receipt %+v", a.id, offsets[a.id][confirmed-1], a.receipt)
		case (a.err == nil) != (a.receipt.Unwritten == 0):
			t.Errorf("publisher %d has receipt %+v and error %v", a.id, a.receipt, a.err)
		}
	}
	for _, seen := range l.followed {
		if len(seen) > len(log) || !slices.Equal(seen, log[:len(seen)]) {
			t.Errorf("a follower saw %d records that are no prefix of the log", len(seen))
		}
	}
	return len(log)
}
