package main

import (
	"fmt"
	"sync/atomic"
)

func answersSuite() suite {
	return suite{
		name:  "answers",
		about: "A call that waits for its own answer. The libraries have their caches off. channel is hand-written, with one channel a batch.",
		rows: []row{
			answersRow("Do", 64, 64, 1),
			answersRow("Do", 64, 1024, 1),
			answersRow("Submit 1000, Wait", 100, 1, 1000),
			answersRow("Submit 1000, Wait", 100, 8, 1000),
		},
	}
}

// answersRow has each caller ask for so many keys at a time.
func answersRow(label string, size, callers, atOnce int) row {
	enter := func(name string, start func(size int) loader) contender {
		return contender{name, fillTheTime, func(n int) (float64, error) { return timeLoads(start(size), callers, atOnce, n) }}
	}
	return row{fmt.Sprintf("%s size=%d callers=%d", label, size, callers), []contender{
		enter("sheaf", startBatcher),
		enter("dataloadgen", startDataloadgen),
		enter("dataloader", startDataloader),
		enter("channel", startChannelLoader),
	}}
}

func timeLoads(l loader, callers, atOnce, n int) (float64, error) {
	n = (n/(callers*atOnce) + 1) * callers * atOnce // so that all callers end together
	var total atomic.Int64
	start, err := inParallel(callers, n, func(from, to int) error {
		sum := 0
		for key := from; key < to; key += atOnce {
			if atOnce == 1 {
				sum += l.do(key)
			} else {
				sum += l.many(key, key+atOnce)
			}
		}
		total.Add(int64(sum))
		return nil
	})
	if want := int64(n) * int64(n-1); total.Load() != want {
		return 0, fmt.Errorf("the answers add up to %d, want %d", total.Load(), want)
	}
	return nsEach(start, n), err
}
