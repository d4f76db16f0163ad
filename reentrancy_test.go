package sheaf_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

func TestHandlerAddsPastAFullBacklog(t *testing.T) {
	for name, overflow := range map[string]sheaf.Overflow{
		"Block": sheaf.Block, "DropOldest": sheaf.DropOldest, "DropNewest": sheaf.DropNewest,
	} {
		t.Run(name, func(t *testing.T) {
			timeline(t, config{MaxQueued: 1, Overflow: overflow}, func(r *rig) {
				r.script("a", func(ctx context.Context) error {
					time.Sleep(10 * ms)
					derived, cancel := context.WithCancel(ctx)
					defer cancel()
					return errors.Join(r.offer(ctx, "c"), r.offer(derived, "d e"))
				})
				r.add("a")
				r.add("b")
				r.at(500)
				r.wantCalls("[a] at 0", "[b c d e] at 10")
				r.wantDrops()
			})
		})
	}
}

func TestOnDropAddsFailedItemsAgainToAFullBacklog(t *testing.T) {
	cfg := config{MaxSize: 2, MaxQueued: 2, Retry: attempts(1), FailurePolicy: sheaf.Discard}
	timeline(t, cfg, func(r *rig) {
		r.onDrop = func(ctx context.Context, items []string, _ error) {
			matches(r.t, "add from OnDrop", r.offer(ctx, strings.Join(items, " ")))
		}
		r.script("a", takes(10*ms, errDown))
		r.add("a b")
		r.add("c d")
		r.at(500)
		r.wantCalls("[a b] at 0", "[c d] at 10", "[a b] at 10")
	})
}

func TestOnDropAddsShedItemsAgainWithoutRecursion(t *testing.T) {
	timeline(t, config{MaxQueued: 1, Overflow: sheaf.DropOldest}, func(r *rig) {
		r.onDrop = func(ctx context.Context, items []string, _ error) {
			matches(r.t, "add from OnDrop", r.offer(ctx, items[0]))
		}
		release := r.occupy()
		r.add("a")
		r.add("b")
		release()
		r.wantDrops("[a] at 0")
		r.wantCalls("[z] at 0", "[b a] at 0")
	})
}

func TestFlushAndCloseFromInsideAreRefused(t *testing.T) {
	timeline(t, config{Retry: attempts(1), FailurePolicy: sheaf.Discard}, func(r *rig) {
		var visited []string
		try := func(ctx context.Context, where string) {
			visited = append(visited, where)
			matches(r.t, "Flush from "+where, r.buf.Flush(ctx), sheaf.ErrReentrant)
			matches(r.t, "Close from "+where, r.buf.Close(ctx), sheaf.ErrReentrant)
		}
		r.onError = func(ctx context.Context, _ error) { try(ctx, "OnError") }
		r.onDrop = func(ctx context.Context, _ []string, _ error) { try(ctx, "OnDrop") }
		r.script("a", func(ctx context.Context) error {
			try(ctx, "the handler")
			return errDown
		})
		r.add("a")
		equal(r.t, "places tried", len(visited), 3)
		r.add("b")
		r.wantCalls("[a] at 0", "[b] at 0")
	})
}

func TestAddFromInsideIsRefusedOnceClosing(t *testing.T) {
	timeline(t, config{MaxWait: wait}, func(r *rig) {
		r.script("a", func(ctx context.Context) error {
			matches(r.t, "add from the handler", r.offer(ctx, "b"), sheaf.ErrClosed)
			return nil
		})
		r.add("a")
		r.close().returns(0)
		r.wantCalls("[a] at 0")
	})
}

func TestAddFromInsideIsRefusedWhileHalted(t *testing.T) {
	timeline(t, config{MaxInFlight: 2, Retry: attempts(1), FailurePolicy: sheaf.Halt}, func(r *rig) {
		r.script("a", func(ctx context.Context) error {
			time.Sleep(10 * ms)
			matches(r.t, "add from the handler", r.offer(ctx, "c"), sheaf.ErrHalted, errDown)
			return nil
		})
		r.script("b", fail(errDown))
		r.add("a")
		r.add("b")
		r.at(500)
		r.wantCalls("[a] at 0", "[b] at 0")
	})
}

func TestAnotherBuffersContextIsNotSpecial(t *testing.T) {
	timeline(t, config{MaxQueued: 1}, func(r *rig) {
		upstream := newBuffer(r.t, func(ctx context.Context, batch []string) error {
			return errors.Join(r.offer(ctx, batch[0]), r.buf.Flush(ctx))
		}, config{})
		release := r.occupy()
		r.add("a")
		must(r.t, upstream.Add(r.t.Context(), "b"))
		r.at(10)
		equal(r.t, "Len while the upstream handler adds", r.buf.Len(), 1)
		release()
		must(r.t, upstream.Close(r.t.Context()))
		r.wantCalls("[z] at 0", "[a] at 10", "[b] at 10")
	})
}

func TestHandlersContextIsOrdinaryAfterTheCall(t *testing.T) {
	timeline(t, config{MaxQueued: 1}, func(r *rig) {
		leaked := make(chan context.Context, 1)
		r.script("a", func(ctx context.Context) error {
			leaked <- context.WithoutCancel(ctx)
			return nil
		})
		r.add("a")
		stale := <-leaked
		release := r.occupy()
		r.add("b")
		add, flush := r.startAdd(stale, "c"), r.startFlush(stale)
		r.at(10)
		release()
		add.returns(10)
		flush.returns(10)
	})
}

// lockProbe is a log destination that calls back into the buffer.
type lockProbe func()

func (probe lockProbe) Write(p []byte) (int, error) {
	probe()
	return len(p), nil
}

// Each piece of user code here asks the buffer for its state, which would deadlock under its lock.
func TestNoUserCodeRunsUnderTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var buf *sheaf.Buffer[string]
		var visited sync.Map
		probe := func(where string) {
			if balanced(buf.Stats()) && buf.Len() >= 0 {
				visited.Store(where, true)
			}
		}
		buf = newBuffer(t, func(context.Context, []string) error { probe("handler"); return errDown }, config{
			MaxSize: 1, MaxQueued: 1, Overflow: sheaf.DropOldest, FailurePolicy: sheaf.Discard,
			SizeOf:  func(string) int { probe("SizeOf"); return 1 },
			Retry:   backoff.Policy{RetryIf: func(error, int) bool { probe("RetryIf"); return true }},
			OnDrop:  func(context.Context, []string, error) { probe("OnDrop") },
			OnError: func(context.Context, error) { probe("OnError"); panic("to reach the logger") },
			Logger:  slog.New(slog.NewTextHandler(lockProbe(func() { probe("Logger") }), nil)),
		})
		must(t, buf.AddAll(t.Context(), "a", "b", "c"))
		time.Sleep(time.Minute)
		matches(t, "Close", buf.Close(t.Context()), errDown)
		for _, where := range []string{"handler", "SizeOf", "RetryIf", "OnDrop", "OnError", "Logger"} {
			if _, ok := visited.Load(where); !ok {
				t.Errorf("%s never saw a consistent buffer", where)
			}
		}
	})
}
