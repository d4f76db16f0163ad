package streamtest

import (
	"slices"

	"github.com/sheaf/sheaf/stream"
)

var cursorChecks = []check{
	{name: "ResumeAnywhere", run: resumeAnywhere},
	{name: "SameForFollowersAndReaders", run: cursorsAgree},
	{name: "BelongToOneStream", run: foreignCursor},
}

// takeTurns appends numbered records by producers that alternate, follow on from
// themselves and claim. It returns the last offset.
func (s *subject) takeTurns() (last int64) {
	s.Helper()
	previous := map[rune]int64{}
	for i, producer := range "ppqppprqqp" {
		if i == 4 {
			s.accepts(claimBy("idle", 2), last)
		}
		end := last + 1 + int64(i%3)
		a := by(string(producer), int64(i+1), numbers(last+1, end)...)
		a.Previous = previous[producer]
		s.accepts(a, end)
		last, previous[producer] = end, end
	}
	return last
}

func resumeAnywhere(s *subject) {
	last := s.takeTurns()
	all := s.read(stream.Oldest())
	all.is(s, nil, 1, numbers(1, last)...)
	for i, cursor := range all.cursors {
		saved, err := stream.ParseCursor(cursor.String())
		s.is("ParseCursor", err, nil)
		rest := s.read(stream.After(saved))
		rest.is(s, nil, int64(i+2), numbers(int64(i+2), last)...)
		if !slices.Equal(rest.cursors, all.cursors[i+1:]) {
			s.Fatalf("after offset %d the cursors are %v, want %v", i+1, rest.cursors, all.cursors[i+1:])
		}
	}
}

func cursorsAgree(s *subject) {
	follower := s.follow(stream.Oldest())
	last := s.takeTurns()
	s.accepts(sealBy("sealer", 1), last)
	followed, read := <-follower, s.read(stream.Oldest())
	followed.is(s, nil, 1, numbers(1, last)...)
	if !slices.Equal(followed.cursors, read.cursors) {
		s.Fatalf("a follower had the cursors %v, and a reader %v", followed.cursors, read.cursors)
	}
	(<-s.follow(stream.After(read.cursors[last-1]))).is(s, nil, 0)
}

func foreignCursor(s *subject) {
	other := s.named(s.name + "2")
	s.accepts(by("p", 1, "a", "b"), 2)
	other.accepts(by("p", 1, "a", "b"), 2)
	other.read(stream.After(s.read(stream.Oldest()).cursors[0])).is(other, stream.ErrExpired, 0)
}
