package stream

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/journal"
	"github.com/sheaf/sheaf/stream/internal/hint"
)

// handle is the buffer's handler: one attempt at what is left of a batch.
func (p *Publisher[T]) handle(ctx context.Context, values []T) (err error) {
	written, returned := 0, false
	defer func() {
		if !returned {
			p.fail(cause.ErrGoexit) // and the next attempt halts the buffer
		}
	}()
	if broken := cause.Protect(func() error {
		err = p.write(ctx, values, &written)
		return nil
	}); broken != nil {
		err = backoff.Permanent(broken)
		p.journal.Log(journal.Entry{Level: slog.LevelError, Message: "the codec or store panicked", Err: broken})
	}
	if returned = true; err == nil {
		return nil
	}
	if backoff.IsPermanent(err) && ctx.Err() == nil { // or Close has a better reason to give
		p.fail(err)
	}
	// A PartialError even for the whole batch, so that no mark in a codec's or
	// a store's error can split the batch or pass values as written.
	left := &sheaf.PartialError{Errs: make(map[int]error, len(values)-written)}
	for i := written; i < len(values); i++ {
		left.Errs[i] = err
	}
	return left
}

func (p *Publisher[T]) write(ctx context.Context, values []T, written *int) error {
	if p.failed.Load() {
		return backoff.Permanent(context.Cause(p.ended))
	}
	if p.records == nil {
		records, err := p.codec(ctx, values)
		switch {
		case err != nil:
			return backoff.Permanent(fmt.Errorf("encoding: %w", err))
		case len(records) != len(values):
			return backoff.Permanent(fmt.Errorf("encoding gave %d records for %d values", len(records), len(values)))
		}
		p.records = records
	}
	for len(p.records) > 0 {
		n, err := p.writePart(ctx)
		if err != nil {
			return err
		}
		*written += n
		p.records = p.records[n:]
	}
	p.records = nil
	if p.pump != nil {
		p.pump.written()
	}
	return nil
}

// writePart makes one attempt at as many records as the store takes at once.
func (p *Publisher[T]) writePart(ctx context.Context) (int, error) {
	if p.producer.next.Records == nil {
		n := p.limits.fit(p.records)
		if n == 0 {
			return 0, backoff.Permanent(p.limits.refuse(p.records[0]))
		}
		if p.unhurried() {
			ctx = hint.Unhurried.Give(ctx)
		}
		p.producer.prepare(p.nextAppend(p.records[:n]))
	}
	now := p.progress
	n := len(p.producer.next.Records)
	now.inDoubt = int64(n)
	if err := p.record(now); err != nil {
		return 0, err
	}
	last, err := p.producer.send(ctx)
	if !p.producer.inDoubt {
		now.inDoubt = 0
	}
	if err == nil {
		now.last, now.written = last, now.written+int64(n)
		p.producer.next.Records = nil
	}
	if ended := p.record(now); ended != nil {
		return 0, ended
	}
	return n, err
}

// leisurelyWait is a MaxWait beside which a few milliseconds more do not count.
const leisurelyWait = 50 * time.Millisecond

// unhurried reports whether the stream is a slow one, and nobody waits for its next append.
func (p *Publisher[T]) unhurried() bool {
	wait, before := p.producer.cfg.MaxWait, p.producer.patience.began
	return wait >= leisurelyWait && !before.IsZero() && time.Since(before) >= wait/2 && p.flushes.Load() == 0
}

// nextAppend numbers an append, and has it vouch for the one before.
func (p *Publisher[T]) nextAppend(records [][]byte) Append {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sequence++
	return Append{Sequence: p.sequence, Previous: max(p.progress.last, p.claimedAt), Records: records}
}

// record notes progress, unless the publisher has ended: its receipt is final then.
func (p *Publisher[T]) record(now progress) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended.Err() != nil {
		return backoff.Permanent(context.Cause(p.ended))
	}
	p.progress = now
	return nil
}
