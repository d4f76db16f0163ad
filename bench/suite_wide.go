package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/otelsheaf"
)

// oddSize is the batch size of the rows that name none.
const oddSize = 333

func init() {
	register(suite{
		name: "wide",
		about: "Each way in, in shapes that the other suites do not use, with a usual number of items and with ten times as many. " +
			"Floors and rivals do the larger volume. Batches hold 333 int64s unless the row says otherwise.",
		columns: trialColumns,
		rows:    slices.Concat(addTrials(), fullTrials(), answerTrials(), keyedTrials(), failureTrials(), streamTrials()),
	})
}

func addTrials() []row {
	plain := buffer[int64]("sheaf")
	observed := buffer("sheaf", func(cfg *sheaf.Config[int64], _ *tally[int64]) {
		observer, err := otelsheaf.New("bench", otelsheaf.Config{
			MeterProvider: metricnoop.NewMeterProvider(), TracerProvider: tracenoop.NewTracerProvider(),
		})
		must(err)
		cfg.Observer = observer
	})
	ints := func(label string, size, producers int) load[int64] {
		return load[int64]{label, int64s, size, producers, addEach[int64]}
	}
	slow := int64s
	slow.sum = func(batch []int64) uint64 { return slowly(int64s.sum, batch) }
	slow.sumBoxed = func(batch []any) uint64 { return slowly(int64s.sumBoxed, batch) }
	return []row{
		ints("Add", 7, 3).trial(40_000, plain),
		ints("Add", 7, 200).trial(30_000, plain),
		ints("Add", oddSize, 17).trial(100_000, plain),
		ints("Add", 25_000, 3).trial(200_000, plain),
		ints("Add", 25_000, 200).trial(100_000, plain),
		load[triple]{"Add 24-byte", triples, oddSize, 3, addEach[triple]}.trial(80_000, buffer[triple]("sheaf")),
		load[kibibyte]{"Add 1 KiB", kibibytes, 7, 3, addEach[kibibyte]}.trial(8000, buffer[kibibyte]("sheaf")),
		load[kibibyte]{"Add 1 KiB", kibibytes, oddSize, 17, addEach[kibibyte]}.trial(8000, buffer[kibibyte]("sheaf")),
		ints("Add, Observer", 7, 3).trial(30_000, observed),
		ints("Add, Observer", oddSize, 17).trial(100_000, observed),
		load[int64]{"Add, slow handler", slow, oddSize, 200, addEach[int64]}.trial(20_000, plain),
		ints("TryAdd", oddSize, 3).trial(100_000, entrant[int64]{start: startTrying}),
		load[int64]{"AddAll of 3", int64s, oddSize, 17, addGroupsOf(3)}.trial(100_000, plain),
		load[int64]{"AddAll of 5000", int64s, 7, 3, addGroupsOf(5000)}.trial(40_000, plain),
		load[int64]{"AddAll of 5000", int64s, 25_000, 17, addGroupsOf(5000)}.trial(150_000, plain),
		load[int64]{"Add+Flush", int64s, oddSize, 17, addAndFlush[int64]}.flushTrial(5000),
		load[int64]{"Add+Flush", int64s, oddSize, 200, addAndFlush[int64]}.flushTrial(5000),
	}
}

// slowly spins for 50 µs, since a sleep that short would take far longer.
func slowly[T any](sum func([]T) uint64, batch []T) uint64 {
	for start := time.Now(); ; {
		if time.Since(start) >= 50*time.Microsecond {
			return sum(batch)
		}
	}
}

// trial sets own against the mutex and the two libraries that lead the add suite.
func (l load[T]) trial(usual int, own entrant[T]) row {
	others := slices.DeleteFunc(againstRivals[T](), func(e entrant[T]) bool {
		return !slices.Contains([]string{"mutex", "projectdiscovery", "go-zero"}, e.name)
	})
	return trial(l.name(), usual, l.runner(own), enter(others, l.kind, l.size, l.time)...)
}

// flushTrial has no library in it, for none keeps its batches in order under concurrent flushes.
func (l load[T]) flushTrial(usual int) row {
	return trial(l.name(), usual, l.runner(buffer[T]("sheaf")), floor("mutex", l.runner(mutexEntrant[T]())))
}

