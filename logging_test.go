package sheaf_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
)

// A lockedLog passes on each message under a lock, as slog's handlers do. The lock is a channel, so
// that a virtual clock goes on while somebody waits for it.
type lockedLog struct {
	slog.Handler
	lock  chan struct{}
	write func(message string) error
}

func lockedLogger(write func(message string) error) *slog.Logger {
	return slog.New(lockedLog{slog.DiscardHandler, make(chan struct{}, 1), write})
}

func (lockedLog) Enabled(context.Context, slog.Level) bool { return true }

func (l lockedLog) Handle(_ context.Context, record slog.Record) error {
	l.lock <- struct{}{}
	defer func() { <-l.lock }()
	return l.write(record.Message)
}

type lineWriter func(line string) error

func (w lineWriter) Write(line []byte) (int, error) { return len(line), w(string(line)) }

func setDefaultLogger(t *testing.T, logger *slog.Logger) {
	previous, output, flags := slog.Default(), log.Writer(), log.Flags()
	slog.SetDefault(logger)
	t.Cleanup(func() {
		slog.SetDefault(previous)
		log.SetOutput(output) // SetDefault redirects package log too, and does not undo it
		log.SetFlags(flags)
	})
}

var dropPolicies = map[string]sheaf.Overflow{"DropOldest": sheaf.DropOldest, "DropNewest": sheaf.DropNewest}

// This needs the real clock, since it is slog's own mutex that is held.
func TestDefaultLogWrittenToABufferSurvivesItsShedding(t *testing.T) {
	for name, overflow := range dropPolicies {
		t.Run(name, func(t *testing.T) {
			onBareBufferAndKeyed(t, func(t *testing.T, open bareOpener) {
				handler, gate := gated[string]()
				b := open(t, handler, config{MaxSize: 5, MaxQueued: 10, Overflow: overflow})
				written, warned := make(chan struct{}), make(chan struct{})
				warn := sync.OnceFunc(func() { close(warned) })
				setDefaultLogger(t, slog.New(slog.NewTextHandler(lineWriter(func(line string) error {
					if strings.Contains(line, sheaf.ErrFull.Error()) {
						defer warn()
					}
					return b.tryAdd(line)
				}), nil)))
				go func() {
					defer close(written)
					for range 100 {
						slog.Info("a line")
					}
				}()
				for _, done := range []chan struct{}{written, warned} {
					select {
					case <-done:
					case <-time.After(20 * time.Second):
						t.Fatal("the log is stuck")
					}
				}
				close(gate)
				must(t, b.Close(t.Context()))
				if s := b.Stats(); s.Accepted < 101 || s.Dropped == 0 {
					t.Errorf("after 100 lines and a warning, Stats = %+v", s)
				}
			})
		})
	}
}

func TestLogWrittenToABufferArrivesWholeAfterAnOutage(t *testing.T) {
	const lines = 11_000 // more than the backlog holds
	onEveryBareType(t, func(t *testing.T, open bareOpener) {
		synctest.Test(t, func(t *testing.T) {
			var b bare
			var arrived, warnings int
			start, cfg := time.Now(), byDefault()
			cfg.Logger = lockedLogger(func(line string) error { return b.add(t.Context(), line) })
			b = open(t, func(_ context.Context, batch []string) error {
				if time.Since(start) < 20*time.Second {
					return errDown
				}
				for _, line := range batch {
					if strings.HasPrefix(line, "sheaf") {
						warnings++
					} else if line == strconv.Itoa(arrived) {
						arrived++
					}
				}
				return nil
			}, cfg)
			go func() {
				for n := range lines {
					cfg.Logger.Info(strconv.Itoa(n))
				}
			}()
			time.Sleep(2 * time.Minute)
			synctest.Wait()
			equal(t, "lines that arrived in order", arrived, lines)
			equal(t, "whether a warning arrived", warnings > 0, true)
			matches(t, "Close", b.Close(endedContext()))
		})
	})
}

func TestLogWrittenToABufferThatRefusesItDoesNotFeedItself(t *testing.T) {
	onBareBufferAndKeyed(t, func(t *testing.T, open bareOpener) {
		synctest.Test(t, func(t *testing.T) {
			var b bare
			requests, latest := 0, map[string]time.Time{}
			logger := lockedLogger(func(message string) error {
				if at, ok := latest[message]; ok && time.Since(at) < 10*time.Second {
					t.Errorf("%q was logged again after %v", message, time.Since(at))
				}
				latest[message] = time.Now()
				return b.add(t.Context(), message)
			})
			b = open(t, func(context.Context, []string) error {
				requests++
				time.Sleep(10 * ms)
				return errForGood
			}, config{Logger: logger})
			logger.Info("one line")
			time.Sleep(time.Minute)
			synctest.Wait()
			equal(t, "kinds of message, with the line", len(latest), 2)
			atMost(t, "requests in a minute", requests, 7)
			clear(latest) // Close writes what is pending.
			matches(t, "Close", b.Close(t.Context()), errRejected)
		})
	})
}

// shed adds n items, one by one, that a full backlog under DropNewest has no room for.
func (r *rig) shed(n int) {
	for range n {
		must(r.t, r.tryAdd("surplus"))
		r.ownerless("surplus")
	}
}

