package streamtest

import (
	"errors"
	"strconv"
	"time"

	"github.com/sheaf/sheaf/stream"
)

var producerChecks = []check{
	{name: "RepeatGivesTheFirstOffsets", run: repeats},
	{name: "OtherContentConflicts", run: conflicts},
	{name: "LowerSequenceIsStale", run: staleSequence},
	{name: "LowerEpochIsFenced", run: fencing},
	{name: "ClaimFencesAndWritesNothing", run: claim},
	{name: "ClaimMakesAnEmptyStream", run: claimEmpty},
	{name: "LargeCountersAreExact", run: largeCounters},
	{name: "EachStreamHasItsOwn", run: producersByStream},
	{name: "LostPreviousIsNoticed", run: lostPrevious},
	{name: "CrowdDoublesNothingAndLiftsNoFence", run: crowd},
}

func repeats(s *subject) {
	a := after(0, by("p", 1, "a", "b"))
	s.accepts(a, 2)
	s.accepts(a, 2)
	s.accepts(by("q", 1, "a", "b"), 4)
	s.accepts(a, 2)
	s.accepts(sealBy("q", 2), 4)
	s.accepts(a, 2)
	s.holds("a", "b", "a", "b")
}

func conflicts(s *subject) {
	s.accepts(by("p", 1, "ab", "c"), 2)
	for _, other := range [][]string{{"ab", "d"}, {"a", "bc"}, {"abc"}, {"ab", "c", ""}, {"c", "ab"}, nil} {
		s.refuses(by("p", 1, other...), stream.ErrConflict)
	}
	s.accepts(by("p", 1, "ab", "c"), 2)
	s.accepts(by("p", 2, "d"), 3)
	s.holds("ab", "c", "d")
}

func staleSequence(s *subject) {
	s.accepts(by("p", 9, "a"), 1)
	s.accepts(by("p", 10, "b"), 2)
	s.refuses(by("p", 9, "a"), stream.ErrStale)
	s.refuses(by("p", 2, "c"), stream.ErrStale)
	s.accepts(by("p", 10, "b"), 2)
	s.holds("a", "b")
}

func fencing(s *subject) {
	s.accepts(atEpoch(9, by("p", 5, "a")), 1)
	s.accepts(atEpoch(10, by("p", 1, "b")), 2)
	s.refuses(atEpoch(9, by("p", 5, "a")), stream.ErrFenced)
	s.refuses(atEpoch(9, by("p", 6, "c")), stream.ErrFenced)
	s.refuses(atEpoch(9, sealBy("p", 6)), stream.ErrFenced)
	s.accepts(by("q", 1, "d"), 3)
	s.accepts(atEpoch(10, by("p", 2, "e")), 4)
	s.holds("a", "b", "d", "e")
}

func claimBy(producer string, epoch int64) stream.Append {
	return stream.Append{Producer: producer, Epoch: epoch, Sequence: 1, Claim: true}
}

func claim(s *subject) {
	s.accepts(by("p", 1, "a", "b"), 2)
	s.accepts(claimBy("p", 2), 2)
	s.refuses(after(2, by("p", 2, "late")), stream.ErrFenced)
	s.accepts(by("q", 1, "c"), 3)
	s.accepts(claimBy("p", 2), 2)
	s.accepts(after(2, atEpoch(2, by("p", 2, "d"))), 4)
	s.refuses(claimBy("p", 1), stream.ErrFenced)
	s.holds("a", "b", "c", "d")
}

func claimEmpty(s *subject) {
	s.accepts(claimBy("p", 2), 0)
	s.holds()
	follower := s.follow(stream.Oldest())
	s.refuses(by("p", 1, "late"), stream.ErrFenced)
	s.accepts(atEpoch(2, by("p", 2, "a")), 1)
	s.accepts(atEpoch(2, sealBy("p", 3)), 1)
	(<-follower).is(s, nil, 1, "a")
}

// largeCounters uses neighbours that floating point cannot tell apart, as an
// epoch taken from a nanosecond clock would.
func largeCounters(s *subject) {
	const large = 1 << 62
	s.accepts(atEpoch(large, by("p", large, "a")), 1)
	s.accepts(atEpoch(large, by("p", large+1, "b")), 2)
	s.refuses(atEpoch(large, by("p", large, "a")), stream.ErrStale)
	s.accepts(atEpoch(large+1, by("p", 1, "c")), 3)
	s.refuses(atEpoch(large, by("p", large+2, "d")), stream.ErrFenced)
	s.holds("a", "b", "c")
}

func producersByStream(s *subject) {
	s.accepts(atEpoch(2, by("p", 2, "a")), 1)
	other := s.named(s.name + "2")
	other.accepts(by("p", 1, "b", "c"), 2)
	other.accepts(sealBy("p", 2), 2)
	s.accepts(atEpoch(2, by("p", 3, "d")), 2)
	s.holds("a", "d")
	other.holds("b", "c")
}

func lostPrevious(s *subject) {
	s.refuses(after(1, by("p", 2, "x")), stream.ErrLost)
	s.isMissing()
	s.accepts(after(0, by("p", 1, "a")), 1)
	s.refuses(after(2, by("p", 3, "x")), stream.ErrLost)

	// Another producer has taken the offsets of what was lost.
	s.accepts(after(0, by("q", 1, "b", "c")), 3)
	s.refuses(after(2, by("p", 3, "x")), stream.ErrLost)
	s.refuses(after(2, sealBy("p", 3)), stream.ErrLost)
	s.refuses(after(2, by("r", 2, "x")), stream.ErrLost)

	// Or the producer's own earlier epoch, whose fence was lost too.
	s.refuses(after(1, atEpoch(2, by("p", 2, "x"))), stream.ErrLost)

	s.accepts(after(1, by("p", 2, "d")), 4)
	s.holds("a", "b", "c", "d")
}

// crowd brings more producers than a store is likely to remember, time allowing.
func crowd(s *subject) {
	s.accepts(claimBy("named", 2), 0)
	first := after(0, by("first", 1, "1"))
	s.accepts(first, 1)
	last := int64(1)
	for began := time.Now(); last < 4200 && time.Since(began) < 3*time.Second; last++ {
		text := strconv.FormatInt(last+1, 10)
		s.accepts(notBefore(last+1, by(text, 1, text)), last+1)
	}
	if got, err := s.store.Append(s.ctx, s.name, first); !errors.Is(err, stream.ErrForgotten) && (got != 1 || err != nil) {
		s.Fatalf("a repeat after %d producers: got offset %d and error %v, want offset 1 or ErrForgotten", last, got, err)
	}
	s.holds(numbers(1, last)...)

	// Forgotten or not, a producer that has looked at the end can go on.
	s.accepts(notBefore(last+1, after(1, by("first", 2, "next"))), last+1)

	s.refuses(notBefore(last+2, by("named", 1, "late")), stream.ErrFenced)
	s.accepts(after(0, atEpoch(2, by("named", 2, "successor"))), last+2)
}

func notBefore(offset int64, a stream.Append) stream.Append {
	a.NotBefore = offset
	return a
}
