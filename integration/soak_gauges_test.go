package integration

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"testing"
	"time"
)

const soakSamples = 120

// A soakGauge is a quantity that must not grow as the run goes on.
type soakGauge struct {
	name    string
	read    func() int64
	slack   int64 // the growth that is put down to chance
	samples []int64
}

func (c *soakChain) gauges() []*soakGauge {
	return []*soakGauge{
		{name: "live heap, KiB", read: liveHeapKiB, slack: 768},
		{name: "goroutines", read: func() int64 { return int64(runtime.NumGoroutine()) }, slack: 16},
		{name: "spool file, KiB", read: c.fileKiB, slack: 1024}, // it grows by doubling
	}
}

func liveHeapKiB() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc >> 10)
}

func (c *soakChain) fileKiB() int64 {
	info, err := os.Stat(c.path)
	if err != nil {
		c.check(err)
		return 0
	}
	return info.Size() >> 10
}

func sampleSoakGauges(ctx context.Context, gauges []*soakGauge) {
	for ticks := time.Tick(*soakTime / soakSamples); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
}

// checkFlat compares the run's first third with its last. It takes medians,
// since each fault makes a passing peak.
func (g *soakGauge) checkFlat(t *testing.T) {
	third := len(g.samples) / 3
	median := func(samples []int64) int64 { return slices.Sorted(slices.Values(samples))[third/2] }
	early, late := median(g.samples[:third]), median(g.samples[len(g.samples)-third:])
	t.Logf("%s: %d early, %d late, %d at most", g.name, early, late, slices.Max(g.samples))
	if late > early+g.slack {
		t.Errorf("%s: grew by %d, and only %d is allowed", g.name, late-early, g.slack)
	}
}

// awaitGoroutines catches a leak that is too slow for the gauge.
func awaitGoroutines(t *testing.T, want int) {
	for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("%d goroutines are left, want %d", runtime.NumGoroutine(), want)
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1) // only an aid to the reader
			return
		}
	}
}
