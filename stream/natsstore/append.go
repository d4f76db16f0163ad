package natsstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

// errOvertaken means that the head has moved, and nothing was written.
var errOvertaken = errors.New("natsstore: another append came first")

// A draft is an append on its way to the server.
type draft struct {
	stream.Append
	mark mark // but for Last
	body []byte

	inDoubt bool // it was sent, and has not been refused
}

var bodies = sync.Pool{New: func() any { return new([]byte) }}

// Append implements [stream.Store].
func (s *Store) Append(ctx context.Context, name string, a stream.Append) (last int64, err error) {
	if err := a.Check(name, s.limits); err != nil {
		return 0, err
	}
	if a.Nonce == 0 {
		a.Nonce = rand.Uint64()
	}
	body := bodies.Get().(*[]byte)
	defer bodies.Put(body)
	*body = frame.Append((*body)[:0], a.Records...)
	d := &draft{
		Append: a, body: *body,
		mark: mark{Producer: producerKey(a.Producer), Epoch: a.Epoch, Sequence: a.Sequence, Digest: a.Digest()},
	}

	err = s.server.link.use(ctx, func(ctx context.Context) error {
		w, err := s.borrow(subjectsOf(s.server.name, name))
		if err != nil {
			return err
		}
		defer w.giveBack()
		last, err = w.append(ctx, d)
		return err
	})
	var refusal refused
	switch {
	case errors.As(err, &refusal):
		return 0, refusal.error
	case err == nil || d.inDoubt || errors.Is(err, stream.ErrFormat):
		return last, err
	}
	return 0, fmt.Errorf("%w: %w", stream.ErrNotWritten, err)
}

// refused sets an error of Admit apart from a passing failure.
type refused struct{ error }

// append tries until no other store's append comes first.
func (w *writer) append(ctx context.Context, d *draft) (int64, error) {
	began := time.Now()
	// One that is sent too late would be left in doubt, among a crowd that soon
	// makes the stream forget its producer.
	if err := enterInTime(ctx, w.busy); err != nil {
		return 0, err
	}
	defer w.busy.Release()
	// A publisher that found no stream spares a read: the server checks the guess.
	presumed := w.head.sequence == 0 && d.NotBefore == 1
	for ; ; presumed = false {
		if err := w.giveWay(ctx, began); err != nil {
			return 0, err
		}
		tried, cached := time.Now(), presumed || w.server.within(headLife, w.learnt)
		last, err := w.try(ctx, d, cached)
		if err != nil {
			w.learnt, w.archive = moment{}, archive{}
		}
		if !errors.Is(err, errOvertaken) {
			return last, err
		}
		if !cached {
			if err := w.demand(began, 2*time.Since(tried)); err != nil {
				return 0, err
			}
		}
	}
}

func (w *writer) try(ctx context.Context, d *draft, cached bool) (int64, error) {
	// Even a writer that knows the head checks: the leader may have moved to an older server.
	if err := w.server.ensure(ctx); err != nil {
		return 0, err
	}
	if !cached {
		if err := w.readHead(ctx); err != nil {
			return 0, err
		}
	}
	standing, err := w.standing(ctx, d.mark.Producer)
	if err != nil {
		return 0, err
	}
	switch repeat, err := d.Admit(standing); {
	case cached && (repeat || err != nil):
		return 0, errOvertaken // only a write has the server check the head
	case err != nil:
		return 0, refused{err}
	case repeat:
		return standing.Latest.Last, nil
	}
	if err := w.write(ctx, d); err != nil {
		return 0, err
	}
	return w.head.Last, nil
}

func (w *writer) readHead(ctx context.Context) (err error) {
	w.archive = archive{}
	w.head, err = w.server.head(ctx, w.at)
	w.head.body = nil
	return err
}

func (w *writer) standing(ctx context.Context, producer string) (stream.Standing, error) {
	latest, recent := w.head.Marks.find(producer)
	if !recent {
		if err := w.readArchive(ctx); err != nil {
			return stream.Standing{}, err
		}
		latest, _ = w.archive.Marks.find(producer)
	}
	return stream.Standing{
		Last: w.head.Last, Sealed: w.head.ended(), Aborted: w.head.Aborted, Latest: latest, Forgotten: w.archive.Forgotten,
	}, nil
}

