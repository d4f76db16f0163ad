package redisstore

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/sheaf/sheaf/stream"
)

const (
	formatOne = "1"
	formatTwo = "2"

	aborted = 2 // in the field sealed
)

// A state is the fields of a stream's metadata. It is zero if there are none.
type state struct {
	format, id, reason string
	layout             layout
	tag                uint64 // of the last record

	first, last, sealed int64
	entries, indexed    int64 // the sizes that the log and the index should have
	unpaged             int64

	damaged string // the name of a field that could not be read
}

var stateFields = []string{
	"format", "id", "layout", "reason", "tag", "expires", "first", "last", "sealed", "entries", "indexed", "producers", "unpaged",
}

func stateCommand(ctx context.Context, at keys) *redis.SliceCmd {
	args := append(make([]any, 0, 2+len(stateFields)), "hmget", at.meta())
	for _, field := range stateFields {
		args = append(args, field)
	}
	return redis.NewSliceCmd(ctx, args...)
}

func parseState(cmd *redis.SliceCmd) state {
	fields := make(map[string]string, len(stateFields))
	for i, value := range cmd.Val() {
		fields[stateFields[i]], _ = value.(string)
	}
	s := state{format: fields["format"]}
	if s.format == "" {
		return s
	}
	number := func(field string, base, bits int) uint64 {
		n, err := strconv.ParseUint(fields[field], base, bits)
		if err != nil {
			s.damaged = field
		}
		return n
	}
	counter := func(field string) int64 { return int64(number(field, 10, 63)) }

	s.id, s.layout, s.reason = fields["id"], layout(fields["layout"]), fields["reason"]
	s.first, s.last, s.sealed = counter("first"), counter("last"), counter("sealed")
	s.entries, s.unpaged = counter("entries"), counter("unpaged")
	if s.format == formatOne {
		s.indexed = counter("producers")
	} else {
		s.indexed, s.tag = counter("indexed"), number("tag", 16, 64)
		counter("expires") // only the script uses it
	}
	switch {
	case s.id == "":
		s.damaged = "id"
	case s.layout != plain && s.layout != packed:
		s.damaged = "layout"
	}
	return s
}

func (s state) readable() bool {
	return (s.format == formatOne || s.format == formatTwo) && s.damaged == ""
}

// leadsTo reports whether appends alone can have made later of s.
func (s state) leadsTo(later state) bool {
	return later.readable() && later.id == s.id && later.last >= s.last && later.sealed >= s.sealed
}

// page returns one that describes the stream, with no records.
func (s state) page() stream.Page {
	return stream.Page{ID: s.id, First: s.first, Last: s.last, Sealed: s.sealed != 0, Aborted: s.sealed == aborted, Reason: s.reason}
}

// counted returns the key whose size is indexed.
func (s state) counted(at keys) string {
	if s.format == formatOne {
		return at.producers()
	}
	return at.index()
}

func unreadable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", stream.ErrFormat, fmt.Sprintf(format, args...))
}
