package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/spool"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/redisstore"
)

var (
	errSoakInjected = errors.New("injected failure")
	soakRetry       = backoff.Policy{Initial: 5 * time.Millisecond, Max: 100 * time.Millisecond}
)

type soakStream struct {
	store stream.Store
	name  string
}

// A soakChain takes records through a keyed buffer and a spool, to a Redis
// stream of each layout.
type soakChain struct {
	keyed   *sheaf.Keyed[int, []byte]
	spool   atomic.Pointer[spool.Spool[[]byte]]
	path    string
	client  *redis.Client
	streams []soakStream

	check    func(error) // fails the run, unless the error is nil
	injected atomic.Int64
}

func newSoakChain(t *testing.T, addr string, check func(error)) *soakChain {
	c := &soakChain{path: filepath.Join(t.TempDir(), "soak.spool"), client: redisClient(t, addr), check: check}
	for name, packed := range map[string]bool{"plain": false, "packed": true} {
		cfg := redisstore.Config{Packed: packed, Retention: stream.Retention{MaxRecords: 100_000}}
		c.streams = append(c.streams, soakStream{newRedisRig(t, c.client, cfg).store, name})
	}
	if err := c.openSpool(); err != nil {
		t.Fatal(err)
	}
	var err error
	c.keyed, err = sheaf.NewKeyed(c.store, sheaf.KeyedConfig[int, []byte]{
		MaxWait: 50 * time.Millisecond, MaxQueued: 4096, Retry: soakRetry,
		OnError: func(context.Context, int, error) {}, // failures are the point; only a loss matters
		OnDrop: func(_ context.Context, producer int, records [][]byte, reason error) {
			check(fmt.Errorf("the keyed buffer gave up %d items of producer %d: %w", len(records), producer, reason))
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *soakChain) openSpool() error {
	same := func(record []byte) ([]byte, error) { return record, nil }
	s, err := spool.Open(c.path, c.publish, spool.Config[[]byte]{
		Encode: same, Decode: same, MaxSize: 500, MaxWait: 20 * time.Millisecond, Retry: soakRetry,
		MaxBytes: 32 << 10, MaxQueuedBytes: 256 << 10, // small, so that an outage backs up the whole chain
		OnError: func(_ context.Context, err error) {
			if errors.Is(err, spool.ErrDamaged) {
				c.check(err)
			}
		},
		OnDrop: func(_ context.Context, records [][]byte, reason error) {
			c.check(fmt.Errorf("the spool gave up %d items: %w", len(records), reason))
		},
	})
	if err == nil {
		c.spool.Store(s)
	}
	return err
}

// reopenSpool leaves on disk whatever the spool cannot deliver within grace.
func (c *soakChain) reopenSpool(grace time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	var left *sheaf.UndeliveredError[[]byte]
	if err := c.spool.Load().Close(ctx); err != nil && !errors.As(err, &left) {
		return err
	}
	return c.openSpool()
}

// produce adds a producer's records until ctx ends, and returns how many were accepted.
func (c *soakChain) produce(ctx context.Context, producer int) (accepted int64) {
	for ticks := time.Tick(soakPace); ctx.Err() == nil; <-ticks {
		if err := c.keyed.Add(ctx, producer, soakRecord(producer, accepted)); err == nil {
			accepted++
		} else if ctx.Err() == nil {
			c.check(err)
		}
	}
	return accepted
}

// store is the keyed buffer's handler.
func (c *soakChain) store(ctx context.Context, _ int, records [][]byte) error {
	fails := c.unlucky()
	panics := !fails && c.unlucky()
	switch {
	case fails:
		return errSoakInjected
	case panics:
		panic(errSoakInjected)
	case c.unlucky():
		half := len(records) / 2
		if err := c.spool.Load().AddAll(ctx, records[:half]...); err != nil {
			return err
		}
		rest := &sheaf.PartialError{Errs: map[int]error{}}
		for i := half; i < len(records); i++ {
			rest.Errs[i] = errSoakInjected
		}
		return rest
	}
	return c.spool.Load().AddAll(ctx, records...)
}

// publish is the spool's handler. The batch's ID is the append's producer and
// sequence, so a stream takes the batch once however often it comes.
func (c *soakChain) publish(ctx context.Context, records [][]byte) error {
	id, _ := spool.BatchFrom(ctx) // without one, the store refuses the append
	a := stream.Append{Producer: id.Spool, Epoch: 1, Sequence: id.Number, Records: records}
	for _, s := range c.streams {
		if _, err := s.store.Append(ctx, s.name, a); errors.Is(err, stream.ErrConflict) {
			return backoff.Permanent(err)
		} else if err != nil && !errors.Is(err, stream.ErrStale) { // a later batch has landed, so this one has
			return err
		}
		if c.unlucky() {
			return errSoakInjected
		}
	}
	return nil
}

func (c *soakChain) unlucky() bool {
	if rand.IntN(50) > 0 {
		return false
	}
	c.injected.Add(1)
	return true
}

// drain closes each stage in turn, and seals the streams so that followers finish.
func (c *soakChain) drain(ctx context.Context) error {
	if err := errors.Join(c.keyed.Close(ctx), c.spool.Load().Close(ctx)); err != nil {
		return fmt.Errorf("draining: %w", err)
	}
	for _, s := range c.streams {
		p, err := stream.NewPublisher(s.store, s.name, stream.Bytes, stream.Config{})
		if err != nil {
			return err
		}
		if err := p.Seal(ctx); err != nil {
			return err
		}
	}
	return nil
}
