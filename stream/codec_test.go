package stream_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/stream"
)

func TestTokenThatEndsInsideACharacter(t *testing.T) {
	tokens := "\xe2\x82 \xac" // a euro sign
	scenario(t, "is kept by Text", func(r *rig) {
		p := r.publisher(stream.Text, stream.Config{})
		r.push(p, tokens)
		r.is(p.Seal(r.ctx), nil)
		r.holds(tokens)
	})
	scenario(t, "is refused by JSON", func(r *rig) {
		p := r.publisher(stream.JSON[string], stream.Config{})
		r.push(p, tokens)
		if err := p.Seal(r.ctx); err == nil || !strings.Contains(err.Error(), "UTF-8") || r.sealed() {
			r.Errorf("Seal returned %v", err)
		}
		r.unwritten(p, tokens)
	})
}

func TestJSONRefusesOnlyTextThatItWouldChange(t *testing.T) {
	type event struct {
		Text   string
		Labels map[string]int
		Raw    json.RawMessage
	}
	escaped := json.RawMessage(`"\ufffd"`)
	for name, tc := range map[string]struct {
		value   event
		refused bool
	}{
		"a real U+FFFD":              {event{Text: "\ufffd"}, false},
		"text about the escape":      {event{Text: `\ufffd \\ufffd`}, false},
		"an escape that came so":     {event{Raw: escaped}, false},
		"a bad byte beside that":     {event{Text: "\xff", Raw: escaped}, true},
		"a bad byte after a slash":   {event{Text: "\\\xff"}, true},
		"a bad byte in a key":        {event{Labels: map[string]int{"\xff": 1}}, true},
		"a bad byte in a RawMessage": {event{Raw: json.RawMessage("\"\xff\"")}, true},
	} {
		if _, err := stream.JSON(t.Context(), []event{tc.value}); (err != nil) != tc.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRecordOverTheLimitMatchesEitherPackagesError(t *testing.T) {
	bubble(t, func(r *rig) {
		r.limits.RecordBytes = 3
		p := r.publisher(stream.Text, stream.Config{})
		r.push(p, "long")
		if err := p.Close(r.ctx); !errors.Is(err, stream.ErrTooLarge) || !errors.Is(err, sheaf.ErrTooLarge) {
			r.Errorf("Close returned %v", err)
		}
	})
}
