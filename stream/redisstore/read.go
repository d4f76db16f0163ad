package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/stream"
)

// Read implements [stream.Store]. A page holds less than 5 MiB of records.
func (s *Store) Read(ctx context.Context, name string, from int64, limit int) (stream.Page, error) {
	if err := stream.CheckName(name); err != nil {
		return stream.Page{}, err
	}
	if ctx.Err() != nil {
		return stream.Page{}, cause.Ended(ctx)
	}
	g := s.pageReads
	if limit <= 0 {
		g = s.endReads
	}
	if err := g.Enter(ctx); err != nil {
		return stream.Page{}, err
	}
	return await(ctx, func() (stream.Page, error) {
		defer g.Release()
		return s.read(ctx, s.Key(name), from, limit)
	})
}

// read takes two steps, since entries that pass through a script cost several
// times as much. Entries never change, so the steps agree unless the stream is
// trimmed or replaced between them, and a second look at its head shows that.
func (s *Store) read(ctx context.Context, log string, from int64, limit int) (stream.Page, error) {
	var (
		failedID string
		failure  error
	)
	for {
		h, err := s.readHead(ctx, log, from)
		switch {
		case err != nil || limit <= 0 || from < h.First || from > h.Last:
			return h.Page, err
		case failure != nil && h.ID == failedID:
			return stream.Page{}, failure
		}
		if h.Records, failure = s.readRecords(ctx, log, h, from, limit); failure == nil {
			return h.Page, nil
		}
		if !errors.Is(failure, stream.ErrFormat) && !errors.Is(failure, errReplaced) {
			return stream.Page{}, failure
		}
		failedID = h.ID
	}
}

// A head is a page without its records.
type head struct {
	stream.Page
	layout  layout
	pageEnd int64 // reading no further bounds the page's size
}

func (s *Store) readHead(ctx context.Context, log string, from int64) (head, error) {
	words, err := headScript.Run(ctx, s.client, keysOf(log), from).StringSlice()
	r := reply(words)
	switch {
	case err != nil:
		return head{}, fmt.Errorf("redisstore: %w", err)
	case r.is("missing", 0):
		return head{}, stream.ErrNotFound
	case r.is("found", 3):
		h := head{Page: stream.Page{ID: r[1]}, layout: layout(r[2])}
		if _, err := fmt.Sscan(r[3], &h.First, &h.Last, &h.Sealed, &h.pageEnd); err == nil {
			return h, nil
		}
	}
	return head{}, r.fault()
}

var errReplaced = errors.New("redisstore: the stream was replaced or went back during the read")

// worthHalving is the fewest entries that repay a second request.
const worthHalving = 256

func (s *Store) readRecords(ctx context.Context, log string, h head, from int64, limit int) ([][]byte, error) {
	if h.layout == packed {
		// The pack that holds from ends within packRecords of it.
		records, err := s.readRange(ctx, log, h, from, from+min(int64(max(limit, packRecords))-1, h.pageEnd-from))
		return records[:min(limit, len(records))], err
	}
	n := min(int64(limit), h.pageEnd-from+1)
	if n < worthHalving || !s.pageReads.TryEnter() {
		return s.readRange(ctx, log, h, from, from+n-1)
	}

	// With a connection to spare, Redis prepares one half while the client parses the other.
	defer s.pageReads.Release()
	rest := make(chan [][]byte, 1)
	go func() {
		records, _ := s.readRange(ctx, log, h, from+n/2, from+n-1) // a failure only shortens the page
		rest <- records
	}()
	records, err := s.readRange(ctx, log, h, from, from+n/2-1)
	if more := <-rest; int64(len(records)) == n/2 {
		records = append(records, more...)
	}
	return records, err
}

// readRange returns records from the entries whose ids lie between two offsets.
func (s *Store) readRange(ctx context.Context, log string, h head, from, to int64) ([][]byte, error) {
	pipe := s.client.Pipeline()
	entries := redis.NewSliceCmd(ctx, "xrange", log, entryID(from), entryID(to)) // XRange would make a map for each
	_ = pipe.Process(ctx, entries)                                               // only queues it
	after := pipe.HMGet(ctx, log+metaSuffix, "id", "last")
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	var now struct {
		ID   string `redis:"id"`
		Last int64  `redis:"last"`
	}
	if after.Scan(&now) != nil || now.ID != h.ID || now.Last < h.Last {
		return nil, errReplaced
	}

	records, err := h.layout.records(entries.Val(), from)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", stream.ErrFormat, log, err)
	}
	return records, nil
}

// records decodes a reply to XRANGE, and checks that it runs on from an offset.
// It stops short of damage, which is an error for the read that begins there.
func (l layout) records(entries []any, from int64) ([][]byte, error) {
	var memory slab
	records := make([][]byte, 0, len(entries))
	for i, e := range entries {
		id, field, value := splitEntry(e)
		more, err := l.decode(records, memory.clone(value, len(entries)-i))

		// The first pack may begin before from.
		skip := from + int64(len(more)) - 1 - offsetOf(id)
		switch {
		case field != l.field():
			err = fmt.Errorf("it should have the one field %q", l.field())
		case err == nil && skip != 0 && (i > 0 || skip < 0 || skip >= int64(len(more))):
			err = fmt.Errorf("it does not hold offset %d", from)
		}
		if err != nil && i == 0 {
			return nil, fmt.Errorf("entry %s: %w", id, err)
		} else if err != nil {
			break
		}
		records = more[skip:]
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("no entry holds offset %d", from)
	}
	return records, nil
}

// A slab lets small values share an allocation.
type slab []byte

const slabBytes = 16 << 10

// clone copies value, the first of so many that are expected to be like it.
func (s *slab) clone(value string, expected int) []byte {
	if len(value) > slabBytes/8 || value == "" {
		return []byte(value)
	}
	if len(*s) < len(value) {
		*s = make(slab, min(len(value)*expected, slabBytes))
	}
	clone := (*s)[:copy(*s, value)]
	*s = (*s)[len(clone):]
	return clone
}

// splitEntry returns no field for an entry that does not have exactly one.
func splitEntry(entry any) (id, field, value string) {
	if parts, _ := entry.([]any); len(parts) == 2 {
		id, _ = parts[0].(string)
		if pair, _ := parts[1].([]any); len(pair) == 2 {
			field, _ = pair[0].(string)
			value, _ = pair[1].(string)
		}
	}
	return id, field, value
}

func entryID(offset int64) string { return "0-" + strconv.FormatInt(offset, 10) }

// offsetOf returns 0 for a foreign id.
func offsetOf(id string) int64 {
	offset, _ := strconv.ParseInt(strings.TrimPrefix(id, "0-"), 10, 64)
	return offset
}
