package integration

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
)

func (r *otelRig) openSpool(path string, cfg spool.Config[string], handler func(context.Context, []string) error) *spool.Spool[string] {
	r.t.Helper()
	cfg.Observer, cfg.Logger = r.observer, unlogged
	s, err := spool.Open(path, handler, cfg)
	r.must(err)
	return s
}

// hangOnStuck takes every batch but one that begins with "stuck".
func hangOnStuck(ctx context.Context, batch []string) error {
	if batch[0] == "stuck" {
		<-ctx.Done()
	}
	return ctx.Err()
}

func TestOtelSpoolCountsTheTimeOnDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "spool")
	onVirtualClock(t, func(ctx context.Context, before *otelRig) {
		s := before.openSpool(path, spool.Config[string]{MaxSize: 2}, hangOnStuck)
		before.must(s.AddAll(ctx, "stuck", private, private))
		time.Sleep(time.Minute)
		before.expect(readings{"backlog.count queued": 1, "backlog.count sending": 2, "backlog.age": 60})
		_ = s.Close(endedContext()) // leaves all three on disk
		before.expect(readings{"backlog.count queued": 0, "backlog.age": 0, "failed.items closed": 0})
		time.Sleep(time.Minute)

		r := newOtelRig(before.t)
		s = r.openSpool(path, spool.Config[string]{}, func(ctx context.Context, _ []string) error {
			r.work(ctx)
			return nil
		})
		r.expect(readings{"accepted.items": 3, "backlog.age": 120})
		r.must(s.Close(ctx))
		r.expect(readings{"delivered.items": 3, "batch.size sum": 3})
		// An attempt may wait a millisecond to share a commit.
		got := r.collect()
		if wait, took := got["batch.wait.duration sum"], got["attempt.duration sum"]; int(wait) != 120+121 || int(took) != 2 {
			r.t.Errorf("the batches waited %v s and took %v s, want 241 and 2", wait, took)
		}
		r.expectSpans("Unset 2 false > work", "Unset 1 false > work")
	})
}

func TestOtelSpoolTimesABatchThatPassesAStuckOne(t *testing.T) {
	onVirtualClock(t, func(ctx context.Context, r *otelRig) {
		s := r.openSpool(filepath.Join(t.TempDir(), "spool"), spool.Config[string]{MaxInFlight: 2, MaxWait: time.Second}, hangOnStuck)
		for _, item := range []string{"stuck", private} {
			r.must(s.Add(ctx, item))
			time.Sleep(time.Minute)
		}
		r.expect(readings{"delivered.items": 1, "backlog.age": 120, "batch.wait.duration sum": 2})
		_ = s.Close(endedContext()) // leaves the stuck item
	})
}

func TestOtelSpoolFailuresNeverGoDown(t *testing.T) {
	onVirtualClock(t, func(ctx context.Context, r *otelRig) {
		s := r.openSpool(filepath.Join(t.TempDir(), "spool"), spool.Config[string]{
			Retry: twoAttempts, FailurePolicy: sheaf.Discard,
			OnDrop: func(context.Context, []string, error) { time.Sleep(time.Minute) },
		}, func(_ context.Context, batch []string) error {
			if len(batch) == 1 {
				return backoff.Permanent(errPrivate)
			}
			return errPrivate
		})
		r.must(s.AddAll(ctx, private, private))
		time.Sleep(time.Hour)
		r.expect(readings{"failed.items exhausted": 2, "failed.items permanent": 0, "retried.items": 2})
		r.must(s.Add(ctx, private))
		time.Sleep(time.Second) // OnDrop is running.
		r.expect(readings{"failed.items exhausted": 2, "failed.items permanent": 1})
		_ = s.Close(ctx) // reports the losses
		r.expect(readings{"failed.items exhausted": 2, "failed.items permanent": 1})
	})
}

func TestOtelCollectsWhileSpoolsClose(t *testing.T) {
	const spools = 20
	r := newOtelRig(t)
	defer r.watch()()
	for range spools {
		s := r.openSpool(filepath.Join(t.TempDir(), "spool"), spool.Config[string]{}, hangOnStuck)
		r.must(s.Add(t.Context(), "stuck"))
		_ = s.Close(endedContext()) // leaves a record whose age a collection would read
	}
	r.expect(readings{"accepted.items": spools, "backlog.count queued": 0, "backlog.count sending": 0, "backlog.age": 0})
}
