package stream_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sheaf/sheaf/stream"
)

func TestPrefixSurvivesAnyFault(t *testing.T) {
	for seed := range uint64(600) {
		scenario(t, fmt.Sprint("seed ", seed), func(r *rig) { publishAtRandom(r, seed) })
	}
}

// moment is from a coarse grid, so that events often fall on the same instant.
func moment(random *rand.Rand) time.Duration {
	return time.Duration(random.IntN(4)) * 50 * time.Millisecond
}

// flaky fails in each way that a remote store can.
func (r *rig) flaky(random *rand.Rand) appendFunc {
	return func(ctx context.Context, a stream.Append) (int64, error) {
		fault, delay := random.IntN(60), moment(random)
		switch {
		case fault < 6:
			return r.loseReply(ctx, a)
		case fault < 12: // lands late, perhaps after its own repeat
			a.Records = slices.Clone(a.Records)
			time.AfterFunc(delay, func() { _, _ = r.land(ctx, a) })
			return 0, errDown
		case fault < 16:
			return 0, stream.ErrNotWritten
		case fault < 18:
			return hang(ctx, a)
		case fault == 18:
			return 0, stream.ErrFormat
		case fault < 40:
			time.Sleep(delay)
		}
		return r.land(ctx, a)
	}
}

func runPump(ctx context.Context, p *publisher) {
	for {
		batch, err := p.Take(ctx)
		if err != nil || p.Write(ctx, batch.ID, encode(batch.Values...)) != nil {
			return
		}
	}
}

func publishAtRandom(r *rig, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	r.limits.Records, r.onAppend = 1+random.IntN(4), r.flaky(rand.New(rand.NewPCG(seed, 2)))
	cfg := stream.Config{MaxSize: 1 + random.IntN(6), MaxQueued: 8, Timeout: 200 * time.Millisecond, RetryFor: 400 * time.Millisecond}
	var others sync.WaitGroup
	var p *publisher
	if random.IntN(2) == 0 {
		p = r.publisher(verbatim, cfg)
	} else {
		p = r.publisher(nil, cfg)
		others.Go(func() { runPump(r.ctx, p) })
	}
	for range 1 + random.IntN(2) {
		wait, grace, free := 8*moment(random)+moment(random), moment(random), random.IntN(3) == 0
		others.Go(func() {
			if time.Sleep(wait); free {
				p.Free()
			} else {
				_ = p.Close(r.within(grace)) // the last Flush has the outcome
			}
		})
	}

	var pushed []string
	for range 20 {
		values := make([]string, 1+random.IntN(3))
		for i := range values {
			values[i] = strconv.Itoa(len(pushed) + i + 1)
		}
		if p.Push(r.within(moment(random)), values...) == nil {
			pushed = append(pushed, values...)
		}
		if random.IntN(3) == 0 {
			receipt, err := p.Flush(r.within(moment(random)))
			r.agrees(receipt, err, pushed)
		}
	}
	others.Wait()
	receipt, err := p.Flush(r.ctx)
	r.agrees(receipt, err, pushed)

	sleep(time.Minute)
	log := strings.Fields(r.log())
	if n := int64(len(log)); n != receipt.LastOffset && n != receipt.LastOffset+receipt.InDoubt {
		r.Errorf("the stream has %d records, but the receipt is %+v", n, receipt)
	}
	r.holds(strings.Join(pushed[:min(len(log), len(pushed))], " "))
	r.unwritten(p, strings.Join(pushed[receipt.LastOffset:], " "))
	again, _ := p.Flush(r.ctx)
	equal(r, again, receipt)
}

// agrees checks the receipt of a stream's only publisher.
func (r *rig) agrees(receipt stream.Receipt, err error, pushed []string) {
	r.Helper()
	page, readErr := r.Read(r.ctx, name, 1, 0)
	if !errors.Is(readErr, stream.ErrNotFound) {
		r.is(readErr, nil)
	}
	if receipt.LastOffset+receipt.Unwritten != int64(len(pushed)) || receipt.LastOffset > page.Last ||
		receipt.InDoubt > receipt.Unwritten || err == nil && receipt.Unwritten > 0 {
		r.Errorf("got %+v and error %v, with %d pushed and %d stored", receipt, err, len(pushed), page.Last)
	}
}
