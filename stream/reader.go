package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream/internal/hint"
)

// A Record is one value of a stream, as its codec encoded it. Data is the
// caller's to keep.
type Record struct {
	Offset int64
	Data   []byte
	Cursor Cursor // for resuming after this record
}

// Read yields the records from a position to the stream's present end, and then
// ErrAborted if it had been aborted. A missing stream gives ErrNotFound, and a
// record that retention has removed ErrTrimmed. A storage error is retried for
// two minutes. Any error ends the iteration.
func Read(ctx context.Context, store Store, name string, from Position) iter.Seq2[Record, error] {
	return iterate(ctx, reader{store: store, name: name, trail: trail{from: from}})
}

// Follow is like Read, but waits for the stream to be made and for more records,
// until the stream ends or ctx does. If the stream expires it gives ErrExpired,
// and if it loses what it has shown, ErrLost.
func Follow(ctx context.Context, store Store, name string, from Position) iter.Seq2[Record, error] {
	return iterate(ctx, reader{store: store, name: name, trail: trail{from: from, follow: true}})
}

func iterate(ctx context.Context, start reader) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		r := start
		if err := r.run(ctx, yield); err != nil {
			yield(Record{}, fmt.Errorf("reading stream %q: %w", r.name, err))
		}
	}
}

const (
	pageLimit    = 1000
	pollInterval = time.Second // for expiry, and for signals that a store lost

	// resendTime is how long a publisher may take to come back with an append
	// that a failover has dropped.
	resendTime = defaultTimeout + 2*longestPause
)

var readerPatience = Config{
	RetryFor: defaultRetryFor, Timeout: defaultTimeout, Retry: backoff.Policy{Initial: firstPause, Max: longestPause},
}

type reader struct {
	store Store
	name  string
	trail

	changed <-chan struct{}
	poll    *time.Timer
}

func (r *reader) run(ctx context.Context, yield func(Record, error) bool) error {
	if err := errors.Join(r.begin(), checkSource(r.store, r.name)); err != nil {
		return err
	}
	if r.follow {
		r.changed, r.poll = r.store.Watch(ctx, r.name), time.NewTimer(pollInterval)
		defer r.poll.Stop()
	}
	for {
		page, err := r.fetch(ctx)
		if err != nil {
			return err
		}
		r.enter(page)
		runs := page.Runs
		for _, data := range page.Records {
			if r.next > r.end {
				break
			}
			if !yield(r.step(data, &runs), nil) {
				return nil
			}
		}
		if r.next <= r.end {
			continue
		}
		if !r.follow || page.Sealed {
			return r.aborted
		}
		r.pinned = true
		if err := r.wait(ctx); err != nil {
			return err
		}
	}
}

// wait returns when the stream may have changed.
func (r *reader) wait(ctx context.Context) error {
	r.poll.Reset(pollInterval)
	select {
	case <-r.changed:
	case <-r.poll.C:
	case <-ctx.Done():
		return cause.Ended(ctx)
	}
	return nil
}

// fetch returns the page at r.next, if it follows on from what was read before.
func (r *reader) fetch(ctx context.Context) (Page, error) {
	if r.follow {
		// This page may be second hand, so only the store's own word ends the loop.
		page, err := r.read(hint.Following.Give(ctx))
		if err != nil || r.check(page) == nil {
			return page, err
		}
	}
	var deadline time.Time
	for {
		page, err := r.read(ctx)
		if err != nil {
			return Page{}, err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(resendTime)
		}
		if err := r.check(page); err == nil || !r.mayBeResent(page) || !time.Now().Before(deadline) {
			return page, err
		}
		if err := r.wait(ctx); err != nil {
			return Page{}, err
		}
	}
}

// read returns the page at r.next, or a zero one for a stream that is missing.
func (r *reader) read(ctx context.Context) (Page, error) {
	from, limit := r.next, pageLimit
	if from == 0 {
		from, limit = 1, 0
	}
	p := patience{cfg: &readerPatience}
	page, err := backoff.Do(ctx, p.cfg.pacing(), func(ctx context.Context) (page Page, err error) {
		err = p.attempt(ctx, func(ctx context.Context) error {
			page, err = r.store.Read(ctx, r.name, from, limit)
			return err
		})
		return page, err
	})
	if errors.Is(err, ErrNotFound) {
		return Page{}, nil
	}
	return page, err
}
