package streamtest

import (
	"errors"
	"strings"

	"github.com/sheaf/sheaf/stream"
)

var endingChecks = []check{
	{name: "SealRefusesMore", run: seal},
	{name: "SealMakesAnEmptyStream", run: sealEmpty},
	{name: "AbortRefusesMore", run: abort},
	{name: "AbortKeepsAnyReason", run: abortReasons},
	{name: "AbortAfterASealChangesNothing", run: abortSealed},
	{name: "AbortReachesFollowers", run: abortFollowed},
	{name: "FencedWriterCannotAbort", run: abortFenced},
}

func seal(s *subject) {
	s.accepts(by("p", 1, "a", "b"), 2)
	s.accepts(sealBy("p", 2), 2)
	s.accepts(sealBy("p", 2), 2)
	s.refuses(by("p", 3, "c"), stream.ErrSealed)
	s.refuses(atEpoch(2, by("p", 1, "c")), stream.ErrSealed)
	s.refuses(by("q", 1, "c"), stream.ErrSealed)
	s.refuses(sealBy("q", 1), stream.ErrSealed)
	s.holds("a", "b")
	if !s.page(1, 0).Sealed || !s.page(1, 10).Sealed || !s.page(3, 10).Sealed {
		s.Fatal("a page of a sealed stream is not marked as sealed")
	}
}

func sealEmpty(s *subject) {
	s.accepts(sealBy("p", 1), 0)
	s.accepts(sealBy("p", 1), 0)
	s.refuses(by("q", 1, "a"), stream.ErrSealed)
	s.holds()
	(<-s.follow(stream.Oldest())).is(s, nil, 1)
}

func abortBy(producer string, sequence int64, reason string) stream.Append {
	return stream.Append{Producer: producer, Epoch: 1, Sequence: sequence, Abort: true, Reason: reason}
}

// abortedFor checks a reading that should end in an abort.
func (r reading) abortedFor(s *subject, reason string, want ...string) {
	s.Helper()
	r.is(s, stream.ErrAborted, 1, want...)
	if aborted := (*stream.AbortError)(nil); !errors.As(r.err, &aborted) || aborted.Reason != reason {
		s.Fatalf("got error %q, want the reason %q", r.err, reason)
	}
}

func abort(s *subject) {
	s.accepts(by("p", 1, "a", "b"), 2)
	s.accepts(abortBy("p", 2, "why"), 2)
	s.accepts(abortBy("p", 2, "why"), 2)
	s.refuses(sealBy("p", 2), stream.ErrConflict)
	for _, a := range []stream.Append{by("p", 3, "c"), sealBy("q", 1), claimBy("q", 2), abortBy("q", 1, "other")} {
		s.refuses(a, stream.ErrSealed)
		s.refuses(a, stream.ErrAborted)
	}
	for _, page := range []stream.Page{s.page(1, 0), s.page(1, 10), s.page(3, 10)} {
		if !page.Sealed || !page.Aborted || page.Reason != "why" {
			s.Fatalf("got %+v, want a page that is sealed and aborted, with the reason", page)
		}
	}
	s.read(stream.Oldest()).abortedFor(s, "why", "a", "b")
}

func abortReasons(s *subject) {
	for i, reason := range []string{"", " \r\n\x00\xff\"流れ ", strings.Repeat("\x01", stream.MaxReason)} {
		empty := s.named(s.name + strings.Repeat("x", i))
		empty.accepts(abortBy("p", 1, reason), 0)
		(<-empty.follow(stream.Oldest())).abortedFor(empty, reason)
	}
}

func abortSealed(s *subject) {
	s.accepts(by("p", 1, "a"), 1)
	s.accepts(sealBy("p", 2), 1)
	s.refuses(abortBy("p", 3, "late"), stream.ErrSealed)
	s.is("Abort", s.publisher(s.store, verbatim, stream.Config{}).Abort(s.ctx, "late"), nil)
	s.holds("a")
}

func abortFollowed(s *subject) {
	follower := s.follow(stream.Oldest())
	p := s.publisher(s.store, verbatim, stream.Config{})
	s.is("Flush", s.publishes(p, []string{"a"}, 1, 0), nil)
	s.is("Push", p.Push(s.ctx, "waiting"), nil)
	s.is("Abort", p.Abort(s.ctx, "the model failed"), nil)
	(<-follower).abortedFor(s, "the model failed", "a", "waiting")
	s.is("Seal", s.publisher(s.store, verbatim, stream.Config{}).Seal(s.ctx), stream.ErrAborted)
}

func abortFenced(s *subject) {
	s.accepts(claimBy("p", 2), 0)
	s.is("Abort", s.publisher(s.store, verbatim, stream.Config{Producer: "p", Epoch: 1}).Abort(s.ctx, "late"), stream.ErrFenced)
	s.accepts(atEpoch(2, by("p", 2, "a")), 1)
	s.holds("a")
}
