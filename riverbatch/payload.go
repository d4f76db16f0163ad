package riverbatch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// formatVersion is that of a coalesced job's arguments and of its output.
const formatVersion = 1

// Args are the arguments of a job that holds many items of type In.
type Args[In river.JobArgs] struct {
	Version int             `json:"version"`
	Items   json.RawMessage `json:"items"` // an array, in which a string holds an item's JSON as text
}

// Kind is In's kind followed by "_batch". As in River, it must not depend on a value.
func (Args[In]) Kind() string { return zeroOf[In]().Kind() + "_batch" }

// InsertOpts returns In's own options, if it has any, without their uniqueness,
// which cannot apply to a list.
func (Args[In]) InsertOpts() (opts river.InsertOpts) {
	if args, ok := river.JobArgs(zeroOf[In]()).(river.JobArgsWithInsertOpts); ok {
		opts = args.InsertOpts()
	}
	opts.UniqueOpts = river.UniqueOpts{}
	return opts
}

// zeroOf returns an In on which methods can be called, even if In is a pointer.
func zeroOf[In river.JobArgs]() (zero In) {
	if t := reflect.TypeFor[In](); t.Kind() == reflect.Pointer {
		reflect.ValueOf(&zero).Elem().Set(reflect.New(t.Elem()))
	}
	return zero
}

// envelopeBytes is what a payload takes besides its items and their commas.
const envelopeBytes = len(`{"version":1,"items":[]}`)

func (a Args[In]) items() (items []json.RawMessage, err error) {
	if err := checkVersion(a.Version); err != nil {
		return nil, fmt.Errorf("riverbatch: the payload: %w", err)
	}
	if err := json.Unmarshal(a.Items, &items); err != nil {
		return nil, fmt.Errorf("riverbatch: the payload's items are not a list: %w", err)
	}
	return items, nil
}

func encodeItem[In any](item In) ([]byte, error) {
	text, err := json.Marshal(&item)
	if err != nil || (text[0] != '"' && fitsJSONB(text)) {
		return text, err
	}
	return json.Marshal(string(text))
}

func decodeItem[In any](text []byte) (item In, err error) {
	var quoted string
	if bytes.HasPrefix(text, []byte(`"`)) && json.Unmarshal(text, &quoted) == nil {
		text = []byte(quoted)
	}
	err = json.Unmarshal(text, &item)
	return item, err
}

// fitsJSONB reports whether Postgres is sure to store some valid JSON. It refuses
// NUL, half a surrogate pair and bad UTF-8, and writes an exponent out in digits.
func fitsJSONB(text []byte) bool {
	inString := false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			inString = !inString
		case '\\':
			i++
			if text[i] == 'u' && (string(text[i+1:i+5]) == "0000" || text[i+1] == 'd' || text[i+1] == 'D') {
				return false
			}
		case 'e', 'E':
			if !inString && '0' <= text[i-1] && text[i-1] <= '9' {
				return false
			}
		}
	}
	return utf8.Valid(text)
}

func checkVersion(version int) error {
	if version != formatVersion {
		return fmt.Errorf("it has format version %d, and this release reads version %d", version, formatVersion)
	}
	return nil
}

// An output is what the attempts at a job have made of its items so far.
type output struct {
	Version int      `json:"version"`
	Answers []answer `json:"answers"`
}

// An answer has at most one of its first three fields set.
type answer struct {
	Value  json.RawMessage `json:"value,omitempty"`
	Quoted string          `json:"quoted,omitempty"` // the value's JSON, where jsonb would refuse it
	Error  string          `json:"error,omitempty"`
	Final  bool            `json:"final,omitempty"` // the error is not to be retried
}

func succeeded(value []byte) answer {
	if !fitsJSONB(value) {
		return answer{Quoted: string(value)}
	}
	return answer{Value: value}
}

const maxErrorText = 2000

func failed(err error, final bool) answer {
	return answer{Error: storable(err), Final: final}
}

// storable returns err's text in a form that a job's row can hold.
func storable(err error) string {
	text := cmp.Or(err.Error(), "an error with no text")
	return strings.ReplaceAll(strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "\uFFFD"), "\x00", "\uFFFD")
}

// value returns the answer's JSON, or nil if the item has not succeeded.
func (a answer) value() []byte {
	if a.Quoted != "" {
		return []byte(a.Quoted)
	}
	return a.Value
}

func (a answer) settled() bool { return a.Final || a.value() != nil }

// answersOf returns an answer for each of a job's n items, empty where there is none yet.
func answersOf(job *rivertype.JobRow, n int) ([]answer, error) {
	stored := job.Output()
	if len(stored) == 0 {
		return make([]answer, n), nil
	}
	var out output
	err := json.Unmarshal(stored, &out)
	if err == nil || out.Version > formatVersion {
		err = checkVersion(out.Version)
	}
	if err == nil && len(out.Answers) != n {
		err = fmt.Errorf("%d answers for %d items", len(out.Answers), n)
	}
	if err != nil {
		return nil, fmt.Errorf("riverbatch: the output of job %d: %w", job.ID, err)
	}
	return out.Answers, nil
}
