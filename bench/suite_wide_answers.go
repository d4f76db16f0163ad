package main

import (
	"context"
	"fmt"

	"github.com/sheaf/sheaf"
)

type doubler = *sheaf.Batcher[int, int]

func answerTrials() []row {
	ctx := context.Background()
	submit := func(submit func(doubler, int) (sheaf.Result[int], error)) func(doubler, []int) []sheaf.Result[int] {
		return func(b doubler, keys []int) []sheaf.Result[int] {
			results := make([]sheaf.Result[int], len(keys))
			for i, key := range keys {
				var err error
				results[i], err = submit(b, key)
				must(err)
			}
			return results
		}
	}
	each := submit(func(b doubler, key int) (sheaf.Result[int], error) { return b.Submit(ctx, key) })
	all := func(b doubler, keys []int) []sheaf.Result[int] {
		results, err := b.SubmitAll(ctx, keys...)
		must(err)
		return results
	}
	wait := func(r sheaf.Result[int]) int { return answered(r.Wait(ctx)) }
	done := func(r sheaf.Result[int]) int {
		<-r.Done()
		return wait(r)
	}
	do := func(b doubler) loader { return loader{do: func(key int) int { return answered(b.Do(ctx, key)) }} }
	doNow := func(b doubler) loader { return loader{do: func(key int) int { return answered(b.DoNow(ctx, key)) }} }
	return []row{
		answerTrial("Do", 7, 200, 1, 7000, do),
		answerTrial("Submit 999, Wait", oddSize, 17, 999, 34_000, inGroups(each, wait)),
		answerTrial("Submit 700, Wait", 7, 3, 700, 10_000, inGroups(each, wait)),
		answerTrial("Submit 999, Done", oddSize, 3, 999, 30_000, inGroups(each, done)),
		answerTrial("TrySubmit 999, Wait", oddSize, 3, 999, 30_000, inGroups(submit(doubler.TrySubmit), wait)),
		answerTrial("SubmitAll 4995, Wait", oddSize, 3, 4995, 29_000, inGroups(all, wait)),
		trial("DoNow callers=3", 4000, loads(overBatcher(doNow), oddSize, 3, 1), floor("hand-off", timeHandOff)),
		trial("DoNow callers=200", 10_000, loads(overBatcher(doNow), oddSize, 200, 1), floor("hand-off", timeHandOff)),
	}
}

func answerTrial(label string, size, callers, atOnce, usual int, use func(doubler) loader) row {
	return trial(fmt.Sprintf("%s size=%d callers=%d", label, size, callers), usual, loads(overBatcher(use), size, callers, atOnce),
		floor("channel", loads(startChannelLoader, size, callers, atOnce)),
		rival("dataloadgen", loads(startDataloadgen, size, callers, atOnce)))
}

func loads(start func(size int) loader, size, callers, atOnce int) runner {
	return func(n int) (figures, error) { return timeLoads(start(size), callers, atOnce, n) }
}

func overBatcher(use func(doubler) loader) func(size int) loader {
	return func(size int) loader {
		b, err := sheaf.NewBatcher(func(_ context.Context, keys []int) ([]int, error) { return doubles(keys), nil },
			sheaf.Config[int]{MaxSize: size, MaxWait: loadWait})
		must(err)
		return use(b)
	}
}

func inGroups(submit func(doubler, []int) []sheaf.Result[int], await func(sheaf.Result[int]) int) func(doubler) loader {
	return func(b doubler) loader {
		return loader{many: func(from, to int) (sum int) {
			keys := make([]int, to-from)
			for i := range keys {
				keys[i] = from + i
			}
			for _, r := range submit(b, keys) {
				sum += await(r)
			}
			return sum
		}}
	}
}
