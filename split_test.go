package sheaf_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// suspect has the handler fail every batch that holds one of the items, without being sure why.
func (r *rig) suspect(items ...string) { r.answer(refusing(sheaf.Split(errRejected), items...)) }

func TestItemIsGivenUpWhenItFailsAloneAgainAfterAnotherIsAccepted(t *testing.T) {
	for _, policy := range []sheaf.FailurePolicy{sheaf.Keep, sheaf.Discard} {
		onEveryType(t, retrying(3, policy), func(r *rig) {
			r.suspect("a")
			r.add("a b")
			r.wantCalls("[a b] at 0", "[a] at 0", "[b] at 0", "[a] at 0")
			r.wantDrops("[a] at 0")
			matches(r.t, "OnDrop's reason", r.drops[0].reason, errRejected)
		})
	}
}

func TestItemThatFailedAloneOnceIsDeliveredAfterTheOneThatOvertookIt(t *testing.T) {
	onEveryType(t, retrying(3, sheaf.Keep), func(r *rig) {
		r.script("a", fail(sheaf.Split(errRejected)))
		r.add("a")
		r.at(10)
		r.add("b")
		r.wantCalls("[a] at 0", "[b] at 10", "[a] at 10")
		r.wantDrops()
	})
}

func TestLastBadItemIsKeptUntilALaterOneGivesEvidence(t *testing.T) {
	onEveryType(t, retrying(3, sheaf.Keep), func(r *rig) {
		r.suspect("b") // That a was accepted before b failed alone proves nothing.
		r.add("a b")
		r.at(hour)
		r.wantDrops()
		equal(r.t, "Sending", r.buf.Stats().Sending, 1)
		r.add("c")
		r.at(hour + minute)
		equal(r.t, "items given up", r.dropped(), "b")
		equal(r.t, "Delivered", r.buf.Stats().Delivered, 2)
	})
}

func TestOneProbeIsSentForEachPause(t *testing.T) {
	onEveryType(t, retrying(5, sheaf.Keep), func(r *rig) {
		r.always(fail(sheaf.Split(errDown)))
		r.add("a")
		r.at(10)
		r.add("b c d e f g")
		r.at(1000)
		var firsts []string
		seen := map[string]bool{}
		for _, call := range r.callsSoFar() {
			if !seen[call.items[0]] {
				seen[call.items[0]], firsts = true, append(firsts, call.String())
			}
		}
		equal(r.t, "first attempts", strings.Join(firsts, ", "), "[a] at 0, [b] at 10, [c] at 100, [d] at 300, [e] at 700")
	})
}

func TestBatchOfBadItemsStallsNothing(t *testing.T) {
	onEveryType(t, byDefault(), func(r *rig) {
		r.suspect(strings.Fields(numbers(1, 100))...)
		r.add(numbers(1, 100))
		r.add(numbers(101, 400))
		r.at(second)
		equal(r.t, "items given up", r.dropped(), numbers(1, 100))
		equal(r.t, "Delivered", r.buf.Stats().Delivered, 300)
	})
}

func TestBadProbesAreGivenUpWithTheBatch(t *testing.T) {
	onEveryType(t, byDefault(), func(r *rig) {
		r.suspect("a", "b", "c", "d")
		r.add("a b")
		r.add("c d e f")
		r.at(minute)
		equal(r.t, "items given up", r.dropped(), "a b c d")
		equal(r.t, "Delivered", r.buf.Stats().Delivered, 2)
	})
}

func TestAnotherKeysSuccessIsNoEvidence(t *testing.T) {
	timelineOf(t, perKey(0), config{}, func(r *rig, _ keyedFront) {
		r.suspect("a1", "a2")
		r.add("a1 a2")
		for n := range 100 {
			r.at(n * second)
			r.add("b1")
		}
		r.wantDrops()
	})
}

func TestWithoutEvidenceDiscardGivesUpAfterARoundAndNeverProbes(t *testing.T) {
	onEveryType(t, retrying(3, sheaf.Discard), func(r *rig) {
		r.suspect("a")
		r.add("a")
		r.add("b")
		r.at(second)
		r.wantCalls("[a] at 0", "[a] at 100", "[a] at 300", "[b] at 300")
		r.wantDrops("[a] at 300")
	})
}

func TestUnderHaltALoneSplitIsAnOrdinaryFailureAndNothingOvertakes(t *testing.T) {
	onEveryType(t, retrying(3, sheaf.Halt), func(r *rig) {
		r.suspect("a")
		r.add("a b")
		r.add("c")
		r.flush().returns(300, sheaf.ErrHalted, errRejected)
		r.at(hour)
		r.wantCalls("[a b] at 0", "[a] at 0", "[a] at 100", "[a] at 300")
		r.cancel("a b c")
	})
}

