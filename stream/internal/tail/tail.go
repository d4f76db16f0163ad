package tail

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

const (
	// pieceLife is how long a piece shows that nothing follows it. That is less than
	// the second after which a follower polls, so that its poll reaches the server.
	pieceLife = 750 * time.Millisecond

	maxPieces = 256
	maxBytes  = 8 << 20
)

// A tail is what is known of one stream's end.
type tail struct {
	mu       sync.Mutex
	watchers map[chan struct{}]bool

	// id is what the server last answered. An announcement with another may be
	// of a namesake: Redis has one set of channels for all of its databases.
	id string

	first   int64 // retention has removed the records before it
	last    int64 // the highest offset heard of
	ended   bool  // so the server has more to say of what follows last
	wanted  int64 // the offset of the latest read
	pieces  []piece
	bytes   int
	flights map[int64]*flight // by the offset that they read from
}

// A piece is a page that followers copy from. A zero page stands for a missing stream.
type piece struct {
	stream.Page
	from    int64
	expires time.Time
}

func (p piece) end() int64 { return p.from + int64(len(p.Records)) }

// A flight is a read of the server that followers wait for together.
type flight struct {
	done    chan struct{}
	waiters int
	missed  bool // an announcement came meanwhile, and the answer may be older

	piece     piece
	err       error
	abandoned bool // the error is only that of the first caller's context
}

func newTail() *tail {
	return &tail{watchers: map[chan struct{}]bool{}, flights: map[int64]*flight{}}
}

func (t *tail) join(changed chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[changed] = true
	t.forget() // A follower must not see the stream as it was before it began.
}

func (t *tail) leave(changed chan struct{}) (remaining int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.watchers, changed)
	return len(t.watchers)
}

func (t *tail) doubt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forget()
	t.signal()
}

func (t *tail) begin(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.id = id
	t.forget()
}

func (t *tail) hear(page stream.Page) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.signal()
	if page.ID != t.id {
		t.forget()
		return
	}
	t.first, t.ended = max(t.first, page.First), page.Sealed
	for _, f := range t.flights {
		f.missed = true
	}
	t.last = max(t.last, page.Last)
	// Retention may have taken some of the append at once.
	if from := page.Last - int64(len(page.Records)) + 1; page.First <= from && from <= page.Last {
		t.keep(piece{Page: page, from: from})
	}
}

// forget leaves the flights under way to those who are already waiting for them.
func (t *tail) forget() {
	t.first, t.last, t.ended, t.pieces, t.bytes = 0, 0, false, nil, 0
	clear(t.flights)
}

func (t *tail) signal() {
	for changed := range t.watchers {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

func (t *tail) keep(p piece) {
	now := time.Now()
	p.expires = now.Add(pieceLife)
	t.bytes += frame.Size(p.Records)
	// A follower that has fallen behind would add reads just when time is short.
	spent := func(p piece) bool { return now.After(p.expires) && p.end() <= t.wanted }
	for len(t.pieces) > 0 && (len(t.pieces) >= maxPieces || t.bytes > maxBytes || spent(t.pieces[0])) {
		t.bytes -= frame.Size(t.pieces[0].Records)
		t.pieces[0], t.pieces = piece{}, t.pieces[1:]
	}
	t.pieces = append(t.pieces, p)
}

// recall finds a piece that has the record at from, or that shows there is none yet.
func (t *tail) recall(from int64) (piece, bool) {
	if from < t.first {
		return piece{}, false
	}
	for _, p := range slices.Backward(t.pieces) {
		isEnd := from == p.end() && from > t.last && (p.Sealed || !t.ended)
		if p.from <= from && from < p.end() || isEnd && time.Now().Before(p.expires) {
			p.Last = t.last // so that the follower comes back for the rest
			return p, true
		}
	}
	return piece{}, false
}

func (t *tail) read(ctx context.Context, from int64, limit int, fetch func() (stream.Page, error)) (stream.Page, error) {
	for {
		t.mu.Lock()
		t.wanted = from
		if p, ok := t.recall(from); ok {
			t.mu.Unlock()
			return p.copy(from, limit)
		}
		f := t.flights[from]
		if f == nil {
			f = &flight{done: make(chan struct{}), piece: piece{from: from}}
			t.flights[from] = f
			t.mu.Unlock()
			return t.fly(ctx, f, limit, fetch)
		}
		f.waiters++
		t.mu.Unlock()

		switch {
		case !cause.Await(ctx, f.done):
			return stream.Page{}, cause.Ended(ctx)
		case f.err == nil:
			return f.piece.copy(from, limit)
		case !f.abandoned:
			return stream.Page{}, f.err
		}
	}
}

func (t *tail) fly(ctx context.Context, f *flight, limit int, fetch func() (stream.Page, error)) (stream.Page, error) {
	page, err := fetch()
	f.piece.Page, f.abandoned = page, ctx.Err() != nil
	if !errors.Is(err, stream.ErrNotFound) {
		f.err = err
	}
	if shared := t.land(f); shared && f.err == nil {
		return f.piece.copy(f.piece.from, limit)
	}
	return page, err
}

// land ends a flight, and reports whether anyone else may come to use its records.
func (t *tail) land(f *flight) (shared bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer close(f.done)
	p := f.piece
	current := t.flights[p.from] == f
	if current {
		delete(t.flights, p.from)
	}
	if f.missed && f.waiters > 0 {
		t.signal() // They may have spent that announcement's signal on this flight.
	}
	if f.err != nil {
		return false
	}
	if p.ID != t.id && (current || p.ID != "") { // or the stream has begun meanwhile
		t.id = p.ID
		t.forget()
	}
	kept := current && len(t.watchers) > 1
	if current {
		t.last = max(t.last, p.Last)
	}
	if kept {
		t.keep(p)
	}
	return kept || f.waiters > 0
}

// copy returns the page at an offset that the piece answers for.
func (p piece) copy(from int64, limit int) (stream.Page, error) {
	if p.ID == "" {
		return stream.Page{}, stream.ErrNotFound
	}
	records := p.Records[from-p.from:]
	p.Records, p.Runs = frame.Clone(records[:min(len(records), limit)]), slices.Clone(p.Runs)
	return p.Page, nil
}
