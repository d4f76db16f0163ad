package sheaf_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sheaf/sheaf"
)

type benchBatcher = sheaf.Batcher[int, int]

// benchAnswers has callers ask a batcher for the doubles of b.N keys. The wait
// is short because the last callers must sit it out.
func benchAnswers(b *testing.B, size, callers int, ask func(batcher *benchBatcher, from, to int) error) {
	benchAnswersWith(b, sheaf.Config[int]{MaxSize: size, MaxWait: time.Millisecond}, callers, ask)
}

func benchAnswersWith(b *testing.B, cfg sheaf.Config[int], callers int, ask func(batcher *benchBatcher, from, to int) error) {
	batcher, err := sheaf.NewBatcher(func(_ context.Context, keys []int) ([]int, error) {
		answers := make([]int, len(keys))
		for i, key := range keys {
			answers[i] = 2 * key
		}
		return answers, nil
	}, cfg)
	benchOK(b, err)
	benchShare(b, callers, b.N, func(from, to int) error { return ask(batcher, from, to) })
	benchOK(b, batcher.Close(b.Context()))
	benchEqual(b, "delivered keys", batcher.Stats().Delivered, int64(b.N))
}

// benchAsk asks for one key at a time.
func benchAsk(ctx context.Context, do func(context.Context, int) (int, error), from, to int) error {
	for key := from; key < to; key++ {
		answer, err := do(ctx, key)
		if err != nil {
			return err
		}
		if answer != 2*key {
			return fmt.Errorf("key %d got the answer %d", key, answer)
		}
	}
	return nil
}

func benchDo(batcher *benchBatcher, from, to int) error {
	return benchAsk(context.Background(), batcher.Do, from, to)
}

func BenchmarkDo(b *testing.B) {
	benchEach(b, "callers", []int{64, 1024}, func(b *testing.B, callers int) { benchAnswers(b, 64, callers, benchDo) })
}

// BenchmarkDoCancellable gives each caller a context of its own, as a server's requests have.
func BenchmarkDoCancellable(b *testing.B) {
	benchEach(b, "callers", []int{64, 1024}, func(b *testing.B, callers int) {
		benchAnswers(b, 64, callers, func(batcher *benchBatcher, from, to int) error {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			return benchAsk(ctx, batcher.Do, from, to)
		})
	})
}

func BenchmarkDoInSmallBatches(b *testing.B) { benchAnswers(b, 7, 200, benchDo) }

func BenchmarkDoAlone(b *testing.B) { benchAnswersWith(b, sheaf.Config[int]{}, 1, benchDo) }

func BenchmarkDoNow(b *testing.B) {
	benchEach(b, "callers", []int{3, 200}, func(b *testing.B, callers int) {
		benchAnswers(b, benchSize, callers, func(batcher *benchBatcher, from, to int) error {
			return benchAsk(context.Background(), batcher.DoNow, from, to)
		})
	})
}

// BenchmarkSubmit has each caller submit 1000 keys before it waits for any.
func BenchmarkSubmit(b *testing.B) {
	ctx := context.Background()
	type result = sheaf.Result[int]
	oneByOne := func(submit func(*benchBatcher, int) (result, error)) benchSubmitter {
		return func(batcher *benchBatcher, keys []int) (results []result, err error) {
			results = make([]result, len(keys))
			for i := 0; i < len(keys) && err == nil; i++ {
				results[i], err = submit(batcher, keys[i])
			}
			return results, err
		}
	}
	submit := oneByOne(func(batcher *benchBatcher, key int) (result, error) { return batcher.Submit(ctx, key) })
	submitAll := func(batcher *benchBatcher, keys []int) ([]result, error) { return batcher.SubmitAll(ctx, keys...) }
	wait := func(r result) (int, error) { return r.Wait(ctx) }
	done := func(r result) (int, error) {
		<-r.Done()
		return r.Wait(ctx)
	}
	b.Run("calls=Submit,Wait", benchGroups(submit, wait))
	b.Run("calls=Submit,Done", benchGroups(submit, done))
	b.Run("calls=TrySubmit,Wait", benchGroups(oneByOne((*benchBatcher).TrySubmit), wait))
	b.Run("calls=SubmitAll,Wait", benchGroups(submitAll, wait))
}

type benchSubmitter func(batcher *benchBatcher, keys []int) ([]sheaf.Result[int], error)

func benchGroups(submit benchSubmitter, await func(sheaf.Result[int]) (int, error)) func(*testing.B) {
	const group = 1000 // eight of them fit the backlog, so TrySubmit is never refused
	ask := func(batcher *benchBatcher, from, to int) error {
		room := make([]int, group)
		for ; from < to; from += group {
			keys := room[:min(group, to-from)]
			for i := range keys {
				keys[i] = from + i
			}
			results, err := submit(batcher, keys)
			if err != nil {
				return err
			}
			for i, key := range keys {
				if answer, err := await(results[i]); err != nil || answer != 2*key {
					return fmt.Errorf("key %d got the answer %d and the error %w", key, answer, err)
				}
			}
		}
		return nil
	}
	return func(b *testing.B) {
		benchEach(b, "callers", []int{1, 8}, func(b *testing.B, callers int) { benchAnswers(b, benchSize, callers, ask) })
	}
}
