package stream_test

import (
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/streamtest"
)

func TestMemoryConforms(t *testing.T) {
	streamtest.Run(t, func(t *testing.T, r stream.Retention) stream.Store {
		store, err := stream.NewMemoryWithRetention(r)
		if err != nil {
			t.Fatal(err)
		}
		return store
	})
}

func TestMemoryRetention(t *testing.T) {
	scenario(t, "age counts from each append", func(r *rig) {
		r.retain(stream.Retention{MaxAge: time.Minute})
		r.write("a")
		sleep(time.Minute - 1)
		r.write("b")
		r.holds("a b")
		sleep(1)
		r.holds("b")
	})
	scenario(t, "expiry counts from the last append", func(r *rig) {
		r.retain(stream.Retention{IdleExpiry: 1500 * time.Millisecond})
		r.write("a")
		wait := r.follower(r, stream.Oldest(), "a b", stream.ErrExpired)
		sleep(time.Second)
		r.write("b")
		wait()
		r.at(2500 * time.Millisecond)
	})
	for field, bad := range map[string]stream.Retention{
		"MaxRecords": {MaxRecords: -1}, "MaxAge": {MaxAge: -1}, "IdleExpiry": {IdleExpiry: -1},
	} {
		_, err := stream.NewMemoryWithRetention(bad)
		mentions(t, err, field)
	}
}