// readArchive makes sure that the writer has the head's archive, or a later one.
func (w *writer) readArchive(ctx context.Context) error {
	if w.archive.Edition >= w.head.Archive {
		return nil
	}
	m, err := w.server.current(ctx, query{LastOn: w.at.archive()})
	if err == nil {
		w.archive, err = decodeArchive(m)
	}
	if err != nil && !errors.Is(err, errNoMessage) {
		return err
	}
	if w.archive.ID == w.head.ID && w.archive.Edition >= w.head.Archive {
		return nil
	}
	if head, err := w.server.head(ctx, w.at); err != nil {
		return err
	} else if head.sequence != w.head.sequence {
		return errOvertaken // by expiry
	}
	return fmt.Errorf("%w: the producers' marks on %s are missing", stream.ErrFormat, w.at.archive())
}

// write adds d after the head, in one batch with a new archive if that is due.
func (w *writer) write(ctx context.Context, d *draft) error {
	now := w.server.now()
	next := w.head.after(d.Append)
	d.mark.Last = next.Last
	sweeping, err := w.trim(ctx, &next, now.at)
	if err != nil {
		return err
	}

	var batch []*nats.Msg
	archived := w.archive
	_, recent := next.Marks.find(d.mark.Producer)
	if expires := w.expiry(next.Expires, now.at); expires != next.Expires || !recent && len(next.Marks) >= recentMarks {
		if err := w.readArchive(ctx); err != nil {
			return err
		}
		archived = w.archive.absorb(next, w.archived)
		next.Marks, next.Archive, next.Expires = nil, archived.Edition, expires
		m, err := encodeArchive(w.at, archived)
		if err != nil {
			return err
		}
		scheduleExpiry(m, w.at, expires)
		batch = append(batch, m)
	}
	next.Marks = next.Marks.with(d.mark)
	m, err := encodeEntry(w.at, next, d.body)
	if err != nil {
		return err
	}
	m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(w.head.sequence, 10))

	sequence, err := w.commit(ctx, d, append(batch, m))
	if err != nil {
		return err
	}
	w.server.noteHead(w.at, len(d.body))
	w.head, w.archive, w.learnt = entry{state: next, sequence: sequence}, archived, now
	if sweeping {
		w.sweep(ctx)
	}
	return nil
}

// JetStream has two codes for a message that does not follow the one it names.
const (
	codeWrongSequence   = jetstream.JSErrCodeStreamWrongLastSequence
	codeSequenceInFlux  = jetstream.ErrorCode(10164)
	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
)

// commit stores messages atomically, and returns the sequence of the last. One
// alone needs no batch, which the server would stage on disk first.
func (w *writer) commit(ctx context.Context, d *draft, batch []*nats.Msg) (uint64, error) {
	final := batch[len(batch)-1]
	if len(batch) > 1 {
		if err := enterInTime(ctx, w.server.atomicWrites); err != nil {
			return 0, err
		}
		defer w.server.atomicWrites.Release()
		id := strconv.FormatUint(rand.Uint64(), 36)
		for i, m := range batch {
			m.Header.Set(batchIDHeader, id)
			m.Header.Set(batchSequenceHeader, strconv.Itoa(i+1))
		}
		final.Header.Set(batchCommitHeader, "1")
	}
	for _, m := range batch[:len(batch)-1] {
		if err := w.server.conn.PublishMsg(m); err != nil {
			return 0, err
		}
	}
	ack, err := w.server.js.PublishMsg(ctx, final, jetstream.WithRetryAttempts(0))
	switch code := errorCode(err); {
	case err == nil:
		return ack.Sequence, nil
	case code == codeWrongSequence || code == codeSequenceInFlux:
		return 0, errOvertaken
	case errors.Is(err, nats.ErrMaxPayload):
		return 0, refused{fmt.Errorf("%w: the server's max_payload has fallen to %d", stream.ErrTooLarge, w.server.conn.MaxPayload())}
	case code == 0 && !errors.Is(err, jetstream.ErrNoStreamResponse):
		d.inDoubt = true
	}
	return 0, fmt.Errorf("natsstore: publishing on %s: %w", final.Subject, err)
}
