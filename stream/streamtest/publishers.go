package streamtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/stream"
)

var publisherChecks = []check{
	{name: "CodecRunsOnceDespiteLostReplies", run: lostReplies},
	{name: "SealedStreamFailsThePublisher", run: publishToSealed},
	{name: "MiscountingCodecStoresNothing", run: miscount},
	{name: "EarlierPartsStayWritten", run: failedPart},
	{name: "OversizedRecordIsNamed", run: oversized},
	{name: "PanicLeavesTheValueUnwritten", run: storePanics},
	{name: "AbandonedWriteLandsOnce", run: abandonedWrite},
	{name: "ScopeWaitsOutAnOutage", run: closingScope},
	{name: "SuccessorFences", run: successor},
	{name: "SuccessorClaimsBeforeItReads", run: claimingSuccessor},
	{name: "SeveralShareAStream", run: concurrentPublishers},
}

func verbatim(_ context.Context, values []string) ([][]byte, error) { return records(values), nil }

// publisher by default sends a batch only when it is full or flushed.
func (s *subject) publisher(store stream.Store, codec stream.Codec[string], cfg stream.Config) *stream.Publisher[string] {
	s.Helper()
	if cfg.MaxWait == 0 {
		cfg.MaxWait = time.Hour
	}
	cfg.Retry.Initial, cfg.RetryFor, cfg.Logger = time.Millisecond, patience, slog.New(slog.DiscardHandler)
	p, err := stream.NewPublisher(store, s.name, codec, cfg)
	s.is("NewPublisher", err, nil)
	s.Cleanup(p.Free)
	return p
}

// publishes pushes values and checks what Flush says. It returns the error.
func (s *subject) publishes(p *stream.Publisher[string], values []string, last, unwritten int64) error {
	s.Helper()
	s.is("Push", p.Push(s.ctx, values...), nil)
	receipt, err := p.Flush(s.ctx)
	if receipt.LastOffset != last || receipt.Unwritten != unwritten || (err == nil) != (unwritten == 0) {
		s.Fatalf("Flush: got %+v and error %v, want offset %d and %d unwritten", receipt, err, last, unwritten)
	}
	return err
}

func lostReplies(s *subject) {
	store := &faulty{Store: s.store, fault: func(n int64, send func() (int64, error)) (int64, error) {
		if last, err := send(); n > 2 {
			return last, err
		}
		return 0, errOutage
	}}
	calls := 0
	p := s.publisher(store, func(_ context.Context, values []string) ([][]byte, error) {
		calls++
		return records(strings.Fields(strings.ToUpper(strings.Join(values, " ")))), nil
	}, stream.Config{})
	s.is("Flush", s.publishes(p, []string{"a", "b", "c"}, 3, 0), nil)
	s.holds("A", "B", "C")
	if calls != 1 {
		s.Fatalf("the codec ran %d times, want once", calls)
	}
}

func publishToSealed(s *subject) {
	s.is("Seal", s.publisher(s.store, verbatim, stream.Config{}).Seal(s.ctx), nil)
	p := s.publisher(s.store, verbatim, stream.Config{})
	s.is("Flush", s.publishes(p, []string{"a", "b"}, 0, 2), stream.ErrSealed)
	s.is("Push", p.Push(s.ctx, "c"), stream.ErrSealed)
	s.holds()
}

func miscount(s *subject) {
	p := s.publisher(s.store, func(context.Context, []string) ([][]byte, error) {
		return records([]string{"a", "a"}), nil
	}, stream.Config{})
	_ = s.publishes(p, []string{"a"}, 0, 1)
	s.isMissing()
}

func failedPart(s *subject) {
	size := min(s.limits().Bytes/3, s.limits().RecordBytes, 1_400_000)
	store := &faulty{Store: s.store, fault: func(n int64, send func() (int64, error)) (int64, error) {
		if n == 2 {
			return 0, backoff.Permanent(errOutage)
		}
		return send()
	}}
	values := []string{strings.Repeat("a", size), strings.Repeat("b", size), strings.Repeat("c", size)}
	p := s.publisher(narrowed{store, stream.Limits{Records: 3, RecordBytes: size, Bytes: 3*size - 1}}, verbatim, stream.Config{})
	s.is("Flush", s.publishes(p, values, 2, 1), errOutage)
	s.holds(values[:2]...)
}

func oversized(s *subject) {
	limit := s.limits().RecordBytes
	err := s.publishes(s.publisher(s.store, verbatim, stream.Config{}), []string{"a", strings.Repeat("x", limit+1), "b"}, 1, 2)
	s.is("Flush", err, stream.ErrTooLarge)
	if text := err.Error(); !strings.Contains(text, fmt.Sprint(limit)) || !strings.Contains(text, fmt.Sprint(limit+1)) {
		s.Fatalf("error %q lacks the size %d or the limit %d", text, limit+1, limit)
	}
	s.holds("a")
}

