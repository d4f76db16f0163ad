package codec

import (
	"bytes"
	"encoding/json"
	"reflect"
	"unicode/utf8"
)

// ReplacedText reports whether json.Marshal, in making record of a T, has had to
// replace bytes that are not UTF-8.
func ReplacedText[T any](record []byte) bool {
	if !hasBadBytes(record) {
		return false
	}
	// A RawMessage may have had the escape already. Only there does it survive a round trip.
	back, err := tryDecode(record, reflect.TypeFor[T]())
	if err != nil {
		return true
	}
	again, err := json.Marshal(back.Addr().Interface())
	return err != nil || !utf8.Valid(record) || escapedReplacements(again) < escapedReplacements(record)
}

// hasReplacement looks for U+FFFD, which JSON writes for bytes that are not UTF-8.
func hasReplacement(text []byte) bool {
	return bytes.Contains(text, []byte(`\ufffd`)) || bytes.Contains(text, []byte("\ufffd"))
}

// hasBadBytes reports whether text was made from bytes that are not UTF-8.
// For those encoding/json escapes U+FFFD; a real one it writes as it is.
func hasBadBytes(text []byte) bool {
	return !utf8.Valid(text) || bytes.Contains(text, []byte(`\ufffd`)) && escapedReplacements(text) > 0
}

func escapedReplacements(text []byte) int {
	return bytes.Count(bytes.ReplaceAll(text, []byte(`\\`), []byte("_")), []byte(`\ufffd`))
}
