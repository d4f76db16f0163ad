package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
)

// Read implements [stream.Store]. A page holds less than 5 MiB of records.
func (s *Store) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	if err := stream.CheckName(name); err != nil {
		return stream.Page{}, err
	}
	return s.tails.Read(ctx, s.Key(name), from, limit)
}

// read takes two steps, as the head says how much may be read. Entries never
// change, so the steps agree unless the stream is trimmed or replaced between
// them, and a second look at its head shows that.
func (s *Store) read(ctx context.Context, at keys, from int64, limit int) (stream.Page, error) {
	var (
		failedID string
		failure  error
	)
	for {
		h, err := s.readHead(ctx, at, from)
		if err != nil {
			return stream.Page{}, err
		}
		page := h.page()
		switch {
		case limit <= 0 || from < h.first || from > h.last:
			page.Runs = []stream.Run{{First: h.last, Tag: h.tag}}
			return page, nil
		case failure != nil && h.id == failedID:
			return stream.Page{}, failure
		}
		var part stretch
		if part, failure = s.readRecords(ctx, at, h, from, limit); failure == nil {
			page.Records, page.Runs = part.records, part.runs
			return page, nil
		}
		if !errors.Is(failure, stream.ErrFormat) && !errors.Is(failure, errReplaced) {
			return stream.Page{}, failure
		}
		failedID = h.id
	}
}

var errReplaced = errors.New("redisstore: the stream was trimmed, was replaced or went back during the read")

// A stretch is consecutive records, with the runs that cover them and the one before.
type stretch struct {
	records [][]byte
	runs    []stream.Run
}

// worthHalving is the fewest entries that repay a second request.
const worthHalving = 256

const entryOverhead = 64 // bytes in a reply, beside the record

func (s *Store) readRecords(ctx context.Context, at keys, h head, from int64, limit int) (stretch, error) {
	available, bytes := h.last-from+1, h.unpaged
	if h.pageEnd >= from {
		available, bytes = min(available, h.pageEnd-from+1), laneBytes
	}
	if h.layout == packed {
		// The pack that holds from ends within packRecords of it.
		part, err := s.readRange(ctx, at, h, from, min(int64(max(limit, packRecords)), available), bytes)
		part.records = part.records[:min(limit, len(part.records))]
		return part, err
	}
	n := min(int64(limit), available)
	if n < worthHalving {
		return s.readRange(ctx, at, h, from, n, bytes)
	}

	// On two connections, Redis prepares one half while the client parses the other.
	rest := make(chan stretch, 1)
	go func() {
		part, _ := s.readRange(ctx, at, h, from+n/2, n-n/2, bytes) // a failure only shortens the page
		rest <- part
	}()
	part, err := s.readRange(ctx, at, h, from, n/2, bytes)
	if more := <-rest; int64(len(part.records)) == n/2 && part.leadsTo(more) {
		part = stretch{append(part.records, more.records...), append(part.runs, more.runs[1:]...)}
	}
	return part, err
}

// leadsTo reports whether the stretch that comes next was read from the same history.
func (s stretch) leadsTo(next stretch) bool {
	return len(next.runs) > 0 && next.runs[0] == s.runs[len(s.runs)-1]
}

// readRange returns records from the entries whose ids lie within n of an offset.
// They hold no more than so many bytes.
func (s *Store) readRange(ctx context.Context, at keys, h head, from, n, bytes int64) (stretch, error) {
	to := from + n - 1
	var (
		entries   = redis.NewSliceCmd(ctx, "xrange", at.log(), entryID(from), entryID(to)) // XRange would make a map for each
		runBefore = redis.NewStringSliceCmd(ctx, "zrange", at.index(), runsList+from-1, runsList, "byscore", "rev", "limit", 0, 1)
		runs      = redis.NewStringSliceCmd(ctx, "zrange", at.index(), runsList+from, runsList+to, "byscore")
		after     = stateCommand(ctx, at)
	)
	cmds := []redis.Cmder{entries, runBefore, runs, after}
	node, err := s.nodes.forKey(ctx, at.log())
	if err == nil {
		err = node.pages.do(ctx, request{cmds, int(min(bytes+n*entryOverhead, laneBytes))})
	}
	if err != nil {
		return stretch{}, fmt.Errorf("redisstore: %w", err)
	}
	mistyped, err := checkReplies(cmds)
	if err != nil {
		return stretch{}, err
	}
	if now := parseState(after); mistyped || !h.leadsTo(now) || now.first > from {
		return stretch{}, errReplaced
	}

	var part stretch
	if part.records, err = h.layout.records(entries.Val(), from); err != nil {
		return stretch{}, fmt.Errorf("%w: %s: %w", stream.ErrFormat, at.log(), err)
	}
	if len(runBefore.Val()) == 0 {
		part.runs = []stream.Run{{}} // for what came before the first run
	}
	for _, member := range append(runBefore.Val(), runs.Val()...) {
		run, err := parseRun(member)
		if err != nil {
			return stretch{}, unreadable("%s has the damaged member %q", at.index(), member)
		}
		part.runs = append(part.runs, run)
	}
	return part, nil
}

func parseRun(member string) (stream.Run, error) {
	first, tag, _ := strings.Cut(strings.TrimPrefix(member, "run:"), ":")
	var run stream.Run
	var err1, err2 error
	run.First, err1 = strconv.ParseInt(first, 10, 64)
	run.Tag, err2 = parseTag(tag)
	return run, errors.Join(err1, err2)
}
