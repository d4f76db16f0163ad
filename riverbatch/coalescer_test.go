package riverbatch

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestCoalescerNamesABadSetting(t *testing.T) {
	for _, c := range []struct {
		field string
		cfg   CoalescerConfig
	}{
		{"MaxBytes", CoalescerConfig{MaxBytes: -1}},
		{"MaxBytes", CoalescerConfig{MaxBytes: envelopeBytes}},
		{"PollInterval", CoalescerConfig{PollInterval: -1}},
		{"UniqueOpts", CoalescerConfig{InsertOpts: river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}}},
		{"Metadata", CoalescerConfig{InsertOpts: river.InsertOpts{Metadata: []byte(`[]`)}}},
		{"Metadata", CoalescerConfig{InsertOpts: river.InsertOpts{Metadata: []byte(`{"output":1}`)}}},
		{"MaxSize", CoalescerConfig{Config: Config{MaxSize: -1}}},
		{"MaxWait", CoalescerConfig{Config: Config{MaxWait: -1}}},
		{"MaxQueued", CoalescerConfig{Config: Config{MaxQueued: -1}}},
		{"Timeout", CoalescerConfig{Config: Config{Timeout: -1}}},
		{"Attempts", CoalescerConfig{Config: Config{Retry: backoff.Policy{Attempts: -1}}}},
	} {
		if _, err := NewCoalescer[memo, int](newIdleQueue().client(t), c.cfg); err == nil || !strings.Contains(err.Error(), c.field) {
			t.Errorf("a bad %s: %v", c.field, err)
		}
	}
	if _, err := NewCoalescer[memo, int](nil, CoalescerConfig{}); !errors.Is(err, errNilClient) {
		t.Errorf("a nil client: %v", err)
	}
	if _, err := NewCoalescer[river.JobArgs, int](newIdleQueue().client(t), CoalescerConfig{}); err == nil {
		t.Error("an interface was accepted as the item type")
	}
	if _, err := NewCoalescer[memo, int](newIdleQueue().client(t), CoalescerConfig{MaxBytes: sheaf.Unlimited}); err != nil {
		t.Errorf("the largest MaxBytes: %v", err)
	}
}

func TestHandlesShareOneQueryAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newIdleQueue()
		c, err := NewCoalescer[memo, int](queue.client(t), CoalescerConfig{Config: Config{MaxSize: 10}})
		if err != nil {
			t.Fatal(err)
		}
		add := func() Handle[int] {
			h, err := c.Add(t.Context(), memo{})
			if err != nil {
				t.Fatal(err)
			}
			return h
		}
		ctx, stop := context.WithTimeout(t.Context(), 1050*time.Millisecond)
		defer stop()
		wait := func(ctx context.Context, h Handle[int]) {
			if _, err := h.Wait(ctx); !errors.Is(err, sheaf.ErrInDoubt) || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Wait: %v", err)
			}
		}
		queries := func(when string, want int64) {
			if got := queue.queries.Swap(0); got != want {
				t.Errorf("%s: %d queries, want %d", when, got, want)
			}
		}
		var waiters sync.WaitGroup
		for range 500 {
			h := add()
			waiters.Go(func() { wait(ctx, h) })
		}
		waiters.Wait()
		queries("in ten intervals", 10)

		late := add()
		time.Sleep(time.Hour)
		queries("with nobody waiting", 1) // the look that had been asked for

		ctx, stop = context.WithTimeout(t.Context(), time.Millisecond)
		defer stop()
		wait(ctx, late)
		queries("at once, for an old job", 1)
	})
}

func TestCoalescerHandsBackWhatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newIdleQueue()
		queue.down = io.ErrUnexpectedEOF
		c, err := NewCoalescer[word, int](queue.client(t), CoalescerConfig{})
		if err != nil {
			t.Fatal(err)
		}
		h, err := c.Add(t.Context(), "left")
		if err != nil {
			t.Fatal(err)
		}
		var left *sheaf.UndeliveredError[word]
		if err := c.Close(t.Context()); !errors.As(err, &left) || len(left.Items) != 1 || left.Items[0] != "left" {
			t.Errorf("Close: %v", err)
		}
		if _, err := h.Wait(t.Context()); !errors.Is(err, sheaf.ErrClosed) {
			t.Errorf("Wait: %v", err)
		}
		if _, err := c.Add(t.Context(), "late"); !errors.Is(err, sheaf.ErrClosed) {
			t.Errorf("Add: %v", err)
		}
	})
}
