package integration

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/integration/testbed"
)

// soakFaults breaks a chain and what lies beneath it.
type soakFaults struct {
	server *testbed.Redis
	proxy  *testbed.Proxy
	chain  *soakChain

	kills, reopenings int64
}

// inflict repeats a round of faults until ctx ends, and leaves all in working order.
func (f *soakFaults) inflict(ctx context.Context) error {
	f.proxy.Inject(testbed.Randomly(1, 40))
	defer f.proxy.Inject(nil)
	round := []func() error{
		f.outage,
		func() error { return f.reopen(0) },
		f.kill,
		func() error { return f.reopen(20 * time.Millisecond) },
		f.compact,
	}
	for i := 0; ; i++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(500*time.Millisecond + rand.N(time.Second)):
		}
		if err := round[i%len(round)](); err != nil {
			return err
		}
	}
}

func (f *soakFaults) reopen(grace time.Duration) error {
	f.reopenings++
	return f.chain.reopenSpool(grace)
}

func (f *soakFaults) kill() error {
	f.kills++
	return f.server.Restart()
}

// outage keeps Redis away until the spool has filled, and reopens the spool meanwhile.
func (f *soakFaults) outage() error {
	f.server.Kill()
	time.Sleep(1500 * time.Millisecond)
	return errors.Join(f.reopen(0), f.kill())
}

// compact rewrites Redis's log, which would otherwise make each restart slower.
// It waits, because a kill would orphan the process that does the work.
func (f *soakFaults) compact() error {
	client := redis.NewClient(&redis.Options{Addr: f.server.Addr()})
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), soakPatience)
	defer cancel()
	if err := client.BgRewriteAOF(ctx).Err(); err != nil {
		return err
	}
	for ; ; time.Sleep(20 * time.Millisecond) {
		info, err := client.Info(ctx, "persistence").Result()
		if err != nil || strings.Contains(info, "aof_rewrite_in_progress:0") {
			return err
		}
	}
}

func (f *soakFaults) report(t *testing.T) {
	broken, failed := f.proxy.Faults(), f.chain.injected.Load()
	t.Logf("%d broken connections, %d kills of Redis, %d reopenings of the spool, %d failed handlers",
		broken, f.kills, f.reopenings, failed)
	if min(broken, f.kills, f.reopenings, failed) == 0 {
		t.Error("one kind of fault never happened")
	}
}
