package natsstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf/stream"
)

// Read implements [stream.Store].
func (s *Store) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	if err := stream.CheckName(name); err != nil {
		return stream.Page{}, err
	}
	return s.tails.Read(ctx, string(subjectsOf(s.server.name, name)), from, limit)
}

func (s *Store) read(ctx context.Context, at subjects, from int64, limit int) (stream.Page, error) {
	// Records that are missing may have been trimmed or have expired since the
	// head was read. They are lost if the next head still claims them.
	for missingFrom := ""; ; {
		head, err := s.server.head(ctx, at)
		if err != nil {
			return stream.Page{}, err
		} else if head.ID == "" {
			return stream.Page{}, stream.ErrNotFound
		}
		page := head.page()
		if limit > 0 && from-1 == head.Last {
			page.Runs = []stream.Run{{First: head.Last, Tag: head.Tag}}
		}
		if limit <= 0 || from < head.First || from > head.Last {
			return page, nil
		}
		if head.ID == missingFrom {
			return stream.Page{}, fmt.Errorf("%w: no message on %s holds offset %d", stream.ErrLost, at.log(), from)
		}
		entries, err := s.entries(ctx, at, head, from, limit)
		if err == nil {
			page.Records, page.Runs, err = s.collect(entries, from, limit)
		}
		if !errors.Is(err, errNoMessage) {
			return page, err
		}
		missingFrom = head.ID
	}
}

// entries returns consecutive entries, of which the first holds the offset from.
func (s *Store) entries(ctx context.Context, at subjects, head entry, from int64, limit int) ([]entry, error) {
	if head.holds(from) {
		return []entry{head}, nil
	}
	if b, ok := s.bookmarks.get(place{head.ID, from}); ok {
		batch, err := s.server.directBatch(ctx, at.log(), b.sequence, min(max(limit/b.count, 1), appendRecords))
		if err != nil && !errors.Is(err, errNoMessage) {
			return nil, err
		}
		if run := consecutive(batch, head, from); len(run) > 0 {
			return run, nil
		}
	}
	e, err := s.locate(ctx, at, head, from)
	return []entry{e}, err
}

// consecutive returns the entries at the front of a batch that lead without a
// gap from an offset towards the head. What stops it is met again by locate.
func consecutive(batch []message, head entry, from int64) []entry {
	var run []entry
	for _, m := range batch {
		e, err := decodeEntry(m)
		if err != nil || e.ID != head.ID || e.Last > head.Last {
			break
		}
		if e.Count == 0 {
			continue
		}
		if !e.holds(from) || len(run) > 0 && e.offset() != from {
			break
		}
		run, from = append(run, e), e.Last+1
	}
	return run
}

// collect returns the records and runs of a page, and notes where the next one begins.
func (s *Store) collect(entries []entry, from int64, limit int) ([][]byte, []stream.Run, error) {
	var page [][]byte
	runs, next := entries[0].runs(), bookmark{count: 1}
	for _, e := range entries {
		records, err := e.unpack()
		if err != nil {
			return nil, nil, err
		}
		records = records[max(from-e.offset(), 0):]
		next = bookmark{e.sequence + 1, max(next.count, int(e.Count))}
		if room := limit - len(page); len(records) > room {
			next.sequence = e.sequence
			if page == nil { // otherwise end between entries, so that none is fetched twice
				page = records[:room]
			}
			break
		}
		if page == nil {
			page = records
		} else {
			page, runs = append(page, records...), append(runs, stream.Run{First: e.offset(), Tag: e.Tag})
		}
	}
	s.bookmarks.put(place{entries[0].ID, from + int64(len(page))}, next)
	return page, runs, nil
}

// locate finds the entry that holds an offset, or returns errNoMessage. A replica
// is not believed when it says that there is none.
func (s *Store) locate(ctx context.Context, at subjects, head entry, offset int64) (entry, error) {
	if head.holds(offset) {
		return head, nil
	}
	e, err := bisect(ctx, s.server.direct, at, head, offset)
	if errors.Is(err, errNoMessage) {
		return bisect(ctx, s.server.current, at, head, offset)
	}
	return e, err
}

// bisect searches the sequences before the head's, which other streams share.
// It tries the oldest entry first, since reading often begins there.
func bisect(ctx context.Context, get getter, at subjects, head entry, offset int64) (entry, error) {
	low, high := uint64(1), head.sequence-1
	for probe := low; low <= high; probe = low + (high-low)/2 {
		e, err := get.entry(ctx, query{NextOn: at.log(), From: probe})
		switch {
		case err != nil:
			return entry{}, err
		case e.ID == head.ID && e.holds(offset):
			return e, nil
		case e.sequence < head.sequence && (e.ID != head.ID || e.Last < offset):
			low = e.sequence + 1
		default:
			high = probe - 1
		}
	}
	return entry{}, errNoMessage
}

// A place is an offset in the stream with some ID.
type place struct {
	id     string
	offset int64
}

// A bookmark spares the search for a place where a page ended or an append began.
// It is only a hint.
type bookmark struct {
	sequence uint64 // the first entry from here on should hold the place
	count    int    // how many records to expect in an entry
}
