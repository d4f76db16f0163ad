package engine

import (
	"math/rand/v2"
	"testing"
)

func TestShelfGivesBackWhatItWasGiven(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s shelf
	var want []label
	next := label{number: 1 << 40, since: -1 << 50}
	for range 20_000 {
		if len(want) > 0 && random.IntN(2) == 0 {
			got, first := s.front, want[0]
			if got.number != first.number || got.bytes != first.bytes || got.since > first.since || got.since <= first.since-grain {
				t.Fatalf("got %+v, want %+v, or up to a grain earlier", got, first)
			}
			s.dropFront()
			want = want[1:]
			continue
		}
		magnitude := int64(1) << random.IntN(30)
		next = label{
			number: next.number + 1 + uint64(random.Int64N(magnitude)-magnitude/2),
			bytes:  int(random.Int64N(magnitude)),
			since:  next.since + random.Int64N(magnitude),
		}
		s.push(next)
		want = append(want, next)
	}
}

func TestShelfTakesAByteForEachOfARunOfLikeItems(t *testing.T) {
	var s shelf
	for i := range 1001 {
		s.push(label{number: uint64(i), bytes: 5000 + i%10, since: Time(i)})
	}
	if got := s.differences.Len(); got != 1000 {
		t.Errorf("1000 differences take %d bytes", got)
	}
}
