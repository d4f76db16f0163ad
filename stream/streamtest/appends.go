package streamtest

import (
	"context"
	"slices"
	"strings"

	"github.com/sheaf/sheaf/stream"
)

var appendChecks = []check{
	{name: "OffsetsAreDenseFromOne", run: denseOffsets},
	{name: "RecordsHoldAnyBytes", run: anyBytes},
	{name: "NoMemoryIsShared", run: noSharedMemory},
	{name: "MalformedIsRefused", run: malformed},
	{name: "RecordCountLimit", run: countLimit},
	{name: "ByteLimits", run: byteLimits},
	{name: "ReadersSeeAllOrNothing", run: atomicity},
}

func denseOffsets(s *subject) {
	s.isMissing()
	s.accepts(by("p", 1, "a", "b"), 2)
	id := s.page(1, 0).ID
	s.accepts(by("q", 7, "c"), 3)
	s.accepts(by("p", 1<<62, "a", "a"), 5)
	s.holds("a", "b", "c", "a", "a")
	if page := s.page(1, 0); id == "" || page.ID != id || page.Sealed {
		s.Fatalf("got %+v, want an open stream that keeps its first, non-empty ID %q", page, id)
	}
}

func anyBytes(s *subject) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	texts := []string{"", string(every), "\x00", "\r\n\r\n", "", " padded ", "1e+14", ""}
	s.accepts(by("p", 1, texts...), 8)
	s.accepts(stream.Append{Producer: "p", Epoch: 1, Sequence: 2, Records: [][]byte{nil}}, 9)
	s.holds(append(texts, "")...)
}

func noSharedMemory(s *subject) {
	a := by("p", 1, "one", "two")
	s.accepts(a, 2)
	clear(a.Records[0])
	a.Records[1] = nil
	page := s.page(1, 2)
	s.holds("one", "two")
	for _, record := range page.Records {
		clear(record)
	}
	s.holds("one", "two")

	kept := s.page(1, 2).Records
	s.accepts(by("p", 2, "six"), 3)
	s.page(3, 1)
	reading{first: 1, texts: texts(kept)}.is(s, nil, 1, []string{"one", "two"}[:max(len(kept), 1)]...)
}

func texts(records [][]byte) []string {
	var all []string
	for _, record := range records {
		all = append(all, string(record))
	}
	return all
}

func malformed(s *subject) {
	for _, spoil := range []func(*stream.Append){
		func(a *stream.Append) { a.Producer = "" },
		func(a *stream.Append) { a.Producer = strings.Repeat("p", stream.MaxName+1) },
		func(a *stream.Append) { a.Epoch = 0 },
		func(a *stream.Append) { a.Sequence = 0 },
		func(a *stream.Append) { a.Previous = -1 },
		func(a *stream.Append) { a.NotBefore = -1 },
		func(a *stream.Append) { a.Records = nil },
		func(a *stream.Append) { a.Seal = true },
		func(a *stream.Append) { a.Claim = true },
		func(a *stream.Append) { a.Abort = true },
		func(a *stream.Append) { a.Reason = "without an abort" },
		func(a *stream.Append) { *a = abortBy("p", 1, strings.Repeat("r", stream.MaxReason+1)) },
	} {
		a := by("p", 1, "a")
		spoil(&a)
		s.refuses(a, stream.ErrInvalid)
	}
	s.isMissing()
}

func (s *subject) limits() stream.Limits {
	s.Helper()
	limits := s.store.Limits()
	if limits.Records < 1 || limits.RecordBytes < 1 || limits.Bytes < limits.RecordBytes {
		s.Fatalf("got %+v, want positive limits with Bytes no less than RecordBytes", limits)
	}
	return limits
}

func countLimit(s *subject) {
	limits := s.limits()
	most := slices.Repeat([]string{strings.Repeat("x", min(limits.Bytes/limits.Records, 1))}, limits.Records)
	s.refuses(by("p", 1, append(most, "")...), stream.ErrTooLarge)
	s.isMissing()
	s.accepts(by("p", 1, most...), int64(len(most)))
	s.holds(most...)
}

func byteLimits(s *subject) {
	limits := s.limits()
	largest := strings.Repeat("x", limits.RecordBytes)
	s.refuses(by("p", 1, "", largest+"x"), stream.ErrTooLarge)

	var fullest []string
	for room := limits.Bytes; room > 0 && len(fullest) < limits.Records; room -= len(largest) {
		fullest = append(fullest, largest[:min(room, len(largest))])
	}
	s.refuses(by("p", 1, append(fullest, "x")...), stream.ErrTooLarge)
	s.isMissing()
	s.accepts(by("p", 1, fullest...), int64(len(fullest)))
	s.holds(fullest...)
}

func atomicity(s *subject) {
	each := int64(min(s.limits().Records, 50))
	s.accepts(by("p", 1, numbers(1, each)...), each)
	ctx, stop := context.WithCancel(s.ctx)
	done := make(chan struct{})
	defer func() { stop(); <-done }()
	go func() {
		defer close(done)
		for seen := int64(0); ctx.Err() == nil; {
			page, err := s.store.Read(s.ctx, s.name, seen+1, int(each))
			if err != nil || page.Last%each != 0 || page.Last < seen {
				s.Errorf("during appends of %d records, the end went from %d to %d, with error %v", each, seen, page.Last, err)
				return
			}
			if n := int64(len(page.Records)); seen+n > page.Last || n == 0 && page.Last > seen {
				s.Errorf("a page from offset %d has %d records and ends at %d", seen+1, n, page.Last)
				return
			}
			seen = page.Last
		}
	}()
	for n := int64(2); n <= 100; n++ {
		s.accepts(by("p", n, numbers((n-1)*each+1, n*each)...), n*each)
	}
	s.holds(numbers(1, 100*each)...)
}
