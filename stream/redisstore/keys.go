package redisstore

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Key returns the key of the Redis stream that holds the named stream's records.
// It is also the channel on which appends are announced.
func (s *Store) Key(name string) string { return s.prefix + "{" + escape(name) + "}" }

const metaSuffix = ":meta"

// keysOf returns a stream's keys, in the order that state.lua takes them.
func keysOf(log string) []string {
	return []string{log, log + metaSuffix, log + ":producers", log + ":pages", log + ":times"}
}

// escape percent-encodes what would end a hash tag or be hard to read. It does not
// ask what is printable, since that changes with the version of Unicode.
func escape(name string) string {
	var escaped strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError || unicode.IsControl(r) || strings.ContainsRune("%{} ", r) {
			for i := range size {
				fmt.Fprintf(&escaped, "%%%02X", name[i])
			}
		} else {
			escaped.WriteRune(r)
		}
		name = name[size:]
	}
	return escaped.String()
}
