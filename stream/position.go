package stream

import (
	"fmt"
	"hash/crc64"
)

// A Position says where reading begins. It is applied when the iteration starts.
// The zero Position is Oldest.
type Position struct {
	anchor anchor
	n      int64
	after  Cursor
}

type anchor int

const (
	oldest anchor = iota
	atOffset
	beforeEnd
)

// Oldest is the first record that the store still has.
func Oldest() Position { return Position{} }

// At is the record with the given offset, from 1. To resume, use After.
func At(offset int64) Position { return Position{anchor: atOffset, n: offset} }

// After is the record that follows a cursor's. If the stream no longer has the
// records that led up to the cursor, reading fails with ErrLost or ErrExpired.
func After(c Cursor) Position { return Position{anchor: atOffset, n: c.offset + 1, after: c} }

// End is the next record to be appended.
func End() Position { return Last(0) }

// Last is the nth record from the end, or the oldest if there are fewer.
func Last(n int64) Position { return Position{anchor: beforeEnd, n: n} }

// A Cursor names a record, and the history that led to it. Save its text to
// resume with [After], in any process. The zero Cursor comes before offset 1 of
// any stream, and its text is empty.
type Cursor struct {
	offset int64
	stream uint64 // from fingerprint
	tag    uint64
}

var ecma = crc64.MakeTable(crc64.ECMA)

// fingerprint shortens a Page.ID, and is never 0. Saved cursors hold it, so it never changes.
func fingerprint(id string) uint64 { return crc64.Checksum([]byte(id), ecma) | 1 }

// The text begins with the version of its format.
const cursorFormat = "1-%d-%x-%x"

// String returns at most 55 letters, digits and hyphens.
func (c Cursor) String() string {
	if c == (Cursor{}) {
		return ""
	}
	return fmt.Sprintf(cursorFormat, c.offset, c.stream, c.tag)
}

// ParseCursor is the reverse of [Cursor.String]. Any other text gives ErrInvalid.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	if text == "" {
		return c, nil
	}
	_, err := fmt.Sscanf(text, cursorFormat, &c.offset, &c.stream, &c.tag)
	if err != nil || c.offset < 1 || c.stream == 0 || c.String() != text {
		return Cursor{}, fmt.Errorf("%w: %.60q is not a cursor", ErrInvalid, text)
	}
	return c, nil
}

// MarshalText implements encoding.TextMarshaler with String.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler with ParseCursor.
func (c *Cursor) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCursor(string(text))
	return err
}
