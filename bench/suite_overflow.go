package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/sheaf/sheaf"
)

func overflowSuite() suite {
	s := suite{
		name:  "overflow",
		about: "`Add` of an int64 under two settings of `Overflow`, both with a `MaxQueued` so large that nothing waits or is shed.",
	}
	// A shed item would not reach the tally, and so would fail the run.
	const roomy = 1 << 30
	entrants := againstRivals(
		buffer("Block", sheaf.Config[int64]{MaxQueued: roomy}),
		buffer("DropOldest", sheaf.Config[int64]{MaxQueued: roomy, Overflow: sheaf.DropOldest}),
	)
	for _, producers := range addProducers {
		s.rows = append(s.rows, int64Load(100, producers).row(entrants...))
	}
	return s
}

func shedSuite() suite {
	s := suite{
		name: "shed",
		about: "An `Add` that sheds, with a held handler, a full backlog, no `OnDrop` and a logger that discards. " +
			"Block is the ordinary add, with a handler that keeps up.",
	}
	for _, producers := range addProducers {
		l := int64Load(100, producers)
		r := l.row(buffer("Block", sheaf.Config[int64]{}))
		r.contenders = append(r.contenders,
			contender{"DropOldest", fillTheTime, shedding(l, sheaf.DropOldest)},
			contender{"DropNewest", fillTheTime, shedding(l, sheaf.DropNewest)},
		)
		s.rows = append(s.rows, r)
	}
	return s
}

func shedding(l load[int64], overflow sheaf.Overflow) runner {
	return func(n int) (float64, error) {
		ctx := context.Background()
		held, release := make(chan struct{}), make(chan struct{})
		announce := sync.OnceFunc(func() { close(held) })
		handled := 0
		b, err := sheaf.New(func(_ context.Context, batch []int64) error {
			announce()
			<-release
			handled += len(batch)
			return nil
		}, sheaf.Config[int64]{
			MaxSize: l.size, MaxWait: maxWait, MaxQueued: backlog,
			Overflow: overflow, Logger: slog.New(slog.DiscardHandler),
		})
		must(err)
		must(b.AddAll(ctx, make([]int64, l.size)...))
		<-held
		must(b.AddAll(ctx, make([]int64, backlog)...))

		// The adds go through the same indirect call as those that they are compared with.
		full := batcher[int64]{add: func(item int64) {
			if err := b.Add(ctx, item); err != nil {
				panic(err)
			}
		}}
		start, err := inParallel(l.producers, n, func(from, to int) error {
			l.feed(full, l.kind.stock, from, to)
			return nil
		})
		ns := nsEach(start, n)

		close(release)
		err = errors.Join(err, b.Close(ctx))
		return ns, errors.Join(err, expect("items", handled, l.size+backlog), expect("shed items", int(b.Stats().Dropped), n))
	}
}
