package redisstore

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream/internal/frame"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// command returns the call of append.lua, and the bytes of its records. It holds
// a copy of them, as the client may outlast ctx; release it once it has its reply.
func (d *delivery) command(ctx context.Context) (cmd *redis.Cmd, size int, release func()) {
	a := d.append
	verb, script := "evalsha", appendScript.Hash()
	if d.inFull {
		verb, script = "eval", commonSource+appendSource
	}
	size = frame.Size(a.Records)
	kind, text := "records", announced(a.Records, size)
	switch {
	case a.Seal:
		kind = "seal"
	case a.Abort:
		kind, text = "abort", []byte(a.Reason)
	case a.Claim:
		kind = "claim"
	}
	args := append(make([]any, 0, 32),
		verb, script, 3, d.at.log(), d.at.meta(), d.at.index(),
		counted{kind, &d.sends}, string(d.layout), strconv.FormatUint(cmp.Or(a.Nonce, rand.Uint64()), 16),
		a.Producer, a.Epoch, a.Sequence, a.Digest(), text, a.Previous, a.NotBefore, size,
		d.retention.MaxRecords, milliseconds(d.retention.MaxAge), milliseconds(d.retention.IdleExpiry),
	)
	buffer := buffers.Get().(*[]byte)
	args, *buffer = d.layout.encode(args, *buffer, a.Records)
	return redis.NewCmd(ctx, args...), size, func() { buffers.Put(buffer) }
}

// milliseconds rounds up, so that a short time does not come to mean none.
func milliseconds(d time.Duration) int64 {
	if d == 0 {
		return 0
	}
	return (d - 1).Milliseconds() + 1
}

// A tally counts the sends of one append that may have written. go-redis resends
// without saying so and reports only the last outcome, which therefore speaks
// for the append only if there was no other send.
type tally struct{ n atomic.Int64 }

func (t *tally) mayHaveLanded() bool { return t.n.Load() > 0 }

// add counts a send that has been made, or may yet be.
func (t *tally) add() { t.n.Add(1) }

// discount takes off a send that is known to have written nothing.
func (t *tally) discount() { t.n.Add(-1) }

// A counted argument adds to a tally each time that the client writes it out.
// A hook that logs it can only make the count too high, which is safe.
type counted struct {
	value string
	sends *tally
}

func (c counted) MarshalBinary() ([]byte, error) {
	c.sends.add()
	return []byte(c.value), nil
}

func (c counted) String() string { return c.value }