func (l load[T]) runner(e entrant[T]) runner {
	return enter([]entrant[T]{e}, l.kind, l.size, l.time)[0].run
}

func addGroupsOf(group int) func(batcher[int64], *[stockSize]int64, int, int) {
	repeated := slices.Repeat(int64s.stock[:], group/stockSize+2)
	return func(b batcher[int64], stock *[stockSize]int64, from, to int) {
		if b.addAll == nil {
			addEach(b, stock, from, to)
			return
		}
		for ; from < to; from += group {
			b.addAll(repeated[from%stockSize:][:min(group, to-from)])
		}
	}
}

// startTrying falls back on Add when TryAdd is refused.
func startTrying(size int, t *tally[int64]) batcher[int64] {
	ctx := context.Background()
	b, err := sheaf.New(func(_ context.Context, batch []int64) error {
		t.handle(batch)
		return nil
	}, sheaf.Config[int64]{MaxSize: size, MaxWait: maxWait})
	must(err)
	return batcher[int64]{
		add: func(item int64) {
			if b.TryAdd(item) != nil {
				must(b.Add(ctx, item))
			}
		},
		finish: func() { must(b.Close(ctx)) },
	}
}

func fullTrials() []row {
	var rows []row
	for _, producers := range []int{3, 200} {
		name := func(label string) string { return fmt.Sprintf("%s producers=%d", label, producers) }
		rows = append(rows,
			trial(name("TryAdd, refused"), 100_000, whileFull(sheaf.Block, producers), floor("mutex", lockedRing(producers))),
			trial(name("DropNewest, shedding"), 40_000, whileFull(sheaf.DropNewest, producers), floor("mutex", lockedRing(producers))),
			trial(name("DropOldest, shedding"), 40_000, whileFull(sheaf.DropOldest, producers), floor("mutex", lockedRing(producers))),
		)
	}
	return rows
}

// whileFull times TryAdd on a buffer whose handler is stalled and whose backlog is full.
func whileFull(overflow sheaf.Overflow, producers int) runner {
	return func(n int) (figures, error) {
		ctx, stalled, release := context.Background(), make(chan struct{}, 1), make(chan struct{})
		var seen atomic.Int64
		b, err := sheaf.New(func(_ context.Context, batch []int64) error {
			if seen.Add(int64(len(batch))) == oddSize {
				stalled <- struct{}{}
			}
			<-release
			return nil
		}, sheaf.Config[int64]{
			MaxSize: oddSize, MaxWait: time.Hour, Overflow: overflow,
			OnDrop: func(_ context.Context, items []int64, _ error) { seen.Add(int64(len(items))) },
		})
		must(err)
		must(b.AddAll(ctx, make([]int64, oddSize)...))
		<-stalled
		must(b.AddAll(ctx, make([]int64, backlog)...))
		start := inParallel(producers, n, func(from, to int) {
			var refused int64
			for i := from; i < to; i++ {
				if b.TryAdd(int64(i)) != nil {
					refused++
				}
			}
			seen.Add(refused)
		})
		f := figures{nsPerItem: nsEach(start, n)}
		close(release)
		err = b.Close(ctx)
		if errors.Is(err, sheaf.ErrFull) {
			err = nil
		}
		stats := b.Stats()
		return f, errors.Join(err, expect("items", int(seen.Load()), oddSize+backlog+n),
			expect("refused or shed items", int(stats.Refused+stats.Dropped), n))
	}
}

// lockedRing is the least that a full backlog can do: overwrite an item and count it, under a lock.
func lockedRing(producers int) runner {
	return func(n int) (figures, error) {
		ring, count := mutexBatcher[int64]{batch: make([]int64, backlog)}, 0
		start := inParallel(producers, n, func(from, to int) {
			for i := from; i < to; i++ {
				ring.mu.Lock()
				ring.batch[count%backlog] = int64(i)
				count++
				ring.mu.Unlock()
			}
		})
		return figures{nsPerItem: nsEach(start, n)}, expect("items", count, n)
	}
}
