package natsstore

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A sweep deletes the messages before a stream's first record. It takes several
// round trips, so a busy writer lets some appends go by without one.
type sweep struct {
	at   time.Time
	upTo place
}

const (
	sweepInterval = 100 * time.Millisecond
	sweepRecords  = 10 * appendRecords
)

// trim moves next.First past what retention lets go, and says if a sweep is due.
func (w *writer) trim(ctx context.Context, next *state, now time.Time) (sweeping bool, err error) {
	keep := w.retention
	if keep.MaxRecords == 0 && keep.MaxAge == 0 {
		return false, nil
	}
	if keep.MaxRecords > 0 {
		next.First = max(next.First, next.Last-keep.MaxRecords+1)
	}
	if now.Sub(w.lastSweep.at) < sweepInterval {
		return next.First-w.lastSweep.upTo.offset >= max(keep.MaxRecords, sweepRecords), nil
	}
	if keep.MaxAge > 0 && w.head.ID != "" {
		young, err := getter(w.server.current).entry(ctx, query{NextOn: w.at.log(), Since: now.Add(-keep.MaxAge)})
		switch {
		case errors.Is(err, errNoMessage):
			next.First = max(next.First, w.head.Last+1)
		case err != nil:
			return false, err
		case young.ID == w.head.ID: // a replica may still have an expired namesake
			next.First = max(next.First, young.offset())
		}
	}
	return true, nil
}

// sweep follows an append that has succeeded, so it leaves any failure to the next sweep.
func (w *writer) sweep(ctx context.Context) {
	defer func() { w.lastSweep.at = time.Now() }()
	first := place{w.head.ID, w.head.First}
	if first.offset > 1 && first != w.lastSweep.upTo && w.purge(ctx) != nil {
		return
	}
	w.lastSweep.upTo = first
}

func (w *writer) purge(ctx context.Context) error {
	seen, err := w.server.find(ctx)
	if err != nil {
		return err
	}
	oldest := w.head
	if w.head.First < w.head.offset() {
		if oldest, err = w.locate(ctx, w.at, w.head, w.head.First); err != nil {
			return err
		}
	}
	return seen.Purge(ctx, jetstream.WithPurgeSubject(w.at.log()), jetstream.WithPurgeSequence(oldest.sequence))
}

// expiry returns when a stream should expire after an append, given when it
// would have. Both are Unix milliseconds, or 0 for never. A change costs an
// atomic batch, so it adds an eighth to spare the appends that follow.
func (w *writer) expiry(scheduled int64, now time.Time) int64 {
	idle := w.retention.IdleExpiry
	if idle == 0 {
		return 0
	}
	earliest := now.Add(idle)
	latest := earliest.Add(idle/8).UnixMilli() + 1
	if earliest.UnixMilli() < scheduled && scheduled <= latest {
		return scheduled
	}
	return latest
}

// schedulerHeader is on a message that the server has published from a schedule.
const schedulerHeader = "Nats-Scheduler"

// scheduleExpiry makes an archive a message schedule. Unless it is replaced
// first, the server then deletes it and rolls the log up into one message,
// which lives for a second.
func scheduleExpiry(archive *nats.Msg, at subjects, expires int64) {
	if expires == 0 {
		return
	}
	archive.Header.Set("Nats-Schedule", "@at "+time.UnixMilli(expires).UTC().Format(time.RFC3339Nano))
	archive.Header.Set("Nats-Schedule-Target", at.log())
	archive.Header.Set("Nats-Schedule-Rollup", nats.MsgRollupSubject)
	archive.Header.Set("Nats-Schedule-TTL", "1s")
}
