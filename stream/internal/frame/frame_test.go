package frame_test

import (
	"strings"
	"testing"

	"github.com/sheaf/sheaf/stream/internal/frame"
)

func TestFramesHaveTheStoredForm(t *testing.T) {
	long := strings.Repeat("x", 300)
	stored := "\x01a" + "\x00" + "\xac\x02" + long

	if got := frame.Append([]byte("before"), []byte("a"), nil, []byte(long)); string(got) != "before"+stored {
		t.Errorf("Append gave %q", got)
	}

	value := []byte(stored)
	for _, want := range []string{"a", "", long} {
		record, rest, ok := frame.Cut(value)
		if !ok || string(record) != want {
			t.Fatalf("Cut gave %q, %t; want %q", record, ok, want)
		}
		if cap(record) != len(record) {
			t.Errorf("appending to %q would overwrite the next frame", record)
		}
		value = rest
	}
	if len(value) > 0 {
		t.Errorf("%q is left over", value)
	}
}

func TestCutRefusesWhatIsNotAWholeFrame(t *testing.T) {
	for name, value := range map[string]string{
		"nothing":             "",
		"half a length":       "\x80",
		"a byte short":        "\x04abc",
		"the largest length":  "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
		"a length of 65 bits": "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02",
	} {
		if record, _, ok := frame.Cut([]byte(value)); ok {
			t.Errorf("%s: got the record %q", name, record)
		}
	}
}
