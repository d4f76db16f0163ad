package streamtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
)

const (
	patience = 30 * time.Second       // for a whole check; only a failing one uses it up
	settling = 100 * time.Millisecond // lets a follower or a watch start waiting
)

// A subject is one stream of the store under test.
type subject struct {
	*testing.T
	ctx   context.Context
	store stream.Store
	name  string
}

func newSubject(t *testing.T, store stream.Store) *subject {
	ctx, stop := context.WithTimeout(t.Context(), patience)
	t.Cleanup(stop)
	return &subject{t, ctx, store, rand.Text()}
}

// named returns the subject for another stream of the same store.
func (s *subject) named(name string) *subject { return &subject{s.T, s.ctx, s.store, name} }

// by is an append in a producer's first epoch.
func by(producer string, sequence int64, texts ...string) stream.Append {
	return stream.Append{Producer: producer, Epoch: 1, Sequence: sequence, Records: records(texts), Seal: len(texts) == 0}
}

func sealBy(producer string, sequence int64) stream.Append { return by(producer, sequence) }

func atEpoch(epoch int64, a stream.Append) stream.Append {
	a.Epoch = epoch
	return a
}

func after(previous int64, a stream.Append) stream.Append {
	a.Previous, a.NotBefore = previous, previous+1
	return a
}

func records(texts []string) [][]byte {
	var all [][]byte
	for _, text := range texts {
		all = append(all, []byte(text))
	}
	return all
}

// numbers returns the offsets from first to last as text, for records that tell their place.
func numbers(first, last int64) []string {
	var all []string
	for n := first; n <= last; n++ {
		all = append(all, strconv.FormatInt(n, 10))
	}
	return all
}

func describe(a stream.Append) string {
	return fmt.Sprintf("append of %d records by %q, epoch %d, sequence %d", len(a.Records), a.Producer, a.Epoch, a.Sequence)
}

func (s *subject) is(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("stream %q: %s: got error %v, want %v", s.name, what, err, want)
	}
}

func (s *subject) accepts(a stream.Append, want int64) {
	s.Helper()
	if last, err := s.store.Append(s.ctx, s.name, a); last != want || err != nil {
		s.Fatalf("stream %q: %s: got offset %d and error %v, want offset %d", s.name, describe(a), last, err, want)
	}
}

func (s *subject) refuses(a stream.Append, want error) {
	s.Helper()
	_, err := s.store.Append(s.ctx, s.name, a)
	s.is(describe(a), err, want)
}

// fill appends numbered records to an empty stream, so many at a time.
func (s *subject) fill(total, each int64) {
	s.Helper()
	each = min(each, int64(s.store.Limits().Records))
	for last := int64(0); last < total; last += each {
		end := min(last+each, total)
		s.accepts(after(last, by("filler", end, numbers(last+1, end)...)), end)
	}
}

func (s *subject) page(from int64, limit int) stream.Page {
	s.Helper()
	page, err := s.store.Read(s.ctx, s.name, from, limit)
	s.is("Store.Read", err, nil)
	return page
}

func (s *subject) isMissing() {
	s.Helper()
	_, err := s.store.Read(s.ctx, s.name, 1, 1)
	s.is("Store.Read", err, stream.ErrNotFound)
}

// holds checks the whole of a stream from which nothing was trimmed.
func (s *subject) holds(want ...string) {
	s.Helper()
	if page := s.page(1, 0); page.First != 1 || page.Last != int64(len(want)) {
		s.Fatalf("stream %q has offsets %d to %d, want 1 to %d", s.name, page.First, page.Last, len(want))
	}
	s.read(stream.Oldest()).is(s, nil, 1, want...)
}

// A reading is all that an iterator gave.
type reading struct {
	first   int64
	texts   []string
	err     error
	cursors []stream.Cursor
}

func collect(all iter.Seq2[stream.Record, error]) (r reading) {
	for record, err := range all {
		if r.err = err; err != nil {
			break
		}
		if r.texts == nil {
			r.first = record.Offset
		}
		if want := r.first + int64(len(r.texts)); record.Offset != want {
			r.err = fmt.Errorf("offset %d came in place of %d", record.Offset, want)
			break
		}
		r.texts, r.cursors = append(r.texts, string(record.Data)), append(r.cursors, record.Cursor)
	}
	return r
}

func (r reading) is(s *subject, wantErr error, first int64, want ...string) {
	s.Helper()
	s.is("reading", r.err, wantErr)
	if !slices.Equal(r.texts, want) || len(want) > 0 && r.first != first {
		s.Fatalf("stream %q: read %s from offset %d, want %s from %d", s.name, abridge(r.texts), r.first, abridge(want), first)
	}
}

func abridge(texts []string) string {
	return fmt.Sprintf("%d records %.20q", len(texts), texts[:min(len(texts), 12)])
}

func (s *subject) read(from stream.Position) reading {
	return collect(stream.Read(s.ctx, s.store, s.name, from))
}

// follow returns once the follower has had its first look at the stream.
func (s *subject) follow(from stream.Position) <-chan reading {
	store := &observed{Store: s.store, looked: make(chan struct{})}
	result := make(chan reading, 1)
	go func() { result <- collect(stream.Follow(s.ctx, store, s.name, from)) }()
	select {
	case <-store.looked:
	case <-s.ctx.Done():
	}
	return result
}
