package redisstore

import (
	"fmt"
	"strconv"
	"strings"
)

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
