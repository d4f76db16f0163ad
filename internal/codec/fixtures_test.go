package codec

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"
)

// secret is the content of the items, which no error may show.
const secret = "hunter2"

var noon = time.Date(2024, 5, 6, 12, 0, 0, 7, time.UTC)

type object = map[string]any

type (
	Event struct{ Meta object }

	box[T any] struct{ V T }

	private struct {
		Name  string
		token string
		Skip  chan int `json:"-"`
		cache int      `json:"-"`
	}

	Left   struct{ ID int }
	Right  struct{ ID int }
	Tagged struct {
		Key int `json:"ID"`
	}
	conflict struct {
		Left
		Right
	}
	tagWins struct {
		Left
		Tagged
	}
	shadow struct {
		Left
		ID int
	}
	Chain struct {
		*Chain
		N int
	}

	base       struct{ N any }
	viaValue   struct{ base }
	viaPointer struct{ *base }
	viaTag     struct {
		*base `json:"base"`
	}

	Stamped struct {
		time.Time
		Note string
	}
	nestedStamp  struct{ Stamped }
	pointerStamp struct{ *time.Time }
	viaPair      struct {
		pair
		Note string
	}

	node struct {
		Next *node
		Text string
	}

	quoted struct {
		N uint64  `json:",string"`
		F float64 `json:",string"`
	}
	quotedNumber struct {
		N doubled `json:",string"`
	}
	optional struct {
		A level `json:",omitempty"`
		B level `json:",omitzero"`
	}
	mixed struct {
		N      int64
		Number json.Number
		Raw    json.RawMessage
		Any    any
	}
)

// pair has both methods.
type pair struct{ text string }

func (p pair) MarshalText() ([]byte, error) { return []byte(p.text), nil }

func (p *pair) UnmarshalText(text []byte) error {
	p.text = string(text)
	return nil
}

// doubled has both methods, and writes a bare number.
type doubled int

func (d doubled) MarshalJSON() ([]byte, error) { return json.Marshal(int(d) * 2) }

func (d *doubled) UnmarshalJSON(text []byte) error {
	n, err := strconv.Atoi(string(text))
	*d = doubled(n / 2)
	return err
}

// forgetful has both methods, and keeps nothing.
type forgetful struct{ N int }

func (f forgetful) MarshalJSON() ([]byte, error) { return json.Marshal(f.N) }
func (forgetful) UnmarshalJSON([]byte) error     { return nil }

// ownStamp embeds a time, and has methods that keep its other field.
type ownStamp struct {
	time.Time
	Note string
}

func (s ownStamp) MarshalJSON() ([]byte, error) { return json.Marshal([]any{s.Time, s.Note}) }

func (s *ownStamp) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[]any{&s.Time, &s.Note})
}

// These only marshal.
type (
	level    int
	redacted string
	failing  struct{}
	renamed  struct{ Kept, Moved string }
	daily    struct{ At time.Time }
	extended struct {
		At   time.Time
		Tags []string
		Meta object
	}
)

var errFailing = errors.New(secret)

func (l level) MarshalText() ([]byte, error)  { return []byte("L" + strconv.Itoa(int(l)%10)), nil }
func (redacted) MarshalText() ([]byte, error) { return []byte("***"), nil }
func (failing) MarshalJSON() ([]byte, error)  { return nil, errFailing }

func (r renamed) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"Kept": r.Kept, "elsewhere": r.Moved})
}

func (d daily) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"At": d.At.Truncate(24 * time.Hour)})
}

func (e extended) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"At": e.At, "Tags": e.Tags, "Meta": e.Meta, "version": 2})
}

// These only unmarshal.
type (
	lowered string
	lenient struct{ V any }
)

func (l *lowered) UnmarshalText(text []byte) error {
	*l = lowered(strings.ToLower(string(text)))
	return nil
}

func (l *lenient) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, (*box[any])(l))
}

type statusError struct{ Code int }

func (e statusError) Error() string { return strconv.Itoa(e.Code) }

func list(length int) *node {
	var head *node
	for range length {
		head = &node{Next: head}
	}
	return head
}
