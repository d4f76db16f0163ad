package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
)

// Append implements [stream.Store]. It returns once the primary's replicas have
// the append, or have been given up. A refusal also matches sheaf.ErrInDoubt if
// the append was sent more than once, and an earlier send may have landed.
func (s *Store) Append(ctx context.Context, name string, a stream.Append) (int64, error) {
	if err := a.Check(name, s.Limits()); err != nil {
		return 0, err
	}
	d := &delivery{Store: s, at: keys(s.Key(name)), append: a, layout: s.layout}
	last, err := d.run(ctx)
	var refusal refused
	switch landed := d.sends.mayHaveLanded(); {
	case err == nil:
		return last, nil
	case !errors.As(err, &refusal) && landed:
		return 0, fmt.Errorf("redisstore: %w", err)
	case refusal.error == nil:
		return 0, fmt.Errorf("%w: %w", stream.ErrNotWritten, err)
	case landed && !errors.Is(refusal.error, stream.ErrSealed): // a repeat is recognised even after a seal
		return 0, fmt.Errorf("%w: %w", refusal.error, sheaf.ErrInDoubt)
	}
	return 0, refusal.error
}

// refused sets a refusal apart from a passing failure.
type refused struct{ error }

// A delivery is one call of Append. It sends the script again where the answer
// says how: it never waits for a fault to pass, which is the publisher's job.
type delivery struct {
	*Store
	at     keys
	append stream.Append
	sends  tally

	// How to send it next.
	node     *node
	layout   layout
	asking   bool // after a cluster's ASK
	inFull   bool // the server lacks the script
	reserved bool
}

// errResend means that the delivery has made ready for another send.
var errResend = errors.New("redisstore: the server kept asking for the append in another way")

// maxSends allows for each reason to resend, and for some that come twice.
const maxSends = 10

func (d *delivery) run(ctx context.Context) (last int64, err error) {
	if d.node, err = d.nodes.forKey(ctx, d.at.log()); err != nil {
		return 0, err
	}
	for range maxSends {
		if last, err = d.send(ctx); err != errResend { //nolint:errorlint // It is never wrapped.
			break
		}
	}
	return last, err
}

func (d *delivery) send(ctx context.Context) (int64, error) {
	cmd, size, release := d.command(ctx)
	r := request{[]redis.Cmder{cmd}, size}
	if d.asking {
		r.cmds = []redis.Cmder{redis.NewStatusCmd(ctx, "asking"), cmd}
	}
	err := d.node.appends.do(ctx, r)
	unawaited := errors.Is(err, errUnawaited)
	if err != nil && !unawaited {
		if errors.Is(err, sheaf.ErrInDoubt) {
			d.sends.add() // The pipeline goes on without us.
		}
		return 0, err
	}
	release()

	if err := cmd.Err(); err != nil {
		return 0, d.afterError(ctx, err)
	}
	last, written := cmd.Val().(int64)
	switch {
	case written && unawaited:
		return 0, errResend
	case written:
		return last, nil
	}
	d.sends.discount()
	words, _ := cmd.StringSlice() // afterAnswer refuses any other reply
	return 0, d.afterAnswer(ctx, words)
}

// afterError acts on an error from Redis itself.
func (d *delivery) afterError(ctx context.Context, err error) error {
	if !turnedAway(err) {
		return err
	}
	d.sends.discount()
	if addr, ok := redis.IsMovedError(err); ok {
		d.node, d.asking = d.nodes.at(ctx, addr), false
		return errResend
	}
	if addr, ok := redis.IsAskError(err); ok {
		d.node = d.nodes.at(ctx, addr)
		_, d.asking = d.node.client.(server)
		return errResend
	}
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		d.inFull = true
		return errResend
	case redis.HasErrorPrefix(err, "WRONGTYPE"):
		return d.inspect(ctx)
	case redis.IsTryAgainError(err) && !d.reserved:
		d.reserved = true
		return d.reserve(ctx)
	}
	return err
}

// turnedAway reports whether err is one that Redis gives only before the script's
// first write.
func turnedAway(err error) bool {
	return slices.ContainsFunc([]string{
		"OOM ", "READONLY ", "LOADING ", "MISCONF ", "NOREPLICAS ", "MASTERDOWN ", "CLUSTERDOWN ",
		"TRYAGAIN ", "BUSY ", "NOAUTH ", "MOVED ", "ASK ", "NOSCRIPT", "WRONGTYPE",
	}, func(code string) bool { return redis.HasErrorPrefix(err, code) })
}

// afterAnswer acts on the script's reason for writing nothing.
func (d *delivery) afterAnswer(ctx context.Context, words []string) error {
	switch {
	case slices.Equal(words, []string{"suspect"}):
		return d.inspect(ctx)
	case len(words) != 2:
	case words[0] == "layout":
		d.layout = layout(words[1])
		return errResend
	case words[0] == "unreadable":
		return refused{fmt.Errorf("%w: %s", stream.ErrFormat, words[1])}
	case words[0] == "refused":
		if err := admit(d.append, words[1]); err != nil {
			return refused{err}
		}
	}
	return refused{fmt.Errorf("%w: the script answered %q", stream.ErrFormat, words)}
}

// admit has Admit word the script's refusal, from the standing behind it.
func admit(a stream.Append, standing string) error {
	var s stream.Standing
	var sealed int64
	m := &s.Latest
	if _, err := fmt.Sscan(standing, &s.Last, &sealed, &s.Forgotten, &m.Epoch, &m.Sequence, &m.Last, &m.Digest); err != nil {
		return fmt.Errorf("%w: the stream's standing is %q", stream.ErrFormat, standing)
	}
	s.Sealed, s.Aborted = sealed != 0, sealed == aborted
	_, err := a.Admit(s)
	return err
}

// inspect looks closely at a stream that the script would not touch, and brings
// one of format 1 up to date.
func (d *delivery) inspect(ctx context.Context) error {
	h, err := d.readHead(ctx, d.at, 1)
	switch {
	case errors.Is(err, stream.ErrFormat) || errors.Is(err, stream.ErrLost):
		return refused{err}
	case errors.Is(err, stream.ErrNotFound):
		return errResend
	case err == nil && h.format == formatOne:
		all := []string{d.at.log(), d.at.meta(), d.at.index(), d.at.producers(), d.at.pages(), d.at.times()}
		err = d.runScript(ctx, migrateScript, all, milliseconds(d.retention.IdleExpiry))
	}
	if err != nil {
		return err
	}
	return errResend
}

// reserve makes the keys of a new stream one by one, for a slot that is migrating.
func (d *delivery) reserve(ctx context.Context) error {
	for _, k := range d.at.typed() {
		if err := d.runScript(ctx, reserveScript, []string{k.key}, k.kind); err != nil {
			return err
		}
	}
	return errResend
}

func (s *Store) runScript(ctx context.Context, script *redis.Script, keys []string, args ...any) error {
	return await(ctx, func() error { return script.Run(ctx, s.client, keys, args...).Err() })
}