func storePanics(s *subject) {
	store := &faulty{Store: s.store, fault: func(int64, func() (int64, error)) (int64, error) { panic(errOutage) }}
	_ = s.publishes(s.publisher(store, verbatim, stream.Config{}), []string{"a"}, 0, 1)
	s.isMissing()
}

func abandonedWrite(s *subject) {
	store, _, restore := outage(s.store)
	p := s.publisher(store, nil, stream.Config{MaxWait: stream.NoWait})
	s.is("Push", p.Push(s.ctx, "a"), nil)
	batch, err := p.Take(s.ctx)
	s.is("Take", err, nil)
	brief, stop := context.WithTimeout(s.ctx, 20*time.Millisecond)
	defer stop()
	s.is("Write", p.Write(brief, batch.ID, records(batch.Values)), context.DeadlineExceeded)
	s.is("a second Write", p.Write(s.ctx, batch.ID, records(batch.Values)), stream.ErrPump)
	restore()
	s.is("Close", p.Close(s.ctx), nil)
	s.holds("a")
}

func closingScope(s *subject) {
	store, noticed, restore := outage(s.store)
	p := s.publisher(store, verbatim, stream.Config{})
	var scope sheaf.Scope
	s.is("Scope.Add", scope.Add(p), nil)
	s.is("Push", p.Push(s.ctx, "a"), nil)
	closed := make(chan error, 1)
	go func() { closed <- scope.Close(s.ctx) }()
	select {
	case <-noticed:
	case err := <-closed:
		s.Fatalf("the scope closed without an append: %v", err)
	}
	s.is("Push", p.Push(s.ctx, "b"), sheaf.ErrClosed)
	restore()
	s.is("Scope.Close", <-closed, nil)
	s.holds("a")
}

func successor(s *subject) {
	old := s.publisher(s.store, verbatim, stream.Config{Producer: "p", Epoch: 1})
	s.is("Flush", s.publishes(old, []string{"a"}, 1, 0), nil)
	next := s.publisher(s.store, verbatim, stream.Config{Producer: "p", Epoch: 2})
	s.is("Flush", s.publishes(next, []string{"b"}, 2, 0), nil)
	s.is("Flush", s.publishes(old, []string{"c"}, 1, 1), stream.ErrFenced)
	s.holds("a", "b")
}

func claimingSuccessor(s *subject) {
	paused := s.publisher(s.store, verbatim, stream.Config{Producer: "p", Epoch: 1})
	s.is("Flush", s.publishes(paused, []string{"a"}, 1, 0), nil)
	next := s.publisher(s.store, verbatim, stream.Config{Producer: "p", Epoch: 2})
	if last, err := next.Claim(s.ctx); last != 1 || err != nil {
		s.Fatalf("Claim: got offset %d and error %v, want offset 1", last, err)
	}
	s.is("Flush", s.publishes(paused, []string{"b"}, 1, 1), stream.ErrFenced)
	s.is("Flush", s.publishes(next, []string{"b"}, 2, 0), nil)
	s.is("Seal", next.Seal(s.ctx), nil)
	s.holds("a", "b")
}

func concurrentPublishers(s *subject) {
	const each = 200
	follower := s.follow(stream.Oldest())
	publishers := make([]*stream.Publisher[string], 4)
	for i := range publishers {
		publishers[i] = s.publisher(s.store, verbatim, stream.Config{MaxSize: 5 + i, MaxWait: stream.NoWait})
	}
	receipts, errs := make([]stream.Receipt, len(publishers)), make([]error, len(publishers))
	var running sync.WaitGroup
	for i, p := range publishers {
		running.Go(func() {
			for _, n := range numbers(1, each) {
				if errs[i] = p.Push(s.ctx, fmt.Sprint(i, ":", n)); errs[i] != nil {
					return
				}
			}
			receipts[i], errs[i] = p.Flush(s.ctx)
		})
	}
	running.Wait()
	s.is("publishing", errors.Join(errs...), nil)
	s.is("Seal", publishers[0].Seal(s.ctx), nil)

	log := s.read(stream.Oldest())
	s.is("reading", log.err, nil)
	(<-follower).is(s, nil, 1, log.texts...)
	for i, receipt := range receipts {
		var own []string
		var last int64
		for at, text := range log.texts {
			if n, ok := strings.CutPrefix(text, fmt.Sprint(i, ":")); ok {
				own, last = append(own, n), int64(at+1)
			}
		}
		if !slices.Equal(own, numbers(1, each)) || receipt != (stream.Receipt{LastOffset: last}) {
			s.Errorf("publisher %d has %+v; of its %d values the stream has %s, up to offset %d", i, receipt, each, abridge(own), last)
		}
	}
}
