package riverbatch

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/riverqueue/river/rivertype"
)

type memo struct{ Text string }

func (memo) Kind() string { return "memo" }

type word string

func (word) Kind() string { return "word" }

func TestFitsJSONB(t *testing.T) {
	for text, want := range map[string]bool{
		`{"a":[true,false,null,-1.5]}`: true,
		`"\u003c 1e5 \" 2e5 日本 🌾"`:     true,
		`"\\u0000"`:                    true,
		`"\\\u0000"`:                   false,
		`{"\u0000":1}`:                 false,
		`"\ud800"`:                     false,
		`"\uDC00"`:                     false,
		"\"\xff\"":                     false,
		`["\\",1E999999]`:              false,
	} {
		if got := fitsJSONB([]byte(text)); got != want {
			t.Errorf("fitsJSONB(%s) = %v", text, got)
		}
	}
}

func FuzzItemsAndErrorsAreStorable(f *testing.F) {
	for _, seed := range []string{"", "a\x00b", `"quoted"`, `\u0000`, "<שלום>", "\xff", "x" + strings.Repeat("é", maxErrorText)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stored := failed(errors.New(text), false).Error
		if stored == "" || !utf8.ValidString(stored) || strings.Contains(stored, "\x00") || len(stored) > 3*maxErrorText {
			t.Errorf("the error is stored as %q", stored)
		}
		if utf8.ValidString(text) {
			survivesEncoding(t, memo{text})
			survivesEncoding(t, word(text))
		}
	})
}

func survivesEncoding[In comparable](t *testing.T, item In) {
	t.Helper()
	encoded, err := encodeItem(item)
	if err != nil || !fitsJSONB(encoded) {
		t.Fatalf("%#v is encoded as %s, %v", item, encoded, err)
	}
	if got, err := decodeItem[In](encoded); got != item || err != nil {
		t.Errorf("%#v came back as %#v, %v", item, got, err)
	}
}

func FuzzPayload(f *testing.F) {
	f.Add(`{"version":1,"items":[{"Text":"a"},"{\"Text\":\"\\u0000\"}",null,7,"","{"]}`)
	f.Add(`{"version":2,"items":[]}`)
	f.Add(`{"version":1,"items":{}}`)
	f.Add(`{"version":1}`)
	f.Fuzz(func(t *testing.T, payload string) {
		var args Args[memo]
		if json.Unmarshal([]byte(payload), &args) != nil {
			return // River fails the attempt itself.
		}
		items, err := args.items()
		if err == nil && args.Version != formatVersion {
			t.Fatalf("version %d was accepted", args.Version)
		}
		for _, text := range items {
			if item, err := decodeItem[memo](text); err == nil {
				survivesEncoding(t, item)
			}
		}
	})
}

func FuzzOutput(f *testing.F) {
	f.Add(`{"version":1,"answers":[{"value":null},{"quoted":"\"\\u0000\""},{"error":"no","final":true},{}]}`, uint8(4))
	f.Add(`{"version":1,"answers":[{"value":1}]}`, uint8(2))
	f.Add(`{"version":2,"answers":"packed"}`, uint8(1))
	f.Add(`null`, uint8(0))
	f.Fuzz(func(t *testing.T, stored string, items uint8) {
		read := func(stored string) ([]answer, error) {
			return answersOf(&rivertype.JobRow{Metadata: []byte(`{"output":` + stored + `}`)}, int(items))
		}
		answers, err := read(stored)
		if err != nil {
			return
		}
		if len(answers) != int(items) {
			t.Fatalf("%d answers for %d items", len(answers), items)
		}
		// The next attempt writes them back, and must not unsettle any.
		rewritten, err := json.Marshal(output{formatVersion, answers})
		if err != nil {
			t.Fatal(err)
		}
		again, err := read(string(rewritten))
		if err != nil {
			t.Fatal(err)
		}
		for i, a := range answers {
			if b := again[i]; a.settled() != b.settled() || a.Error != b.Error || !reflect.DeepEqual(meaning(a), meaning(b)) {
				t.Errorf("answer %d was %+v, and is now %+v", i, a, b)
			}
		}
	})
}

func meaning(a answer) (value any) {
	if err := json.Unmarshal(a.value(), &value); err != nil {
		return reflect.TypeOf(err)
	}
	return value
}
