//go:build linux

package spool_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/spool"
)

// docs/performance.md has the flags for the full size.
var (
	keyCount  = flag.Int("keys", 200, "how many keys a killed spool has")
	deadKeys  = flag.Int("dead-keys", 5, "how many of them always fail")
	deadItems = flag.Int("dead-items", 2000, "the backlog of each of those")
	lifetime  = flag.Duration("lifetime", 150*time.Millisecond, "the longest that it runs before it is killed")
)

// An event is the nth that a round of the test has added under a key.
type event struct {
	Round, N int
	Added    int64 `json:",omitempty"` // in Unix milliseconds
}

type tenants = spool.Keyed[int, event]

// openTenants has each healthy batch printed. So are dead ones, unless they fail.
func openTenants(t *testing.T, path string, fail bool, out func(string)) *tenants {
	s, err := spool.OpenKeyed(path, func(ctx context.Context, key int, batch []event) error {
		if fail && key < *deadKeys {
			return errDown
		}
		id, _ := spool.BatchFrom(ctx)
		line := fmt.Appendln(nil, "batch", key, id.Number, time.Now().UnixMilli()-batch[0].Added)
		for _, e := range batch {
			line = fmt.Appendf(line[:len(line)-1], " %d %d\n", e.Round, e.N)
		}
		out(string(line))
		return nil
	}, spool.KeyedConfig[int, event]{OnError: func(context.Context, int, error) {}})
	must(t, err)
	return s
}

// keyedVictim adds to all keys until it is killed, and prints each step.
func keyedVictim(t *testing.T, path string) {
	fmt.Println("start")
	round, _ := strconv.Atoi(os.Getenv("SPOOL_ROUND"))
	s := openTenants(t, path, true, func(line string) { fmt.Print(line) })
	const producers = 20
	for p := range producers {
		go func() {
			for n := 0; ; n++ {
				for key := p; key < *keyCount; key += producers {
					if err := s.Add(context.Background(), key, event{round, n, time.Now().UnixMilli()}); err != nil {
						panic(err)
					}
					fmt.Println("acked", key, round, n)
					time.Sleep(5 * time.Millisecond)
				}
			}
		}()
	}
	for heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; ; time.Sleep(20 * time.Millisecond) {
		files, _ := filepath.Glob("/proc/self/fd/*")
		open := 0
		for _, file := range files {
			if name, _ := os.Readlink(file); name == path {
				open++
			}
		}
		metrics.Read(heap)
		fmt.Println("uses", heap[0].Value.Uint64()>>20, open)
	}
}

// An audit follows what the victims print.
type audit struct {
	t *testing.T

	mu        sync.Mutex
	round     int
	delivered map[int]event  // the last of each key
	owed      map[[2]int]int // by key and round, how many are acknowledged
	paid      map[[2]int]int // and delivered
	last      map[int]string // each key's last batch
	lastID    map[int]int

	repeats, heap, late int
}

func (a *audit) read(text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		n := make([]int, len(words)-1)
		for i := range n {
			n[i], _ = strconv.Atoi(words[i+1])
		}
		switch words[0] {
		case "start":
		case "uses":
			if a.heap = max(a.heap, n[0]); n[1] != 1 {
				a.t.Errorf("the file is open %d times", n[1])
			}
		case "acked":
			a.owed[[2]int{n[0], n[1]}] = n[2] + 1
		case "batch":
			a.batch(n[0], n[1], n[2], n[3:])
		default:
			a.t.Fatal(text)
		}
	}
}

func (a *audit) batch(key, id, late int, events []int) {
	if text := fmt.Sprint(events); id == a.lastID[key] && text == a.last[key] {
		a.repeats++
		return
	} else if a.last[key] = text; id <= a.lastID[key] {
		a.t.Errorf("key %d: batch %d came after %d, with other items", key, id, a.lastID[key])
	}
	if a.lastID[key] = id; events[0] == a.round {
		a.late = max(a.late, late)
	}
	for ; len(events) > 0; events = events[2:] {
		e, of := event{Round: events[0], N: events[1]}, [2]int{key, events[0]}
		if e.N != a.paid[of] || e.Round < a.delivered[key].Round {
			a.t.Errorf("key %d: got %v after %v", key, e, a.delivered[key])
		}
		a.paid[of], a.delivered[key] = e.N+1, e
	}
}

func TestKillAKeyedSpoolWithDeadKeys(t *testing.T) {
	if path := os.Getenv("SPOOL_CHILD"); path != "" {
		keyedVictim(t, path)
	}
	path := newPath(t)
	a := &audit{t: t, delivered: map[int]event{}, owed: map[[2]int]int{}, paid: map[[2]int]int{}, last: map[int]string{}, lastID: map[int]int{}}
	s := openTenants(t, path, true, a.read)
	const group = 100
	for from := 0; from < *deadItems; from += group {
		var adders sync.WaitGroup
		for key := range *deadKeys {
			events := make([]event, group)
			for i := range events {
				events[i].N = from + i
			}
			a.owed[[2]int{key, 0}] = from + group
			adders.Go(func() {
				if err := s.AddAll(t.Context(), key, events...); err != nil {
					t.Error(err)
				}
			})
		}
		adders.Wait()
	}
	wantErr(t, s.Close(endedContext()), sheaf.ErrClosed)

	sizes := []string{fmt.Sprint("-keys=", *keyCount), fmt.Sprint("-dead-keys=", *deadKeys)}
	for a.round = 1; a.round <= *crashRounds && !t.Failed(); a.round++ {
		a.read(kill(t, path, a.round, rand.N(*lifetime), sizes...))
	}
	must(t, openTenants(t, path, false, a.read).Close(t.Context()))
	acked := 0
	for of, owed := range a.owed {
		if acked += owed; a.paid[of] < owed {
			t.Fatalf("key %d, round %d: %d items acknowledged, and %d delivered", of[0], of[1], owed, a.paid[of])
		}
	}
	if a.heap >= 100 || acked == *deadKeys**deadItems {
		t.Errorf("the heap reached %d MiB, or no victim added anything", a.heap)
	}
	t.Logf("%d items acknowledged, %d batches repeated, at most %d MiB of heap, healthy items at most %d ms late", acked, a.repeats, a.heap, a.late)
}
