package redisstore

import (
	"errors"
	"strconv"
	"strings"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

// announcedBytes bounds the records that travel in an announcement. For more, a
// read costs less than a copy for each replica and each node of a cluster.
const announcedBytes = 4 << 10

// announced returns the end of an append's announcement: its records in frames,
// or nothing if they are too many.
func announced(records [][]byte, size int) []byte {
	if size += len(records); size > announcedBytes {
		return nil
	}
	return frame.Append(make([]byte, 0, size), records...)
}

// parseAnnouncement reports false for anything but an append of records.
func parseAnnouncement(message string) (stream.Page, bool) {
	words := strings.SplitN(message, " ", 6)
	if len(words) < 6 {
		return stream.Page{}, false
	}
	first, err1 := strconv.ParseInt(words[1], 10, 64)
	last, err2 := strconv.ParseInt(words[2], 10, 64)
	tagBefore, err3 := parseTag(words[3])
	tag, err4 := parseTag(words[4])
	page := stream.Page{ID: words[0], First: first, Last: last}
	for rest := []byte(words[5]); len(rest) > 0; {
		record, after, ok := frame.Cut(rest)
		if !ok {
			return stream.Page{}, false
		}
		page.Records, rest = append(page.Records, record), after
	}
	before := last - int64(len(page.Records))
	page.Runs = []stream.Run{{First: before, Tag: tagBefore}, {First: before + 1, Tag: tag}}
	return page, errors.Join(err1, err2, err3, err4) == nil
}

func parseTag(text string) (uint64, error) { return strconv.ParseUint(text, 16, 64) }
