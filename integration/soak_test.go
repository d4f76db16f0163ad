package integration

import (
	"context"
	"flag"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf/integration/testbed"
)

var soakTime = flag.Duration("soak", 0, "how long TestSoak runs; zero skips it")

const (
	soakProducers = 64
	soakPace      = 10 * time.Millisecond // between a producer's adds
	soakShortest  = 20 * time.Second      // enough for each fault in each half of the run
	soakPatience  = time.Minute           // for the chain to drain
)

// TestSoak runs producers, a keyed buffer, a spool, Redis streams and their
// followers under faults. Each follower must see each accepted item once and in
// its producer's order, and the process must not grow.
func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("run it with `make soak`")
	}
	if *soakTime < soakShortest {
		t.Fatalf("a soak needs at least %v", soakShortest)
	}
	server := testbed.NewRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	proxy := testbed.NewProxy(t, server.Addr())
	idle := runtime.NumGoroutine()

	// The first failure ends the run, and later ones are only its echoes.
	ctx, abort := context.WithTimeout(t.Context(), *soakTime+soakPatience)
	var producing, following sync.WaitGroup
	defer following.Wait()
	defer producing.Wait()
	defer abort()
	var first sync.Once
	check := func(err error) {
		if err != nil {
			first.Do(func() { t.Error(err) })
			abort()
		}
	}

	chain := newSoakChain(t, proxy.Addr(), check)
	var followers []*soakFollower
	for _, s := range chain.streams {
		for range 2 {
			f := &soakFollower{soakStream: s}
			followers = append(followers, f)
			following.Go(func() { check(f.follow(ctx)) })
		}
	}

	load, stop := context.WithTimeout(ctx, *soakTime)
	defer stop()
	var accepted soakLedger
	for producer := range accepted {
		producing.Go(func() { accepted[producer] = chain.produce(load, producer) })
	}
	faults := &soakFaults{server: server, proxy: proxy, chain: chain}
	producing.Go(func() { check(faults.inflict(load)) })
	gauges := chain.gauges()
	sampleSoakGauges(load, gauges)
	producing.Wait()

	check(chain.drain(ctx))
	following.Wait()
	if t.Failed() {
		return
	}

	for _, f := range followers {
		for producer, want := range accepted {
			if got := f.seen[producer]; got != want || want == 0 {
				t.Errorf("a follower of %q saw %d items of producer %d, which added %d", f.name, got, producer, want)
			}
		}
	}
	if stats := chain.keyed.Stats(); stats.Accepted != accepted.total() || stats.Delivered != stats.Accepted {
		t.Errorf("%d items were added, but the keyed buffer has %+v", accepted.total(), stats)
	}
	t.Logf("%d items from %d producers in %v, to each of %d followers", accepted.total(), soakProducers, *soakTime, len(followers))
	faults.report(t)
	for _, g := range gauges {
		g.checkFlat(t)
	}
	chain.client.Close()
	awaitGoroutines(t, idle)
}
