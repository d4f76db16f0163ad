package spool

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
)

// A feeder keeps the buffers supplied with a few batches from the file.
type feeder[T any] struct {
	spool *Spool[T]
	id    string

	maxItems, maxBytes int64
	items, bytes       atomic.Int64 // fed and not yet settled
	awake              atomic.Bool  // a goroutine is about to feed
	broken             atomic.Pointer[error]

	mu       sync.Mutex
	stopped  bool
	halted   bool    // a buffer has refused records since the last Resume
	claims   []claim // still to be replayed
	skip     set     // done or claimed when the file was opened
	next     uint64  // the live buffer has been given the records before it
	replayed set     // the claim that is being replayed, if one is

	suspects []record[T] // see moveToLive
	moved    set         // those that the live buffer has been given
}

// A window of fewer items would cost a read for every few.
const minWindow = 1000

func (f *feeder[T]) start(s *Spool[T], l ledger) {
	f.spool, f.id, f.claims, f.skip, f.next = s, l.ID, l.Claims, l.Done, l.oldest()
	// Batches in several slots may have been claimed out of turn.
	f.claims = slices.SortedFunc(slices.Values(f.claims), func(a, b claim) int { return cmp.Compare(a.Records[0][0], b.Records[0][0]) })
	for _, c := range l.Claims {
		f.skip = f.skip.union(c.Records)
	}
	batches := int64(min(max(s.cfg.MaxInFlight, 1), math.MaxInt32-2) + 2)
	times := func(n int, batches int64) int64 { return min(int64(n), math.MaxInt64/batches) * batches }
	f.maxItems = times(s.cfg.MaxSize, max(batches, int64(minWindow/s.cfg.MaxSize)))
	f.maxBytes = times(s.cfg.MaxBytes, batches)
	f.wake()
}

// wake has the buffers topped up soon.
func (f *feeder[T]) wake() {
	if !f.awake.Swap(true) {
		go f.feed()
	}
}

func (f *feeder[T]) release(items, bytes int) {
	f.items.Add(-int64(items))
	f.bytes.Add(-int64(bytes))
	f.wake()
}

// moveToLive takes back a replayed record, to be the live buffer's first.
func (f *feeder[T]) moveToLive(r record[T]) {
	f.mu.Lock()
	f.suspects = append(f.suspects, r)
	f.mu.Unlock()
	f.release(1, r.size)
}

// giveSuspects keeps each in a batch of its own, so that its ID holds.
func (f *feeder[T]) giveSuspects() {
	slices.SortFunc(f.suspects, func(a, b record[T]) int { return cmp.Compare(a.number, b.number) })
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, r := range f.suspects {
		f.give(f.spool.live, []record[T]{r}) // Under Keep it is never halted.
		_ = f.spool.live.Flush(ended)        // only for the boundary that it leaves
		f.moved = f.moved.extend(span{r.number, r.number + 1})
	}
	f.suspects = nil
}

func (f *feeder[T]) failure() error {
	if err := f.broken.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *feeder[T]) resume() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.halted = false
	f.wake()
}

func (f *feeder[T]) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = true
}

// progress returns the buffer that was last fed, and the records that are done
// once it has drained.
func (f *feeder[T]) progress() (*sheaf.Buffer[record[T]], set) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.replayed != nil:
		return f.spool.replay, f.replayed
	case f.next == 0:
		return f.spool.live, f.moved
	}
	return f.spool.live, f.moved.union(set{{0, f.next}})
}

// feed tops the buffers up.
func (f *feeder[T]) feed() {
	if err := f.fill(); err != nil {
		f.spool.report(context.Background(), err)
	}
}

func (f *feeder[T]) fill() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.awake.Store(false)
	if f.stopped || f.halted || f.failure() != nil || f.replayed != nil && f.items.Load() > 0 {
		return nil
	}
	var err error
	if len(f.claims) > 0 {
		err = f.replayNext()
	} else {
		err = f.fillLive()
	}
	if err == nil || f.halted { // What comes before a fault is still to be fed.
		return nil
	}
	err = fmt.Errorf("reading %s: %w", f.spool.writer.file.db.Path(), err)
	f.broken.Store(&err)
	return err
}

func (f *feeder[T]) replayNext() error {
	numbers := f.claims[0].Records
	var frames []frame
	if err := f.spool.writer.file.read(numbers[0][0], numbers[len(numbers)-1][1], func(fr frame) bool {
		if numbers.has(fr.number) {
			frames = append(frames, fr)
		}
		return true
	}); err != nil {
		return err
	}
	records, err := f.decode(frames)
	if err == nil && f.give(f.spool.replay, records) {
		f.claims, f.replayed = f.claims[1:], numbers
	}
	return err
}

func (f *feeder[T]) fillLive() error {
	s := f.spool
	f.replayed = nil
	if len(f.suspects) > 0 {
		f.giveSuspects()
	}
	l := s.writer.snapshot()
	from, items, bytes := f.next, f.items.Load(), f.bytes.Load()
	// A commit may delete records to skip at any time, but none after one that is not done.
	for _, skipped := range f.skip {
		if skipped[0] <= from {
			from = max(from, skipped[1])
		}
	}
	if from == l.Next || items >= f.maxItems || bytes >= f.maxBytes {
		return nil
	}
	frames := make([]frame, 0, min(uint64(f.maxItems-items), l.Next-from, minWindow))
	readErr := s.writer.file.read(from, l.Next, func(fr frame) bool {
		if !f.skip.has(fr.number) {
			frames, items, bytes = append(frames, fr), items+1, bytes+int64(len(fr.record))
		}
		return items < f.maxItems && bytes < f.maxBytes
	})
	records, err := f.decode(frames) // What comes before a fault is still delivered.
	if len(records) > 0 && f.give(s.live, records) {
		f.next = records[len(records)-1].number + 1
	}
	if s.blocked.Load() > 0 {
		s.live.Hurry()
	}
	return cmp.Or(err, readErr)
}

// decode returns the records up to the first that fails.
func (f *feeder[T]) decode(frames []frame) (records []record[T], err error) {
	cfg := &f.spool.cfg
	records = make([]record[T], 0, len(frames))
	if err := cause.Protect(func() error {
		for _, fr := range frames {
			item, err := cfg.Decode(fr.record)
			if err != nil {
				return err
			}
			// MaxBytes may have been higher when the record was stored.
			records = append(records, record[T]{item, fr.number, min(len(fr.record), cfg.MaxBytes)})
		}
		return nil
	}); err != nil {
		return records, fmt.Errorf("spool: decoding record %d: %w", frames[len(records)].number, err)
	}
	return records, nil
}

// give reports whether the buffer took the records, as it does unless halted.
func (f *feeder[T]) give(buffer *sheaf.Buffer[record[T]], records []record[T]) bool {
	var bytes int64
	for _, r := range records {
		bytes += int64(r.size)
	}
	f.items.Add(int64(len(records)))
	f.bytes.Add(bytes)
	if buffer.AddAll(context.Background(), records...) == nil {
		return true
	}
	f.items.Add(-int64(len(records)))
	f.bytes.Add(-bytes)
	f.halted = true
	return false
}
