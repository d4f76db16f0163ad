package stream_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
)

func (r *rig) cursors(store stream.Store) (all []stream.Cursor) {
	for record, err := range stream.Read(r.ctx, store, name, stream.Oldest()) {
		r.is(err, nil)
		all = append(all, record.Cursor)
	}
	return all
}

// tagged is a stream that fails over: one ID, with runs that the test chooses.
type tagged struct {
	*rig
	mu   sync.Mutex
	runs []stream.Run
}

func (s *tagged) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page, err := s.rig.Read(ctx, name, from, limit)
	page.ID, page.Runs = "replicated", s.runs
	return page, err
}

// becomes replaces the stream's records, of which those from an offset on get a tag.
func (s *tagged) becomes(values string, from int64, tag uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Memory, s.runs = stream.NewMemory(), []stream.Run{{First: from, Tag: tag}}
	if values != "" {
		s.write(values)
	}
}

func TestCursor(t *testing.T) {
	scenario(t, "survives JSON", func(r *rig) {
		r.write("a b c")
		var saved struct{ At stream.Cursor }
		data, err := json.Marshal(struct{ At stream.Cursor }{r.cursors(r)[0]})
		r.is(errors.Join(err, json.Unmarshal(data, &saved)), nil)
		r.yields(stream.Read(r.ctx, r, name, stream.After(saved.At)), "b c", nil)
	})
	scenario(t, "is at the beginning if it is empty", func(r *rig) {
		r.write("a b")
		cursor, err := stream.ParseCursor("")
		r.is(err, nil)
		r.yields(stream.Read(r.ctx, r, name, stream.After(cursor)), "a b", nil)
	})
	scenario(t, "tells of an expiry at once", func(r *rig) {
		r.write("a")
		cursor := r.cursors(r)[0]
		r.Memory = stream.NewMemory()
		r.yields(stream.Follow(r.ctx, r, name, stream.After(cursor)), "", stream.ErrExpired)
		r.at(0)
	})
	scenario(t, "tells of a loss, and only of its own", func(r *rig) {
		s := &tagged{rig: r}
		s.becomes("a1 a2", 2, 7)
		cursors := r.cursors(s)
		s.becomes("a1", 2, 7)
		r.yields(stream.Read(r.ctx, s, name, stream.After(cursors[1])), "", stream.ErrLost)
		s.becomes("a1 b2 b3", 2, 8)
		r.yields(stream.Read(r.ctx, s, name, stream.After(cursors[1])), "", stream.ErrLost)
		r.yields(stream.Read(r.ctx, s, name, stream.After(cursors[0])), "b2 b3", nil)
	})
}

func TestFollowThroughAFailover(t *testing.T) {
	follow := func(r *rig, want string, wantErr error) (*tagged, func()) {
		s := &tagged{rig: r}
		s.becomes("a1 a2", 2, 7)
		return s, r.follower(s, stream.Oldest(), want, wantErr)
	}
	scenario(t, "notices refilled offsets", func(r *rig) {
		s, wait := follow(r, "a1 a2", stream.ErrLost)
		s.becomes("a1 b2 b3", 2, 8)
		wait()
		r.at(time.Second)
	})
	for title, left := range map[string]string{"an append": "a1", "the first append": ""} {
		scenario(t, "goes on when "+title+" is sent again", func(r *rig) {
			s, wait := follow(r, "a1 a2 a3", nil)
			s.becomes(left, 2, 7)
			sleep(6500 * time.Millisecond)
			s.becomes("a1 a2 a3", 2, 7)
			r.seal()
			wait()
		})
	}
	scenario(t, "does not wait long for that", func(r *rig) {
		s, wait := follow(r, "a1 a2", stream.ErrLost)
		s.becomes("a1", 2, 7)
		wait()
		r.at(8 * time.Second)
	})
}

func FuzzParseCursor(f *testing.F) {
	for _, seed := range []string{"", "7", "1-7-a1-0", "1-07-a1-0", "1-0-a1-0", "1--7-a1-0", "1-7-0-0", "2-7-a1-0", "1-7-a1-0\n", "1-7-A1-0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := stream.ParseCursor(text)
		if err == nil && (cursor.String() != text || len(text) > 55) || err != nil && !errors.Is(err, stream.ErrInvalid) {
			t.Errorf("%q gave %q, %v", text, cursor, err)
		}
	})
}
