package codec

import (
	"encoding/json"
	"net/netip"
	"testing"
	"time"
)

type order[Extra any] struct {
	ID       int64
	Customer string
	At       time.Time
	Total    float64
	Tags     []string
	Extra    Extra
}

func BenchmarkPlain(b *testing.B) {
	benchmark(b, map[string]string{"region": "west", "plan": "pro"})
}

func BenchmarkAny(b *testing.B) {
	benchmark(b, object{"region": "west", "retries": 3})
}

func BenchmarkAnyWithLargeInteger(b *testing.B) {
	benchmark(b, object{"region": "west", "nanos": noon.UnixNano()})
}

func BenchmarkMethods(b *testing.B) {
	benchmark(b, netip.MustParseAddr("192.0.2.1"))
}

func benchmark[Extra any](b *testing.B, extra Extra) {
	item := order[Extra]{42, "Ada Lovelace", noon, 19.99, []string{"gift", "express"}, extra}
	encode, decode := JSON[order[Extra]]()
	record, err := encode(item)
	if err != nil {
		b.Fatal(err)
	}
	measure(b, "Marshal", item, func(item order[Extra]) ([]byte, error) { return json.Marshal(&item) })
	measure(b, "encode", item, encode)
	measure(b, "Unmarshal", record, func(record []byte) (item order[Extra], err error) {
		err = json.Unmarshal(record, &item)
		return item, err
	})
	measure(b, "decode", record, decode)
}

func measure[In, Out any](b *testing.B, name string, in In, convert func(In) (Out, error)) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := convert(in); err != nil {
				b.Fatal(err)
			}
		}
	})
}
