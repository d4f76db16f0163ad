package stream

import "fmt"

// A trail is how far a reader has come, and what it has learnt of the stream on
// the way. It judges each page against that.
type trail struct {
	from   Position
	follow bool

	next   int64 // 0 until the position is known
	pinned bool  // skipping next would be a gap

	stream  uint64 // its fingerprint, or 0 until it has been seen
	end     int64  // the highest seen when following, and otherwise the first
	aborted error  // if the stream was aborted at end
	pages   int    // how many have shown the stream
	grew    bool   // between two of them

	tag    uint64 // of the record before next...
	tagged bool   // ...if the caller has had that one
}

func (t *trail) begin() error {
	switch from := t.from; {
	case from.anchor == oldest:
		t.next = 1
	case from.anchor == atOffset && from.n < 1:
		return fmt.Errorf("%w: offsets count from 1, not %d", ErrInvalid, from.n)
	case from.anchor == atOffset:
		t.next, t.pinned = from.n, true
		t.stream, t.end = from.after.stream, from.after.offset
		t.tag, t.tagged = from.after.tag, from.after != Cursor{}
	case from.n < 0:
		return fmt.Errorf("%w: Last(%d) is negative", ErrInvalid, from.n)
	}
	return nil
}

// check returns an error unless the page at t.next follows on from the trail.
func (t *trail) check(page Page) error {
	missing := page.ID == ""
	switch {
	case t.stream != 0 && (missing || fingerprint(page.ID) != t.stream):
		return ErrExpired
	case missing && !t.follow:
		return ErrNotFound
	case missing || t.next == 0:
		return nil
	case page.Last < t.end:
		return fmt.Errorf("%w: the stream had reached offset %d, and now ends at %d", ErrLost, t.end, page.Last)
	case t.next < page.First && t.pinned:
		return fmt.Errorf("%w: offset %d is gone, and the oldest is %d", ErrTrimmed, t.next, page.First)
	case t.tagged && tagAt(page.Runs, t.next-1) != t.tag:
		return fmt.Errorf("%w: offset %d now holds another record", ErrLost, t.next-1)
	case page.First <= t.next && t.next <= page.Last && len(page.Records) == 0:
		return fmt.Errorf("%w: the store did not return offset %d", ErrFormat, t.next)
	}
	return nil
}

func tagAt(runs []Run, offset int64) (tag uint64) {
	for _, run := range runs {
		if run.First > offset {
			break
		}
		tag = run.Tag
	}
	return tag
}

// mayBeResent reports whether a page that falls short may yet be made good. A
// follower sees an append before it is confirmed, so a failover can drop it and
// its publisher send it again. The stream itself goes only with its first append.
func (t *trail) mayBeResent(page Page) bool {
	if page.ID == "" {
		return t.follow && t.pages > 0 && !t.grew
	}
	return t.follow && fingerprint(page.ID) == t.stream && page.Last < t.end
}

// enter takes in a page that has passed the check.
func (t *trail) enter(page Page) {
	if page.ID == "" {
		t.next = max(t.next, 1)
		return
	}
	if t.pages == 0 || t.follow || !t.pinned {
		t.grew = t.grew || t.pages > 0 && page.Last > t.end
		t.stream, t.end = fingerprint(page.ID), page.Last
		if page.Aborted {
			t.aborted = &AbortError{Reason: page.Reason}
		}
	}
	t.pages++
	switch {
	case t.next == 0:
		t.next = max(page.Last-t.from.n+1, page.First)
	case t.next < page.First:
		t.next = page.First
	default:
		t.pinned = true
	}
}

// step moves past the record at t.next, and past the runs that begin by then.
func (t *trail) step(data []byte, runs *[]Run) Record {
	offset := t.next
	for len(*runs) > 0 && (*runs)[0].First <= offset {
		t.tag, *runs = (*runs)[0].Tag, (*runs)[1:]
	}
	t.next, t.tagged = offset+1, true
	return Record{offset, data, Cursor{offset, t.stream, t.tag}}
}