// fillUp leaves a held batch and a backlog of one that is full.
func (r *rig) fillUp() (release func()) {
	release = r.hold("z")
	r.add("z")
	r.add("y")
	return release
}

func shedding() config { return config{MaxQueued: 1, Overflow: sheaf.DropNewest} }

func TestBurstOfSheddingIsLoggedExactlyWithinTenSeconds(t *testing.T) {
	onBufferAndKeyed(t, shedding(), func(r *rig) {
		r.fillUp()
		r.shed(1)
		r.wantLogged(1)
		r.shed(699)
		r.at(10 * second)
		equal(r.t, "the logged count", r.loggedSum("count", "error=", sheaf.ErrFull.Error()), 700)
		r.wantLogged(2)
	}, withoutOnDrop)
}

func TestLossesThatShareARecordAreSummedAndCounted(t *testing.T) {
	onBufferAndKeyed(t, config{}, func(r *rig) {
		r.always(fail(errForGood))
		for range 5 {
			r.add("a b c")
		}
		r.at(9999)
		r.wantLogged(1, "count=3 ", errRejected.Error())
		r.wantLogged(1)
		r.at(10 * second)
		r.wantLogged(1, "count=12 ", "times=4", errRejected.Error())
		r.flush().returns(10*second, errRejected).leaves(loss{count: 15, items: strings.TrimSpace(strings.Repeat("a b c ", 5))})
	}, withoutOnDrop, withoutOnError)
}

func TestOneKindOfMessageDoesNotSilenceAnother(t *testing.T) {
	onBufferAndKeyed(t, config{MaxQueued: 1, Overflow: sheaf.DropNewest, Retry: attempts(1), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(errDown), fail(errDown), fail(errDown))
		r.add("a")
		r.add("b")
		r.shed(1)
		r.at(5 * second)
		r.wantLogged(1, errDown.Error())
		r.wantLogged(1, sheaf.ErrFull.Error())
	}, withoutOnDrop, withoutOnError)
}

func TestCloseWritesPendingRecordsAtOnce(t *testing.T) {
	onBufferAndKeyed(t, shedding(), func(r *rig) {
		release := r.fillUp()
		r.shed(1)
		r.at(1)
		r.shed(9)
		release()
		r.begin("Close", func() error {
			defer func() { equal(r.t, "records when Close returns", len(r.log.with("count=9 ")), 1) }()
			return r.buf.Close(r.t.Context())
		}).returns(1)
	}, withoutOnDrop)
}

func TestStuckLogHoldsUpNoAddOrAttemptAndCloseForOneSecond(t *testing.T) {
	stuck := func(cfg *config) {
		cfg.Logger = lockedLogger(func(string) error {
			time.Sleep(time.Minute)
			return nil
		})
	}
	onEveryType(t, config{MaxQueued: 1, Overflow: sheaf.DropNewest, Retry: attempts(1), FailurePolicy: sheaf.Keep}, func(r *rig) {
		r.script("a", fail(errDown), explode)
		r.add("a")
		r.add("b")
		r.add("c")
		r.ownerless("c")
		r.at(500)
		r.wantCalls("[a] at 0", "[a] at 100", "[a] at 300", "[b] at 300")
		r.close().returns(1500)
	}, withoutOnDrop, withoutOnError, stuck)
}

func TestCloseWithAnEndedContextLogsWhatItLeaves(t *testing.T) {
	leave := func(r *rig) {
		r.always(hang)
		r.add("secret secret secret")
		r.startClose(endedContext()).returns(0, sheaf.ErrClosed, context.Canceled)
	}
	t.Run("without OnDrop", func(t *testing.T) {
		onEveryType(t, config{MaxWait: wait}, func(r *rig) {
			leave(r)
			r.wantLogged(1, "count=3 ", context.Canceled.Error())
			r.wantLogged(0, "secret")
		}, withoutOnDrop)
	})
	t.Run("with OnDrop", func(t *testing.T) {
		onEveryType(t, config{MaxWait: wait}, func(r *rig) {
			leave(r)
			r.wantLogged(0)
		})
	})
}

func TestPanicReachesCallersInOneLineAndTheLogWithItsStack(t *testing.T) {
	batcherTimeline(t, config{}, func(r *rig, b *batcherFront) {
		r.script("a", explode)
		do := b.do(r.t.Context(), "a").returns(0, sheaf.ErrInDoubt)
		var panicked *sheaf.PanicError
		if !errors.As(do.err, &panicked) || panicked.Value != "boom" {
			r.t.Fatalf("got %#v, want a PanicError for boom", do.err)
		}
		text := do.err.Error()
		if !strings.Contains(text, "boom") || slices.ContainsFunc([]string{"\n", ".go"}, func(s string) bool { return strings.Contains(text, s) }) {
			r.t.Errorf("got %q, want one line with the value and no path", text)
		}
	})
	onEveryType(t, byDefault(), func(r *rig) {
		r.script("a", explode)
		r.add("a")
		r.wantLogged(1, "boom", "stack=", "sheaf_test.explode")
	})
}
