package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
)

var failovers = flag.Int("failovers", 1, "how many failovers of each kind to make")

func texts(records iter.Seq2[stream.Record, error]) (all []string, _ error) {
	for record, err := range records {
		if err != nil {
			return all, err
		}
		all = append(all, string(record.Data))
	}
	return all, nil
}

// together runs subtests at once. They mostly wait, and t.Parallel would hold
// them to the number of cores.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, test) })
	}
	running.Wait()
}

// converse keeps conversations going, with the default settings, through so many
// calls of fault as -failovers says. None may fail, and each must still be whole
// at the end. The stores should be on different clients, as in two processes.
func converse(t *testing.T, writing, reading stream.Store, fault func(n int)) {
	const lines = 12
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	var finished [lines]atomic.Int64
	for line := range lines {
		running.Go(func() {
			for n := int64(0); ctx.Err() == nil; n = finished[line].Add(1) {
				if err := (conversation{line, n}).hold(t.Context(), writing, reading); err != nil {
					t.Error(err)
					stop()
					return
				}
			}
		})
	}
	everyLineAdvances := func() {
		for line := range lines {
			for before := finished[line].Load(); finished[line].Load() == before && ctx.Err() == nil; {
				time.Sleep(10 * time.Millisecond)
			}
		}
	}
	everyLineAdvances()
	for n := 0; n < *failovers && ctx.Err() == nil; n++ {
		fault(n)
		everyLineAdvances()
	}
	stop()
	running.Wait()

	total := 0
	for line := range lines {
		for n := range finished[line].Load() {
			c := conversation{line, n}
			if err := c.check(texts(stream.Read(t.Context(), reading, c.name(), stream.Oldest()))); err != nil {
				t.Fatalf("at the end: %v", err)
			}
			total += len(c.tokens())
		}
	}
	t.Logf("%d records through %d failovers", total, *failovers)
}

// A conversation is the nth on a line. Lines differ in its length, so that a
// fault meets first appends, later ones and seals.
type conversation struct {
	line int
	n    int64
}

func (c conversation) name() string { return fmt.Sprintf("%d-%d", c.line, c.n) }

func (c conversation) tokens() (all []string) {
	for i := range 5 + 5*c.line {
		all = append(all, c.name()+":"+strconv.Itoa(i))
	}
	return all
}

func (c conversation) check(got []string, err error) error {
	if want := c.tokens(); err != nil || !slices.Equal(got, want) {
		return fmt.Errorf("conversation %s gave %d of its %d tokens, %q, and the error %w", c.name(), len(got), len(want), got, err)
	}
	return nil
}

func (c conversation) hold(ctx context.Context, writing, reading stream.Store) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	followed := make(chan error, 1)
	go func() { followed <- c.check(texts(stream.Follow(ctx, reading, c.name(), stream.Oldest()))) }()

	p, err := stream.NewPublisher(writing, c.name(), stream.Text, stream.Config{})
	if err != nil {
		return err
	}
	for _, token := range c.tokens() {
		time.Sleep(20 * time.Millisecond)
		err = errors.Join(err, p.Push(ctx, token))
	}
	if err := errors.Join(err, p.Seal(ctx)); err != nil {
		return err
	}
	return <-followed
}
