package streamtest

import (
	"strconv"
	"time"

	"github.com/sheaf/sheaf/stream"
)

const (
	keptRecords = 20
	lifetime    = time.Second
	pastIt      = lifetime + lifetime/2
)

var retentionChecks = []check{
	{"ByAge", byAge, stream.Retention{MaxAge: lifetime}},
	{"IdleStreamExpires", idleExpiry, stream.Retention{IdleExpiry: lifetime}},
	{"AppendsPostponeExpiry", busyStream, stream.Retention{IdleExpiry: lifetime}},
	{"ByCount", byCount, stream.Retention{MaxRecords: keptRecords}},
	{"SealDisplacesNoRecord", sealAtCount, stream.Retention{MaxRecords: 1}},
	{"CursorOutlivesItsRecord", trimmedCursor, stream.Retention{MaxRecords: keptRecords}},
	{"OvertakenReaderFails", overtaken, stream.Retention{MaxRecords: keptRecords}},
}

func byCount(s *subject) {
	const last, each = 301, 7
	early := after(0, by("early", 1, "1"))
	s.accepts(early, 1)
	for end := int64(1); end < last; {
		from := end + 1
		end = min(end+each, last)
		s.accepts(by("p", end, numbers(from, end)...), end)
		if page := s.page(1, 0); page.Last != end || end-page.First+1 < min(keptRecords, end) {
			s.Fatalf("offsets %d to %d are kept, want the %d up to %d", page.First, page.Last, keptRecords, end)
		}
	}
	first := s.page(1, 0).First
	if last-first+1 > keptRecords+2*each {
		s.Fatalf("offsets %d to %d are kept, far more than %d", first, last, keptRecords)
	}
	s.accepts(early, 1)
	s.beginsAt(first, last)
	s.accepts(after(1, by("early", 2, "next")), last+1)
}

// beginsAt checks a stream of numbered records that has been trimmed.
func (s *subject) beginsAt(first, last int64) {
	s.Helper()
	if page := s.page(first-1, 10); page.First != first || page.Last != last || len(page.Records) > 0 {
		s.Fatalf("from trimmed offset %d: got %d records of offsets %d to %d, want none of %d to %d",
			first-1, len(page.Records), page.First, page.Last, first, last)
	}
	s.read(stream.At(first-1)).is(s, stream.ErrTrimmed, 0)
	(<-s.follow(stream.At(1))).is(s, stream.ErrTrimmed, 0)
	for _, from := range []stream.Position{stream.Oldest(), stream.At(first), stream.Last(last)} {
		s.read(from).is(s, nil, first, numbers(first, last)...)
	}
}

func sealAtCount(s *subject) {
	s.fill(3, 1)
	s.accepts(sealBy("p", 1), 3)
	(<-s.follow(stream.At(3))).is(s, nil, 3, "3")
}

func trimmedCursor(s *subject) {
	const last = 4 * keptRecords
	var cursors []stream.Cursor
	for n := int64(1); n <= last; n++ {
		s.accepts(by(strconv.FormatInt(n/3, 10), n, numbers(n, n)...), n)
		cursors = append(cursors, s.read(stream.At(n)).cursors...)
	}
	first := s.page(1, 0).First
	s.read(stream.After(cursors[first-2])).is(s, nil, first, numbers(first, last)...)
	s.read(stream.After(cursors[first-3])).is(s, stream.ErrTrimmed, 0)
}

func overtaken(s *subject) {
	s.accepts(by("p", 1, "a"), 1)
	for record, err := range stream.Follow(s.ctx, s.store, s.name, stream.Oldest()) {
		if record.Offset != 1 {
			s.is("following", err, stream.ErrTrimmed)
			return
		}
		for n := int64(2); n < 4*keptRecords; n++ {
			s.accepts(by("p", n, "b"), n)
		}
		time.Sleep(lifetime) // A store may give a follower what it has just heard.
	}
	s.Fatal("the follower ended without an error")
}

func byAge(s *subject) {
	old := after(0, by("old", 1, "1", "2"))
	s.accepts(old, 2)
	id := s.page(1, 0).ID
	time.Sleep(pastIt)
	if page := s.page(1, 0); page.ID != id || page.Last != 2 || page.First > 3 {
		s.Fatalf("got %+v, want stream %q to outlive its records and end at 2", page, id)
	}

	began := time.Now()
	s.accepts(by("p", 1, "3"), 3)
	s.accepts(by("p", 2, "4"), 4)
	s.accepts(old, 2)
	page, young := s.page(1, 0), s.read(stream.Oldest())
	if page.ID != id || page.First < 3 || page.Last != 4 {
		s.Fatalf("got %+v, want stream %q with offsets 3 and 4", page, id)
	}
	s.read(stream.At(2)).is(s, stream.ErrTrimmed, 0)
	if time.Since(began) < lifetime { // on a stalled machine these are old too
		young.is(s, nil, 3, "3", "4")
	}
}

func idleExpiry(s *subject) {
	sealed := s.named(s.name + "sealed")
	sealed.accepts(sealBy("p", 1), 0)
	s.accepts(atEpoch(2, by("p", 1, "a")), 1)
	id := s.page(1, 0).ID
	follower := s.follow(stream.Oldest())
	s.accepts(atEpoch(2, by("p", 2, "b")), 2)
	followed := <-follower
	followed.is(s, stream.ErrExpired, 1, "a", "b") // so reading postpones nothing
	resume := stream.After(followed.cursors[0])
	s.read(resume).is(s, stream.ErrExpired, 0)
	(<-s.follow(resume)).is(s, stream.ErrExpired, 0)
	s.isMissing()
	sealed.isMissing()
	sealed.accepts(by("p", 1, "c"), 1)

	s.refuses(after(2, atEpoch(2, by("p", 3, "x"))), stream.ErrLost)
	s.accepts(by("p", 1, "c"), 1)
	s.holds("c")
	s.read(resume).is(s, stream.ErrExpired, 0)
	if s.page(1, 0).ID == id {
		s.Fatalf("the new stream has the expired one's ID, %q", id)
	}
}

func busyStream(s *subject) {
	var last int64
	for began, previous := time.Now(), time.Now(); time.Since(began) < pastIt; time.Sleep(lifetime / 10) {
		sent := time.Now()
		got, err := s.store.Append(s.ctx, s.name, after(last, by("p", last+1, numbers(last+1, last+1)...)))
		if time.Since(previous) >= lifetime {
			s.Skip("the machine stalled for longer than the stream may be idle")
		}
		if last++; got != last || err != nil {
			s.Fatalf("got offset %d and error %v, want offset %d", got, err, last)
		}
		previous = sent
	}
	s.holds(numbers(1, last)...)
}
