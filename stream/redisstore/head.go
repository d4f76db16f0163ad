package redisstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
)

// Readers use no script and no transaction, which a user who may only read does
// not have. So an append can come between two of their commands, and whatever
// looks wrong counts only if the state is the same before and after it.

// A head is a stream's state, with where a page from some offset must end.
type head struct {
	state
	pageEnd int64 // or 0 if the rest of the stream is within one page
}

// readHead returns the head of a stream that is whole, or says what is wrong.
func (s *Store) readHead(ctx context.Context, at keys, from int64) (head, error) {
	for assumed := (state{format: formatTwo}); ; {
		h, plausible, err := s.glance(ctx, at, assumed, from)
		if err != nil {
			return head{}, err
		}
		if h.readable() && h.format != assumed.format {
			assumed = h.state
			continue
		}
		if !plausible {
			found, err := s.examine(ctx, at, h.state)
			switch {
			case err != nil:
				return head{}, err
			case found.after == h.state:
				if err := found.fault(at); err != nil {
					return head{}, err
				}
			case !h.readable() || !h.leadsTo(found.after) || found.after.format != h.format:
				continue
			}
		}
		if h.format == "" {
			return head{}, stream.ErrNotFound
		}
		return h, nil
	}
}

// glance reads a head, and reports whether the sizes of the keys agree with it.
func (s *Store) glance(ctx context.Context, at keys, assumed state, from int64) (_ head, plausible bool, _ error) {
	from = min(max(from, 0), pagesList-1)
	pageEnd := redis.NewStringSliceCmd(ctx, "zrange", at.index(), pagesList+from, runsList-1, "byscore", "limit", 0, 1)
	if assumed.format == formatOne {
		pageEnd = redis.NewStringSliceCmd(ctx, "zrange", at.pages(), from, "+inf", "byscore", "limit", 0, 1)
	}
	var (
		fields  = stateCommand(ctx, at)
		filled  = redis.NewIntCmd(ctx, "hlen", at.meta())
		entries = redis.NewIntCmd(ctx, "xlen", at.log())
		indexed = redis.NewIntCmd(ctx, "zcard", assumed.counted(at))
	)
	mistyped, err := s.query(ctx, at, fields, pageEnd, filled, entries, indexed)
	if err != nil {
		return head{}, false, err
	}
	h := head{state: parseState(fields)}
	for _, member := range pageEnd.Val() {
		h.pageEnd, _ = strconv.ParseInt(strings.TrimPrefix(member, "page:"), 10, 64)
	}
	sized := !mistyped && entries.Val() == h.entries && indexed.Val() == h.indexed
	return h, sized && (h.readable() || filled.Val() == 0), nil
}

// query runs small commands, and reports whether any met a key of the wrong type.
func (s *Store) query(ctx context.Context, at keys, cmds ...redis.Cmder) (mistyped bool, _ error) {
	n, err := s.nodes.forKey(ctx, at.log())
	if err == nil {
		err = n.heads.do(ctx, request{cmds: cmds})
	}
	if err != nil {
		return false, fmt.Errorf("redisstore: %w", err)
	}
	return checkReplies(cmds)
}

func checkReplies(cmds []redis.Cmder) (mistyped bool, _ error) {
	for _, cmd := range cmds {
		switch err := cmd.Err(); {
		case redis.HasErrorPrefix(err, "WRONGTYPE"):
			mistyped = true
		case err != nil:
			return false, fmt.Errorf("redisstore: %w", err)
		}
	}
	return mistyped, nil
}

// findings are what a close look at a stream's keys has shown.
type findings struct {
	after            state
	mistyped         error
	foreignHash      bool
	foreignEntry     string // its id
	entries, indexed int64
}

func (s *Store) examine(ctx context.Context, at keys, before state) (findings, error) {
	typed := at.typed()
	if before.format == formatOne {
		typed = append(typed, typedKey{at.producers(), "zset"}, typedKey{at.pages(), "zset"}, typedKey{at.times(), "zset"})
	}
	var cmds []redis.Cmder
	var kinds []*redis.StatusCmd
	for _, k := range typed {
		kind := redis.NewStatusCmd(ctx, "type", k.key)
		cmds, kinds = append(cmds, kind), append(kinds, kind)
	}
	lowest := "-inf"
	if before.format == "" {
		lowest = "(0" // above the member that reserves the key
	}
	var (
		filled  = redis.NewIntCmd(ctx, "hlen", at.meta())
		vacant  = redis.NewIntCmd(ctx, "hexists", at.meta(), "vacant")
		foreign = redis.NewSliceCmd(ctx, "xrange", at.log(), entryID(before.last+1), "+", "count", 1)
		entries = redis.NewIntCmd(ctx, "xlen", at.log())
		indexed = redis.NewIntCmd(ctx, "zcount", before.counted(at), lowest, "+inf")
		after   = stateCommand(ctx, at)
	)
	if _, err := s.query(ctx, at, append(cmds, filled, vacant, foreign, entries, indexed, after)...); err != nil {
		return findings{}, err
	}

	f := findings{after: parseState(after), entries: entries.Val(), indexed: indexed.Val()}
	f.foreignHash = f.after.format == "" && filled.Val() > vacant.Val()
	for _, entry := range foreign.Val() {
		f.foreignEntry, _, _ = splitEntry(entry)
	}
	for i, k := range typed {
		if kind := kinds[i].Val(); kind != "none" && kind != k.kind {
			f.mistyped = unreadable("%s holds something else: a %s, not a %s", k.key, kind, k.kind)
		}
	}
	return f, nil
}

// fault returns an error if the keys are not as an append left them.
func (f findings) fault(at keys) error {
	const orphan = "%s has data but %s is missing: it was deleted or evicted, or the data is something else"
	switch s := f.after; {
	case s.format != "" && s.format != formatOne && s.format != formatTwo: // first, as it may use the other keys differently
		return unreadable("%s is in format version %s, and this release reads versions 1 and 2", at.log(), s.format)
	case f.mistyped != nil:
		return f.mistyped
	case f.foreignHash:
		return unreadable("%s holds something else: a hash with no format version", at.meta())
	case s.format == "" && f.entries > 0:
		return unreadable(orphan, at.log(), at.meta())
	case s.format == "" && f.indexed > 0:
		return unreadable(orphan, at.index(), at.meta())
	case s.damaged != "":
		return unreadable("%s has a damaged field %s", at.meta(), s.damaged)
	case f.foreignEntry != "":
		return unreadable("%s has the foreign entry %s", at.log(), f.foreignEntry)
	case f.entries != s.entries:
		return fmt.Errorf("%w: %s has %d entries and should have %d: it was deleted, evicted or trimmed by something else",
			stream.ErrLost, at.log(), f.entries, s.entries)
	case f.indexed != s.indexed:
		return fmt.Errorf("%w: %s was deleted, evicted or changed by something else", stream.ErrLost, s.counted(at))
	}
	return nil
}
