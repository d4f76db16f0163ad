package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/cause"
)

// A Record is one value of a stream, as its codec encoded it. Data is the
// caller's to keep.
type Record struct {
	Offset int64
	Data   []byte
}

// A Position says where reading begins. It is applied when the iteration starts.
// The zero Position is Oldest.
type Position struct {
	anchor anchor
	n      int64
}

type anchor int

const (
	oldest anchor = iota
	atOffset
	beforeEnd
)

// Oldest is the first record that the store still has.
func Oldest() Position { return Position{} }

// At is the record with the given offset, from 1. To resume, pass the last
// offset seen plus one.
func At(offset int64) Position { return Position{atOffset, offset} }

// End is the next record to be appended.
func End() Position { return Last(0) }

// Last is the nth record from the end, or the oldest if there are fewer.
func Last(n int64) Position { return Position{beforeEnd, n} }

// Read yields the records from a position to the stream's present end. A missing
// stream gives ErrNotFound, and a record that retention has removed ErrTrimmed.
// A storage error is retried for two minutes. Any error ends the iteration.
func Read(ctx context.Context, store Store, name string, from Position) iter.Seq2[Record, error] {
	return iterate(ctx, reader{store: store, name: name, from: from})
}

// Follow is like Read, but waits for the stream to be made and for more records,
// until the stream is sealed or ctx ends. If the stream expires it gives
// ErrExpired, and if it goes back behind what it has shown, ErrLost.
func Follow(ctx context.Context, store Store, name string, from Position) iter.Seq2[Record, error] {
	return iterate(ctx, reader{store: store, name: name, from: from, follow: true})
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
)

var readerPatience = Config{
	RetryFor: defaultRetryFor, Timeout: defaultTimeout, Retry: backoff.Policy{Initial: firstPause, Max: longestPause},
}

type reader struct {
	store  Store
	name   string
	from   Position
	follow bool

	next   int64 // 0 until the position is known
	pinned bool  // skipping next would be a gap
	id     string
	end    int64 // the highest seen when following, and otherwise the first
}

func (r *reader) run(ctx context.Context, yield func(Record, error) bool) error {
	if err := r.begin(); err != nil {
		return err
	}
	var changed <-chan struct{}
	if r.follow {
		changed = r.store.Watch(ctx, r.name)
	}
	for {
		page, err := r.fetch(ctx)
		if err != nil {
			return err
		}
		for _, data := range page.Records {
			if !r.follow && r.next > r.end || !yield(Record{r.next, data}, nil) {
				return nil
			}
			r.next++
		}
		if r.next <= r.end {
			continue
		}
		if !r.follow || page.Sealed {
			return nil
		}
		r.pinned = true
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return cause.Ended(ctx)
		}
	}
}

func (r *reader) begin() error {
	switch {
	case r.from.anchor == oldest:
		r.next = 1
	case r.from.anchor == atOffset && r.from.n < 1:
		return fmt.Errorf("%w: offsets count from 1, not %d", ErrInvalid, r.from.n)
	case r.from.anchor == atOffset:
		r.next, r.pinned = r.from.n, true
	case r.from.n < 0:
		return fmt.Errorf("%w: Last(%d) is negative", ErrInvalid, r.from.n)
	}
	return checkSource(r.store, r.name)
}

// fetch reads the page at r.next, and checks that it follows on from the last.
func (r *reader) fetch(ctx context.Context) (Page, error) {
	page, err := r.read(ctx)
	missing := errors.Is(err, ErrNotFound)
	switch {
	case r.id != "" && (missing || err == nil && page.ID != r.id):
		return Page{}, ErrExpired
	case missing && r.follow:
		r.next = max(r.next, 1)
		return Page{}, nil
	case err != nil:
		return Page{}, err
	case page.Last < r.end:
		return Page{}, fmt.Errorf("%w: the stream had reached offset %d, and now ends at %d", ErrLost, r.end, page.Last)
	}
	if r.id == "" || r.follow || !r.pinned {
		r.id, r.end = page.ID, page.Last
	}
	switch {
	case r.next == 0:
		r.next = max(page.Last-r.from.n+1, page.First)
	case r.next < page.First && r.pinned:
		return Page{}, fmt.Errorf("%w: offset %d is gone, and the oldest is %d", ErrTrimmed, r.next, page.First)
	case r.next < page.First:
		r.next = page.First
	case r.next <= page.Last && len(page.Records) == 0:
		return Page{}, fmt.Errorf("%w: the store did not return offset %d", ErrFormat, r.next)
	default:
		r.pinned = true
	}
	return page, nil
}

func (r *reader) read(ctx context.Context) (Page, error) {
	from, limit := r.next, pageLimit
	if from == 0 {
		from, limit = 1, 0
	}
	p := patience{cfg: &readerPatience}
	return backoff.Do(ctx, p.cfg.pacing(), func(ctx context.Context) (page Page, err error) {
		err = p.attempt(ctx, func(ctx context.Context) error {
			page, err = r.store.Read(ctx, r.name, from, limit)
			return err
		})
		return page, err
	})
}
