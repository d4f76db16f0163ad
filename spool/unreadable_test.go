package spool_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

// undecodable gives cfg a Decode that calls fail for some items.
func undecodable(cfg settings, fail func() error, bad ...int) settings {
	cfg = padded(cfg, 2)
	decode := cfg.Decode
	cfg.Decode = func(record []byte) (int, error) {
		item, err := decode(record)
		if slices.Contains(bad, item) {
			return 0, fail()
		}
		return item, err
	}
	return cfg
}

func refusal() error { return errRefused }

func TestUnreadableRecordIsSetAsideUntilADecodeReadsIt(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg  settings
		fail func() error
	}{
		"error":   {settings{}, refusal},
		"panic":   {settings{}, func() error { panic(errRefused) }},
		"Discard": {settings{FailurePolicy: sheaf.Discard, Retry: oneAttempt}, refusal},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, path string) {
				heard := make(chan error, 10)
				tc.cfg.OnError = func(_ context.Context, err error) { heard <- err }
				tc.cfg.OnDrop = func(_ context.Context, items []int, _ error) { t.Errorf("OnDrop got %v", items) }
				cfg := undecodable(tc.cfg, tc.fail, 0, 3)
				r := openRig(t, path, cfg, nil)
				r.add(ints(0, 6)...)
				wantErr(t, <-heard, errRefused)
				wantUndelivered(t, r.Flush(t.Context()), 2, 0, errRefused)
				r.add(6)
				wantErr(t, r.Close(t.Context()), nil)
				r.wantBatches([]int{1, 2, 4, 5}, []int{6})
				if s := r.Stats(); s.Failed != 2 || s.Retries != 0 || r.Pending() {
					t.Errorf("Stats = %+v", s)
				}

				saved, err := salvage(path)
				wantErr(t, err, nil)
				wantStrings(t, saved, "0 ", "3 ")
				r = openRig(t, path, cfg, nil)
				wantUndelivered(t, r.Close(t.Context()), 2, 0, errRefused)
				wantErr(t, <-heard, errRefused)
				wantStored(t, path, 0, 3)
			})
		})
	}
}

func TestBatchesThatWereNeverSentAreCutAnew(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, undecodable(settings{MaxSize: 1}, refusal, 1, 2, 3), nil)
		r.add(1, 2, 3)
		wantUndelivered(t, r.Close(t.Context()), 3, 0, errRefused)
		r = openRig(t, path, settings{}, nil)
		r.flush()
		r.wantBatches([]int{1, 2, 3})
	})
}

func TestUnreadableRecordHaltsAfterThoseBeforeIt(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		r := openRig(t, path, undecodable(settings{FailurePolicy: sheaf.Halt}, refusal, 3), nil)
		r.add(ints(0, 6)...)
		wantUndelivered(t, r.Flush(t.Context()), 3, 0, sheaf.ErrHalted, errRefused)
		r.add(6)
		r.Resume()
		wantUndelivered(t, r.Close(t.Context()), 4, 0, sheaf.ErrHalted, errRefused)
		r.wantBatches(ints(0, 3))
		wantStored(t, path, 3, 4, 5, 6)
	})
}

func TestBatchThatCouldNotBeReadKeepsItsID(t *testing.T) {
	for _, policy := range []sheaf.FailurePolicy{sheaf.Keep, sheaf.Halt} {
		bubble(t, func(t *testing.T, path string) {
			first := openRig(t, path, padded(settings{}, 2), gated(nil))
			first.add(1, 2)
			wantUndelivered(t, first.Close(within(t, time.Second)), 2, 2)
			bad := map[sheaf.FailurePolicy][]int{sheaf.Keep: {1, 2}, sheaf.Halt: {2}}[policy]
			second := openRig(t, path, undecodable(settings{FailurePolicy: policy}, refusal, bad...), nil)
			wantUndelivered(t, second.Close(t.Context()), 2, 2, errRefused)
			third := openRig(t, path, settings{}, nil)
			third.flush()
			third.wantBatches([]int{1, 2})
			if third.ids[0] != first.ids[0] {
				t.Errorf("the batch was %v, and then %v", first.ids, third.ids)
			}
		})
	}
}

func TestUnreadableRecordsTakeNoRoomButCannotFillTheDisk(t *testing.T) {
	bubble(t, func(t *testing.T, path string) {
		cfg := padded(settings{MaxQueuedBytes: 3 << 20}, 1<<20)
		cfg.Decode = func([]byte) (int, error) { return 0, errRefused }
		r := openRig(t, path, cfg, nil)
		for item := range 16 {
			r.add(item)
			rest()
		}
		if err := r.TryAdd(16); err == nil || !strings.Contains(err.Error(), "Decode") {
			t.Errorf("with 16 MiB set aside, an add returned %v", err)
		}
	})
}

// through adds an item to a spool with the default encoding, and returns what its handler got.
func through[T any](t *testing.T, item T) (got T, err error) {
	s, err := spool.Open(newPath(t), func(_ context.Context, batch []T) error {
		got = batch[0]
		return nil
	}, spool.Config[T]{})
	must(t, err)
	err = s.Add(t.Context(), item)
	must(t, s.Close(t.Context()))
	return got, err
}

type withDefault struct {
	Retries int `json:",omitempty"`
}

func (w *withDefault) UnmarshalJSON(text []byte) error {
	type plain withDefault
	w.Retries = 3
	return json.Unmarshal(text, (*plain)(w))
}

func TestDefaultEncodingRefusesWhatItWouldChange(t *testing.T) {
	type hidden struct{ secret int }
	type outcome struct{ Failure error }
	type message struct{ Text string }
	_, unexported := through(t, hidden{1})
	_, failure := through(t, outcome{errors.New("x")})
	_, text := through(t, message{"\xff"})
	for field, err := range map[string]error{"secret": unexported, "Failure": failure, "Text": text} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want a refusal that names %s", err, field)
		}
	}

	if _, err := through(t, withDefault{}); err == nil {
		t.Error("a zero that would come back as 3 was taken")
	}
	const body = `{"url":"/a?b=1&c=<2>"}`
	if got, err := through(t, json.RawMessage(body)); err != nil || string(got) != body {
		t.Errorf("got %s, %v", got, err)
	}

	const large = 1<<53 + 1
	got, err := through(t, map[string]any{"large": int64(large), "small": 7, "time": time.Unix(0, 0).UTC()})
	if err != nil || got["large"] != int64(large) || got["small"] != 7.0 || got["time"] != "1970-01-01T00:00:00Z" {
		t.Errorf("got %#v, %v", got, err)
	}
}
