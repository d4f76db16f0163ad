package streamtest

import (
	"strconv"
	"strings"

	"github.com/sheaf/sheaf/stream"
)

var nameChecks = []check{
	{name: "StreamsNeverCollide", run: streamNames},
	{name: "ProducersNeverCollide", run: producerNames},
	{name: "EmptyOrOverlongIsRefused", run: badNames},
}

// awkward holds text that means something to a server, next to what a careless
// escape would turn it into.
var awkward = []string{
	"a", "A", "{a}", "{a", "a}", "{}", "}{", "a:b", "a.b", "a b", "a_b", "a-b", "a/b", `a\b`, ".", "..", " ", "\r\n",
	"*", ">", "a.*", "?", "[a]", "%", "%25", "%7Ba%7D", "a%2Eb", "%s", ":meta", "\x00", "a\x00", "\xff", "\xfe", "\ufffd",
	"\u00e9", "e\u0301", "поток", "流れ", "تيار", "🌾",
}

// longest returns two names of the greatest length that differ only at the end.
func longest(prefix string) []string {
	stem := prefix + strings.Repeat("\xff", stream.MaxName-len(prefix)-1)
	return []string{stem + "1", stem + "2"}
}

func streamNames(s *subject) {
	names := append(longest(s.name), s.name)
	for _, text := range awkward {
		names = append(names, s.name+text)
	}
	for _, text := range []string{"{", "}", "{}", ".", " ", "$", "\x00"} {
		names = append(names, text+s.name)
	}
	for i, name := range names {
		s.named(name).isMissing()
		s.named(name).accepts(by("p", 1, strconv.Itoa(i)), 1)
	}
	for i, name := range names {
		s.named(name).holds(strconv.Itoa(i))
	}
}

func producerNames(s *subject) {
	// The last few are what a store might call its own fields.
	names := append(append(longest(""), awkward...), "id", "last", "sealed", "version")
	for range 2 { // the second time, as repeats
		for i, name := range names {
			s.accepts(by(name, 1, strconv.Itoa(i+1)), int64(i+1))
		}
	}
	s.holds(numbers(1, int64(len(names)))...)
}

func badNames(s *subject) {
	for _, name := range []string{"", longest(s.name)[0] + "x"} {
		s.named(name).refuses(by("p", 1, "a"), stream.ErrInvalid)
		_, err := s.store.Read(s.ctx, name, 1, 1)
		s.named(name).is("Store.Read", err, stream.ErrInvalid)
	}
}
