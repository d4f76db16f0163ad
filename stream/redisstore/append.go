package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream"
)

// Append implements [stream.Store]. A refusal also matches sheaf.ErrInDoubt if
// the client sent the append more than once, and an earlier send may have landed.
func (s *Store) Append(ctx context.Context, name string, a stream.Append) (int64, error) {
	if err := a.Check(name, s.Limits()); err != nil {
		return 0, err
	}
	if ctx.Err() != nil {
		return 0, fmt.Errorf("%w: %w", stream.ErrNotWritten, cause.Ended(ctx))
	}
	var sends tally
	r, err := s.send(ctx, name, a, s.layout, &sends)
	if err == nil && r.is("layout", 1) {
		sends.discount()
		r, err = s.send(ctx, name, a, layout(r[1]), &sends)
	}
	switch {
	case err != nil:
		return 0, err
	case r.is("written", 1):
		return strconv.ParseInt(r[1], 10, 64)
	case r.is("layout", 1):
		return 0, errors.New("redisstore: the stream was made anew during the append")
	}
	err = refusal(a, r)
	if sends.count() > 1 && !errors.Is(err, stream.ErrSealed) { // a repeat is recognised even after a seal
		err = fmt.Errorf("%w: %w", err, sheaf.ErrInDoubt)
	}
	return 0, err
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// send runs the script on a copy of a's records, as the client may outlast ctx.
func (s *Store) send(ctx context.Context, name string, a stream.Append, l layout, sends *tally) (reply, error) {
	args := []any{
		counted{string(l), sends}, rand.Text(), a.Producer, a.Epoch, a.Sequence, a.Digest(),
		a.Previous, a.NotBefore, totalSize(a.Records),
		s.retention.MaxRecords, milliseconds(s.retention.MaxAge), milliseconds(s.retention.IdleExpiry),
	}
	buffer := buffers.Get().(*[]byte)
	args, *buffer = l.encode(args, *buffer, a.Records)
	keys := keysOf(s.Key(name))

	return await(ctx, func() (reply, error) {
		defer buffers.Put(buffer)
		r, err := appendScript.EvalSha(ctx, s.client, keys, args...).StringSlice()
		if redis.HasErrorPrefix(err, "NOSCRIPT") {
			sends.discount()
			r, err = appendScript.Eval(ctx, s.client, keys, args...).StringSlice()
		}
		switch {
		case err == nil:
			return r, nil
		case sends.count() == 0, sends.count() == 1 && turnedAway(err):
			return nil, fmt.Errorf("%w: %w", stream.ErrNotWritten, err)
		}
		return nil, fmt.Errorf("redisstore: %w", err)
	})
}

// milliseconds rounds up, so that a short time does not come to mean none.
func milliseconds(d time.Duration) int64 {
	if d == 0 {
		return 0
	}
	return (d - 1).Milliseconds() + 1
}

// refusal has Admit word the script's decision, from the standing behind it.
func refusal(a stream.Append, r reply) error {
	if r.is("refused", 1) {
		var s stream.Standing
		m := &s.Latest
		if _, err := fmt.Sscan(r[1], &s.Last, &s.Sealed, &s.Forgotten, &m.Epoch, &m.Sequence, &m.Last, &m.Digest); err == nil {
			if _, err := a.Admit(s); err != nil {
				return err
			}
		}
	}
	return r.fault()
}

// turnedAway reports whether err is one that Redis gives only before a script's
// first write.
func turnedAway(err error) bool {
	return slices.ContainsFunc([]string{
		"OOM ", "READONLY ", "LOADING ", "MISCONF ", "NOREPLICAS ", "MASTERDOWN ",
		"CLUSTERDOWN ", "TRYAGAIN ", "BUSY ", "NOAUTH ",
	}, func(code string) bool { return redis.HasErrorPrefix(err, code) })
}

// A tally counts the sends of one append that may have written. go-redis resends
// without saying so and reports only the last outcome, which therefore speaks
// for the append only if there was no other send.
type tally struct{ n atomic.Int64 }

func (t *tally) count() int64 { return t.n.Load() }

// discount takes off a send that is known to have written nothing.
func (t *tally) discount() { t.n.Add(-1) }

// A counted argument adds to a tally each time that the client writes it out.
// A hook that logs it can only make the count too high, which is safe.
type counted struct {
	value string
	sends *tally
}

func (c counted) MarshalBinary() ([]byte, error) {
	c.sends.n.Add(1)
	return []byte(c.value), nil
}

func (c counted) String() string { return c.value }
