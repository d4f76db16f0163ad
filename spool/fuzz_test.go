package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"testing"
	"time"
)

func FuzzFrames(f *testing.F) {
	f.Add(uint64(7), appendFrame(appendFrame(nil, 7, 0, []byte("one")), 7, 1, nil))
	f.Add(uint64(0), appendFrame([]byte("noise"), 0, 3, []byte("two")))
	f.Add(uint64(0), make([]byte, 64))
	f.Fuzz(func(t *testing.T, first uint64, segment []byte) {
		rest := segment
		for got := range frames(segmentKey(first, time.Time{}), segment) {
			var found bool
			if _, rest, found = bytes.Cut(rest, appendFrame(nil, first, int(got.number-first), got.record)); !found {
				t.Fatalf("record %d is not framed in the segment, after the one before it", got.number)
			}
		}
		if got, ok := parseFrame(appendFrame(nil, first, 1, segment), first); !ok || !bytes.Equal(got.record, segment) {
			t.Fatal("a record does not come back from its frame")
		}
	})
}

func FuzzDecodeLedger(f *testing.F) {
	f.Add([]byte(`{"id":"A","next":9,"done":[[0,2],[5,6]],"batches":2,"claims":[{"batch":2,"records":[[2,4]]}]}`))
	f.Add([]byte(`{"next":1,"done":[[3,2]]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		l, err := decodeLedger(binary.BigEndian.AppendUint32(bytes.Clone(text), checksum(0, text)))
		if err != nil {
			if !errors.Is(err, ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		data, err := l.encode()
		diskMust(t, err)
		if again, err := decodeLedger(data); err != nil || !reflect.DeepEqual(again, l) || l.oldest() > l.Next {
			t.Fatalf("%+v came back as %+v, %v", l, again, err)
		}
		data[len(text)%len(data)] ^= 1
		if _, err := decodeLedger(data); err == nil {
			t.Fatal("a flipped bit passed")
		}
	})
}
