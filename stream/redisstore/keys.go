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

// keys names a stream by the key of its log.
type keys string

func (k keys) log() string   { return string(k) }
func (k keys) meta() string  { return string(k) + ":meta" }
func (k keys) index() string { return string(k) + ":index" }

// Format 1 has these in place of the index.
func (k keys) producers() string { return string(k) + ":producers" }
func (k keys) pages() string     { return string(k) + ":pages" }
func (k keys) times() string     { return string(k) + ":times" }

// A typedKey has the name that TYPE should give for it.
type typedKey struct{ key, kind string }

func (k keys) typed() []typedKey {
	return []typedKey{{k.log(), "stream"}, {k.meta(), "hash"}, {k.index(), "zset"}}
}

// The bases of the lists in the index that readers use, as in common.lua.
const (
	pagesList int64 = 1e15
	runsList  int64 = 2e15
)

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
