package tail_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/tail"
)

const (
	name  = "s"
	delay = 10 * time.Millisecond
)

// A farStore is a memory store whose answers take a while to come back.
type farStore struct {
	*testing.T
	*stream.Memory
	tails *tail.Tails

	fetches, subscribed atomic.Int64
	last                int64
}

func scenario(t *testing.T, title string, test func(*farStore)) {
	t.Run(title, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &farStore{T: t, Memory: stream.NewMemory()}
			s.tails = tail.New(s)
			test(s)
		})
	})
}

func (s *farStore) Subscribe(string)   { s.subscribed.Add(1) }
func (s *farStore) Unsubscribe(string) { s.subscribed.Add(-1) }

func (s *farStore) Fetch(ctx context.Context, key string, from int64, limit int) (stream.Page, error) {
	s.fetches.Add(1)
	page, err := s.Memory.Read(ctx, key, from, limit)
	select {
	case <-time.After(delay):
		return page, err
	case <-ctx.Done():
		return stream.Page{}, ctx.Err()
	}
}

func (s *farStore) Watch(ctx context.Context, key string) <-chan struct{} {
	return s.tails.Watch(ctx, key)
}

func (s *farStore) Read(ctx context.Context, key string, from int64, limit int) (stream.Page, error) {
	return s.tails.Read(ctx, key, from, limit)
}

// write appends the next number, and returns its announcement.
func (s *farStore) write() stream.Page {
	s.last++
	a := stream.Append{Producer: "p", Epoch: 1, Sequence: s.last, Records: [][]byte{fmt.Append(nil, s.last)}}
	_, err := s.Append(s.Context(), name, a)
	page, readErr := s.Memory.Read(s.Context(), name, s.last, 1)
	if err := errors.Join(err, readErr); err != nil {
		s.Fatal(err)
	}
	return page
}

func withoutRecords(page stream.Page) stream.Page {
	page.Records = nil
	return page
}

// A follower counts its records, which must be the numbers from 1.
type follower struct {
	seen atomic.Int64
	stop context.CancelFunc
}

func (s *farStore) follow() *follower {
	ctx, stop := context.WithCancel(s.Context())
	f := &follower{stop: stop}
	go func() {
		for record, err := range stream.Follow(ctx, s, name, stream.Oldest()) {
			if ctx.Err() != nil {
				return
			}
			if n := f.seen.Add(1); err != nil || string(record.Data) != fmt.Sprint(n) {
				s.Errorf("record %d is %q, %v", n, record.Data, err)
			}
			clear(record.Data)
		}
	}()
	synctest.Wait()
	return f
}

func (s *farStore) crowd() (all []*follower) {
	s.write()
	for range 100 {
		all = append(all, s.follow())
	}
	sleep(2 * delay)
	s.fetches.Store(0)
	return all
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *farStore) upToDate(followers []*follower, fetches int64) {
	s.Helper()
	synctest.Wait()
	if i := slices.IndexFunc(followers, func(f *follower) bool { return f.seen.Load() != s.last }); i >= 0 {
		s.Errorf("follower %d has %d of %d records", i, followers[i].seen.Load(), s.last)
	}
	if s.fetches.Load() != fetches {
		s.Errorf("the server was read %d times, want %d", s.fetches.Load(), fetches)
	}
}

func TestTails(t *testing.T) {
	scenario(t, "announced records need no read", func(s *farStore) {
		followers := s.crowd()
		for range 50 {
			s.tails.Hear(name, s.write())
			s.tails.Hear(name, s.write())
			s.upToDate(followers, 0)
			sleep(100 * time.Millisecond)
		}
	})
	scenario(t, "others need one", func(s *farStore) {
		followers := s.crowd()
		s.tails.Hear(name, withoutRecords(s.write()))
		sleep(delay)
		s.upToDate(followers, 1)
	})
	scenario(t, "so does an announcement that was missed", func(s *farStore) {
		followers := s.crowd()
		s.write()
		s.tails.Hear(name, s.write())
		sleep(delay)
		s.upToDate(followers, 1)
	})
	scenario(t, "polls are shared, and reach the server", func(s *farStore) {
		followers := s.crowd()
		s.write()
		sleep(time.Second + delay)
		s.upToDate(followers, 1)
	})
	scenario(t, "an append during a read is not left to the poll", func(s *farStore) {
		followers := s.crowd()
		s.tails.Hear(name, withoutRecords(s.write()))
		sleep(delay / 2)
		s.tails.Hear(name, withoutRecords(s.write()))
		sleep(2 * delay)
		s.upToDate(followers, 2)
	})
	scenario(t, "a reader who leaves fails no other", func(s *farStore) {
		s.write()
		followers := []*follower{s.follow(), s.follow()}
		sleep(delay)
		s.fetches.Store(0)
		s.tails.Hear(name, withoutRecords(s.write()))
		sleep(delay / 2)
		followers[0].stop()
		sleep(delay)
		if followers[1].seen.Load() != 2 {
			s.Errorf("the other has %d records", followers[1].seen.Load())
		}
	})
	scenario(t, "another stream's announcement is only a signal", func(s *farStore) {
		followers := []*follower{s.follow()}
		sleep(delay)
		s.tails.Hear(name, stream.Page{ID: "other", First: 1, Last: 1, Records: [][]byte{[]byte("theirs")}})
		sleep(delay)
		s.upToDate(followers, 2)
	})
	scenario(t, "a plain read and a new follower ask the server", func(s *farStore) {
		s.crowd()
		s.write()
		if page, err := s.Read(s.Context(), name, 1, 10); err != nil || page.Last != 2 {
			s.Errorf("Read = %+v, %v", page, err)
		}
		late := s.follow()
		sleep(delay)
		s.upToDate([]*follower{late}, 2)
	})
	scenario(t, "the subscription ends with the last follower", func(s *farStore) {
		for i, f := range s.crowd() {
			if s.subscribed.Load() != 1 {
				s.Fatalf("after %d have left, there are %d subscriptions", i, s.subscribed.Load())
			}
			f.stop()
			synctest.Wait()
		}
		if s.subscribed.Load() != 0 {
			s.Errorf("%d subscriptions are left", s.subscribed.Load())
		}
	})
}
