package pace_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf/pace"
)

// raceExpiry makes call 1 pending, and has act race its timer. It then gives check the number of
// runs that calls 1 and 2 had.
func raceExpiry(t *testing.T, act func(paced[int]), check func(first, second int32) bool) {
	eachTimeline(t, lastEdges, func(t *testing.T, s settings) {
		var runs [3]atomic.Int32
		p := open(t, s, alone(t, func(call int) int {
			runs[call].Add(1)
			runtime.Gosched()
			return call
		}))
		for round := range 10_000 {
			p.Call(0)
			p.Call(1)
			time.Sleep(100 * ms)
			act(p)
			pass(time.Second)
			if first, second := runs[1].Swap(0), runs[2].Swap(0); !check(first, second) {
				t.Fatalf("round %d: the due call ran %d times and the next %d", round, first, second)
			}
		}
	})
}

func TestCallAtTheInstantOfExpiry(t *testing.T) {
	raceExpiry(t, func(p paced[int]) { p.Call(2) }, func(first, second int32) bool { return first <= 1 && second == 1 })
}

func TestFlushAtTheInstantOfExpiry(t *testing.T) {
	raceExpiry(t, func(p paced[int]) { p.Flush() }, func(first, _ int32) bool { return first == 1 })
}

func TestCancelAtTheInstantOfExpiry(t *testing.T) {
	raceExpiry(t, func(p paced[int]) {
		p.Cancel()
		if p.Pending() {
			t.Error("a call is pending after Cancel")
		}
	}, func(first, _ int32) bool { return first <= 1 })
}

func TestEveryMethodAtOnce(t *testing.T) {
	const callers, callsEach = 8, 2000
	eachKind(t, 20*time.Microsecond, everyEdge, func(t *testing.T, s settings) {
		ran := map[int]bool{} // unguarded, so that the race detector checks that runs are ordered
		p := open(t, s, alone(t, func(call int) int {
			if ran[call] {
				t.Errorf("call %d ran twice", call)
			}
			ran[call] = true
			runtime.Gosched()
			return call
		}))
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				for i := range callsEach {
					p.Call(caller*callsEach + i)
					switch i % 100 {
					case 25:
						p.Flush()
					case 50:
						p.Cancel()
					case 75:
						p.Pending()
					}
				}
			})
		}
		wg.Wait()
		p.Call(-1)
		for range callers {
			wg.Go(func() {
				matches(t, "Close", p.Close(t.Context()), nil)
				p.Call(-2)
				equal(t, "the last call ran", ran[-1] || s.edge == pace.Leading, true)
			})
		}
		wg.Wait()
		equal(t, "a call after Close ran", ran[-2], false)
	})
}

// A virtual timer is never late, so this needs the real clock, and a processor too busy for timers.
func TestLeadingThrottlerDoesNotDependOnAPunctualTimer(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	p := open(t, settings{interval: ms, edge: pace.Leading}, identity[int])
	for call := 1; call <= 5; call++ {
		equal(t, "the result of a call after the interval", p.Call(call), call)
		for start := time.Now(); time.Since(start) < 3*ms; {
			continue
		}
	}
}
