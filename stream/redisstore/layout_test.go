package redisstore

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sheaf/sheaf/stream/internal/frame"
)

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\x01a\x02bc", "\x05abc", "\x80", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		f.Add([]byte(seed))
	}
	f.Add(make([]byte, packRecords+1))
	f.Fuzz(func(t *testing.T, value []byte) {
		records, err := packed.decode(nil, value)
		if err != nil {
			return
		}
		if len(records) == 0 || len(records) > packRecords || frame.Size(records)+len(records) > len(value) {
			t.Fatalf("%d bytes gave %d records of %d bytes", len(value), len(records), frame.Size(records))
		}
		checkRoundTrip(t, records)
	})
}

func TestPacksRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, largest := range []int{1, 10, 200, 5000, 2 * packBytes} {
		records := make([][]byte, min(2500, maxAppendBytes/largest))
		for i := range records {
			records[i] = bytes.Repeat([]byte{byte(i)}, random.IntN(largest))
		}
		checkRoundTrip(t, records)
	}
}

func checkRoundTrip(t *testing.T, records [][]byte) {
	t.Helper()
	args, _ := packed.encode(nil, nil, records)
	var decoded [][]byte
	for pair := range slices.Chunk(args, 2) {
		count, value := pair[0].(int), pair[1].([]byte)
		got, err := packed.decode(nil, value)
		if err != nil || len(got) != count || count > 1 && len(value) > packBytes {
			t.Fatalf("a pack of %d records in %d bytes gave %d, %v", count, len(value), len(got), err)
		}
		decoded = append(decoded, got...)
	}
	if !slices.EqualFunc(decoded, records, bytes.Equal) {
		t.Fatal("the records changed")
	}
}

func TestRecordsRunOnFromTheOffset(t *testing.T) {
	entry := func(id, field, value string) any { return []any{id, []any{field, value}} }
	abc, de := entry("0-3", "pack", "\x01a\x01b\x01c"), entry("0-5", "pack", "\x01d\x01e")
	for name, c := range map[string]struct {
		layout  layout
		entries []any
		from    int64
		want    string // empty for an error
	}{
		"within a pack":    {packed, []any{abc, de}, 2, "bcde"},
		"before a pack":    {packed, []any{de}, 3, ""},
		"overlapping pack": {packed, []any{abc, entry("0-4", "pack", "\x01d\x01e")}, 1, "abc"},
		"torn pack":        {packed, []any{entry("0-1", "pack", "\x02a")}, 1, ""},
		"up to a gap":      {plain, []any{entry("0-1", "data", "a"), entry("0-3", "data", "c")}, 1, "a"},
		"at a gap":         {plain, []any{entry("0-3", "data", "c")}, 2, ""},
		"other field":      {plain, []any{abc}, 3, ""},
		"not an entry":     {plain, []any{nil}, 1, ""},
		"nothing":          {plain, nil, 1, ""},
	} {
		records, err := c.layout.records(c.entries, c.from)
		if got := string(slices.Concat(records...)); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
