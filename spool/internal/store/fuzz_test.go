package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func FuzzFrames(f *testing.F) {
	f.Add(uint64(7), appendFrame(appendFrame(nil, 7, 0, nil, []byte("one")), 7, 1, []byte("key"), nil))
	f.Add(uint64(0), appendFrame([]byte("noise"), 0, 3, []byte{}, []byte("two")))
	f.Add(uint64(0), make([]byte, 64))
	f.Fuzz(func(t *testing.T, first uint64, segment []byte) {
		end := 0
		for at, got := range frames(segmentKey(first, 0), segment) {
			if key, record := got.content(); at < end || !bytes.HasPrefix(segment[at:], got.raw) || len(key)+len(record) > len(got.raw) {
				t.Fatalf("record %d is not framed in the segment, after the one before it", got.number)
			}
			end = at + len(got.raw)
		}
		half := append([]byte{}, segment[:len(segment)/2]...)
		got, ok := parseFrame(appendFrame(nil, first, 1, half, segment), first)
		if !ok || len(got.raw) != Framing(half)+len(segment) {
			t.Fatal("a frame fails its own checks")
		}
		if key, record := got.content(); key == nil || !bytes.Equal(key, half) || !bytes.Equal(record, segment) {
			t.Fatal("a record does not come back from its frame")
		}
	})
}

func FuzzDecodeLedger(f *testing.F) {
	f.Add([]byte(`{"id":"A","next":9,"done":[[0,2],[5,6]],"batches":2,"claims":[{"batch":2,"records":[[2,4]]}]}`))
	f.Add([]byte(`{"id":"A","next":9,"floor":2,"live":3,"batches":2,"closed":true}`))
	f.Add([]byte(`{"next":1,"done":[[3,2]]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		value := sealed(0, text)
		if _, err := decodeLedger(value); err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatal(err)
		}
		value[len(text)%len(value)] ^= 1
		if _, err := decodeLedger(value); err == nil {
			t.Fatal("a flipped bit passed")
		}
		if s := unpack(text); !s.valid(s.end()) || !slices.Equal(unpack(pack(s).data), s) {
			t.Fatalf("%v is no set, or does not come back", s)
		}
	})
}

// FuzzOpen overwrites a stretch of a file. Open may refuse it, but must not panic or hang.
func FuzzOpen(f *testing.F) {
	whole, err := os.ReadFile("../../testdata/format2-keyed.spool")
	if err != nil {
		f.Fatal(err)
	}
	for page := range uint(5) {
		f.Add(page*4096+8, []byte{1, 0, 255, 255})
	}
	f.Fuzz(func(t *testing.T, at uint, noise []byte) {
		path, data := filepath.Join(t.TempDir(), "spool"), bytes.Clone(whole)
		copy(data[at%uint(len(data)):], noise)
		must(t, os.WriteFile(path, data, 0o600))
		file, _, err := Open(path, true, func(*Found) {})
		if errors.Is(err, ErrFormat) || errors.Is(err, ErrDamaged) {
			return
		}
		must(t, err)
		must(t, errors.Join(file.Commit([]*Add{addOf("k", "v")}), file.Close()))
	})
}