func TestSplitOfATimeoutThrottleOrNetworkErrorIsAnOrdinaryFailure(t *testing.T) {
	for name, err := range map[string]error{
		"context":  context.DeadlineExceeded,
		"deadline": os.ErrDeadlineExceeded,
		"dial":     &net.OpError{Op: "dial", Net: "tcp", Err: errDown},
		"lookup":   &net.DNSError{Err: "no such host"},
		"reset":    os.NewSyscallError("read", syscall.ECONNRESET),
		"joined":   errors.Join(errDown, net.ErrClosed),
		"throttle": backoff.RetryAfter(ms, errDown),
	} {
		t.Run(name, func(t *testing.T) {
			onEveryType(t, retrying(3, sheaf.Keep), func(r *rig) {
				outage := fail(sheaf.Split(fmt.Errorf("insert: %w", err)))
				r.script("a", outage, outage)
				r.add("a b")
				r.add("c")
				r.at(second)
				r.wantCalls("[a b] at 0", "[a b] at 100", "[a b] at 300", "[c] at 300")
			})
		})
	}
}

func TestOneBadItemAmong64TakesAtMost15Calls(t *testing.T) {
	for bad := 1; bad <= 64; bad++ {
		onEveryType(t, byDefault(), func(r *rig) {
			r.suspect(strconv.Itoa(bad))
			r.add(numbers(1, 64))
			if bad == 64 { // Nothing of its own batch comes after it.
				r.add("65")
			}
			r.at(minute)
			equal(r.t, "items given up", r.dropped(), strconv.Itoa(bad))
			equal(r.t, "Pending", r.buf.Pending(), false)
			atMost(r.t, fmt.Sprint("calls to find ", bad), len(r.callsSoFar()), 15)
		})
	}
}

func TestSureSplitGivesUpALoneItemAtOnce(t *testing.T) {
	onEveryType(t, byDefault(), func(r *rig) {
		r.poison("a", "b")
		r.add("a b")
		r.wantCalls("[a b] at 0", "[a] at 0", "[b] at 0")
		r.wantDrops("[a] at 0", "[b] at 0")
	})
}

// A restart is a history in which the handler marks every error with Split.
type restart struct {
	rows, slots int
	bad         string        // a row that is always refused
	fromCall    int           // the outage begins with this call,
	lasts       time.Duration // and lasts so long
}

// play checks that every row but the bad one lands, once.
func (h restart) play(t *testing.T, open bareOpener) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var calls, landed int
		var upAt time.Time
		var lost []string
		cfg := byDefault()
		cfg.MaxInFlight, cfg.Logger = h.slots, slog.New(slog.DiscardHandler)
		cfg.OnDrop = func(_ context.Context, items []string, _ error) {
			mu.Lock()
			defer mu.Unlock()
			lost = append(lost, items...)
		}
		insert := func(ctx context.Context, batch []string) error {
			mu.Lock()
			defer mu.Unlock()
			if calls++; calls == h.fromCall {
				upAt = time.Now().Add(h.lasts)
			}
			if time.Now().Before(upAt) {
				return errDown
			}
			err := refusing(errRejected, h.bad)(ctx, batch)
			if err == nil {
				landed += len(batch)
			}
			return err
		}
		b := open(t, func(ctx context.Context, batch []string) error {
			err := insert(ctx, batch)
			if err == nil { // A success may be heard of long after the outage began.
				time.Sleep(20 * ms)
			}
			return sheaf.Split(err)
		}, cfg)
		for row := range h.rows {
			must(t, b.add(t.Context(), strconv.Itoa(row)))
		}
		time.Sleep(h.lasts + 5*time.Minute)
		_ = b.Close(endedContext()) // What it leaves goes to OnDrop.
		if strings.Join(lost, " ") != h.bad || landed+len(lost) != h.rows {
			t.Errorf("%+v: %d rows landed, and %d were given up: %.60s", h, landed, len(lost), strings.Join(lost, " "))
		}
	})
}

func TestRestartLosesNoneOfTenThousandRowsThoughEveryErrorIsSplit(t *testing.T) {
	onEveryBareType(t, func(t *testing.T, open bareOpener) {
		restart{rows: 10_000, fromCall: 3, lasts: 2 * time.Second}.play(t, open)
		restart{rows: 10_000, slots: 4, fromCall: 7, lasts: time.Hour}.play(t, open)
	})
}

func TestOutageLosesNoGoodRowWheneverItStartsAndHoweverLongItLasts(t *testing.T) {
	onEveryBareType(t, func(t *testing.T, open bareOpener) {
		for fromCall := 1; fromCall <= 18; fromCall++ {
			for _, lasts := range []time.Duration{ms, time.Second, 10 * time.Minute} {
				restart{rows: 130, bad: "21", fromCall: fromCall, lasts: lasts}.play(t, open)
			}
		}
	})
}
