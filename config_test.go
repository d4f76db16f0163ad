package sheaf_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func deliver[T any](context.Context, []T) error { return nil }

func TestNewRefusesANilHandler(t *testing.T) {
	if _, err := sheaf.New(nil, config{}); err == nil || !strings.Contains(err.Error(), "handler") {
		t.Errorf("got %v, want an error that names the handler", err)
	}
}

func TestNewNamesTheFieldThatItRefuses(t *testing.T) {
	for _, tc := range []struct {
		field string
		cfg   config
	}{
		{"MaxSize", config{MaxSize: -1}},
		{"MaxWait", config{MaxWait: -1}},
		{"MaxBytes", config{MaxBytes: -1, SizeOf: declaredSize}},
		{"MaxQueued", config{MaxQueued: -1}},
		{"MaxQueuedBytes", config{MaxQueuedBytes: -1, SizeOf: declaredSize}},
		{"MaxInFlight", config{MaxInFlight: -1}},
		{"Timeout", config{Timeout: -1}},
		{"SizeOf", config{MaxBytes: 1}},
		{"SizeOf", config{MaxQueuedBytes: 1}},
		{"Overflow", config{Overflow: 99}},
		{"Overflow", config{Overflow: sheaf.DropOldest, MaxQueued: sheaf.Unlimited}},
		{"FailurePolicy", config{FailurePolicy: 99}},
		{"FailurePolicy", config{Retry: backoff.Policy{Attempts: 3}}},
		{"Attempts", config{Retry: backoff.Policy{Attempts: -1}, FailurePolicy: sheaf.Keep}},
		{"Initial", config{Retry: backoff.Policy{Initial: -1}}},
		{"Initial", config{Retry: backoff.Policy{Initial: time.Minute, Max: time.Second}}},
		{"Max", config{Retry: backoff.Policy{Max: -1}}},
		{"Jitter", config{Retry: backoff.Policy{Jitter: 1.5}}},
		{"Jitter", config{Retry: backoff.Policy{Jitter: math.NaN()}}},
	} {
		t.Run(tc.field, func(t *testing.T) {
			if _, err := sheaf.New(deliver, tc.cfg); err == nil || !strings.Contains(err.Error(), tc.field) {
				t.Errorf("got %v, want an error that names %s", err, tc.field)
			}
		})
	}
}

func TestUnusualButSoundSettingsDeliver(t *testing.T) {
	const most = math.MaxInt
	for name, cfg := range map[string]config{
		"backlog below the batch size": {MaxSize: 10, MaxQueued: 2},
		"shedding by bytes alone":      {MaxQueued: sheaf.Unlimited, SizeOf: declaredSize, Overflow: sheaf.DropOldest},
		"Initial over the default Max": {Retry: backoff.Policy{Initial: time.Minute}},
		"Max under the default pause":  {Retry: backoff.Policy{Max: ms}},
		"four batches overflow an int": {MaxSize: most / 2},
		"every value at its largest": {
			MaxSize: most, MaxWait: math.MaxInt64, MaxBytes: most, SizeOf: declaredSize, MaxQueued: most,
			MaxQueuedBytes: most, MaxInFlight: most, Timeout: math.MaxInt64, FailurePolicy: sheaf.Keep,
			Retry: backoff.Policy{Attempts: most, Initial: math.MaxInt64, Max: math.MaxInt64, Jitter: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			timeline(t, cfg, func(r *rig) {
				r.always(context.Context.Err)
				r.add("a b")
				r.flush().returns(0)
				r.wantCalls("[a b] at 0")
			})
		})
	}
}

func TestLongestWaitDoesNotWrapAround(t *testing.T) {
	timeline(t, config{MaxWait: math.MaxInt64}, func(r *rig) {
		r.at(1000)
		r.add("a")
		r.at(1_000_000)
		r.add("b")
		r.wantCalls()
	})
}

func TestHugeSizesDoNotOverflowTheByteLimits(t *testing.T) {
	huge := func(name string) string { return fmt.Sprint(name, ":", math.MaxInt/2+1) }
	cfg := config{MaxBytes: math.MaxInt - 1, MaxQueuedBytes: sheaf.Unlimited, SizeOf: declaredSize, MaxWait: wait}
	timeline(t, cfg, func(r *rig) {
		r.add(strings.Join([]string{huge("a"), huge("b"), huge("c"), huge("d"), huge("e")}, " "))
		r.at(500)
		r.wantCalls("["+huge("a")+"] at 0", "["+huge("b")+"] at 0", "["+huge("c")+"] at 0",
			"["+huge("d")+"] at 0", "["+huge("e")+"] at 32")
	})
}

func TestDefaultBatchHoldsAHundredItems(t *testing.T) {
	timeline(t, config{}, func(r *rig) {
		r.add(numbers(1, 101))
		r.wantCalls("["+numbers(1, 100)+"] at 0", "[101] at 0")
	})
}

func TestDefaultBacklog(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg  config
		want int
	}{
		"ten thousand items":          {config{}, 10_000},
		"four batches if more":        {config{MaxSize: 3000}, 12_000},
		"finite for unlimited size":   {config{MaxSize: sheaf.Unlimited}, 10_000},
		"256 MiB where there is size": {config{SizeOf: func(string) int { return 1 << 20 }}, 256},
	} {
		t.Run(name, func(t *testing.T) {
			timeline(t, tc.cfg, func(r *rig) {
				r.occupy()
				room := 0
				for room <= tc.want && r.tryAdd("a") == nil {
					room++
				}
				equal(r.t, "room", room, tc.want)
			})
		})
	}
}

func TestDefaultIsToKeepAfterFiveAttempts(t *testing.T) {
	timeline(t, config{}, func(r *rig) {
		r.always(fail(errDown))
		r.add("a")
		flush := r.flush()
		flush.await()
		flush.leaves(loss{count: 1, inDoubt: 1})
		equal(r.t, "attempts", len(r.calls), 5)
		equal(r.t, "Pending", r.buf.Pending(), true)
	})
}
