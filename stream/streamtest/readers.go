package streamtest

import (
	"context"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/sheaf/sheaf/stream"
)

var readerChecks = []check{
	{name: "PagesBeginAnywhere", run: pages},
	{name: "Positions", run: positions},
	{name: "LongStream", run: longStream},
	{name: "WatchSignalsEachAppend", run: watch},
	{name: "FollowWaitsForTheStream", run: followMissing},
	{name: "FollowFromTheEnd", run: followEnd},
	{name: "FollowEndsWithItsContext", run: followCanceled},
	{name: "FollowersShareNoMemory", run: followersScribble},
	{name: "FollowersLeaveRoomForAppends", run: manyFollowers},
}

func pages(s *subject) {
	const last = 12
	s.fill(last, 5)
	for _, from := range []int64{1, 2, 5, 6, 7, 10, 11, last, last + 1, last + 2, math.MaxInt64} {
		for _, limit := range []int{0, 1, 2, 7, 1000} {
			page := s.page(from, limit)
			n, most := int64(len(page.Records)), min(int64(limit), max(last-from+1, 0))
			if page.First != 1 || page.Last != last || n > most || n < min(most, 1) {
				s.Fatalf("from %d with limit %d: got %d records of offsets %d to %d, want %d to %d records of offsets 1 to %d",
					from, limit, n, page.First, page.Last, min(most, 1), most, last)
			}
			reading{first: from, texts: texts(page.Records)}.is(s, nil, from, numbers(from, from-1+n)...)
		}
	}
}

func positions(s *subject) {
	s.read(stream.Oldest()).is(s, stream.ErrNotFound, 0)
	s.read(stream.End()).is(s, stream.ErrNotFound, 0)
	s.fill(7, 3)
	for from, first := range map[stream.Position]int64{
		stream.Oldest(): 1, stream.At(1): 1, stream.At(5): 5, stream.At(7): 7, stream.At(8): 8, stream.At(99): 99,
		stream.End(): 8, stream.Last(1): 7, stream.Last(3): 5, stream.Last(7): 1, stream.Last(99): 1,
	} {
		s.read(from).is(s, nil, first, numbers(first, 7)...)
	}
}

func longStream(s *subject) {
	s.fill(2500, 333)
	s.holds(numbers(1, 2500)...)
	s.read(stream.At(1000)).is(s, nil, 1000, numbers(1000, 2500)...)
}

func watch(s *subject) {
	abandoned, abandon := context.WithCancel(s.ctx)
	defer abandon()
	s.store.Watch(abandoned, s.name)
	watches := []<-chan struct{}{s.store.Watch(s.ctx, s.name), s.store.Watch(s.ctx, s.name)}
	for i, a := range []stream.Append{by("p", 1, "a"), by("q", 1, "b"), sealBy("p", 2)} {
		time.Sleep(settling)
		for _, changed := range watches {
			for range len(changed) { // so that an earlier signal cannot pass for this one
				<-changed
			}
		}
		s.accepts(a, int64(min(i+1, 2)))
		for _, changed := range watches {
			select {
			case _, open := <-changed:
				if !open {
					s.Fatal("a watch was closed while its context was live")
				}
			case <-s.ctx.Done():
				s.Fatalf("no signal after the %s", describe(a))
			}
		}
		abandon() // which must not end the others
	}
}

func followMissing(s *subject) {
	oldest, end, second := s.follow(stream.Oldest()), s.follow(stream.End()), s.follow(stream.At(2))
	s.isMissing()
	s.accepts(by("p", 1, "a", "b"), 2)
	s.accepts(sealBy("p", 2), 2)
	(<-oldest).is(s, nil, 1, "a", "b")
	(<-end).is(s, nil, 1, "a", "b")
	(<-second).is(s, nil, 2, "b")
}

func followEnd(s *subject) {
	s.accepts(by("p", 1, "old"), 1)
	follower := s.follow(stream.End())
	s.accepts(by("p", 2, "a"), 2)
	s.accepts(sealBy("p", 3), 2)
	(<-follower).is(s, nil, 2, "a")
}

func followCanceled(s *subject) {
	s.accepts(by("p", 1, "a"), 1)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	follower := (&subject{s.T, ctx, s.store, s.name}).follow(stream.Oldest())
	cancel()
	(<-follower).is(s, context.Canceled, 1, "a")
}

func followersScribble(s *subject) {
	want := []string{"first", "small", strings.Repeat("x", min(s.limits().RecordBytes, 20_000))}
	var running sync.WaitGroup
	defer running.Wait()
	for range 4 {
		running.Go(func() {
			for record, err := range stream.Follow(s.ctx, s.store, s.name, stream.Oldest()) {
				if err != nil || string(record.Data) != want[record.Offset-1] {
					s.Errorf("got %.20q at offset %d, and error %v", record.Data, record.Offset, err)
				}
				clear(record.Data)
			}
		})
	}
	for i, text := range want {
		time.Sleep(settling)
		s.accepts(by("p", int64(i+1), text), int64(i+1))
	}
	s.accepts(sealBy("p", 9), int64(len(want)))
}

func manyFollowers(s *subject) {
	followers := make([]<-chan reading, 200)
	for i := range followers {
		followers[i] = s.follow(stream.Oldest())
	}
	time.Sleep(settling)
	s.fill(20, 4)
	s.accepts(sealBy("p", 1), 20)
	for _, follower := range followers {
		(<-follower).is(s, nil, 1, numbers(1, 20)...)
	}
}
