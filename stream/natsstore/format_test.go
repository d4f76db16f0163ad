package natsstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sheaf/sheaf/stream"
	"github.com/sheaf/sheaf/stream/internal/frame"
)

func FuzzEntry(f *testing.F) {
	f.Add(`{"id":"A","first":1,"last":2,"count":2}`, []byte("\x01a\x00"))
	f.Add(`{"id":"A","first":1,"last":0,"count":0,"sealed":true}`, []byte{})
	f.Add(`{"id":"A","first":1,"last":1,"count":1}`, []byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add(`{"id":"A","first":1,"last":9000000000000,"count":9000000000000}`, []byte("\x00"))
	f.Fuzz(func(t *testing.T, state string, body []byte) {
		e, err := decodeEntry(message{Header: nats.Header{formatHeader: {messageFormat}, stateHeader: {state}}, Data: body})
		var records [][]byte
		if err == nil {
			records, err = e.unpack()
		}
		if err != nil {
			if !errors.Is(err, stream.ErrFormat) {
				t.Fatalf("got error %v, want ErrFormat", err)
			}
			return
		}
		if int64(len(records)) != e.Count || e.Count > 0 && e.offset() < 1 || len(frame.Append(nil, records...)) > len(body) {
			t.Fatalf("accepted %+v with records %q", e.state, records)
		}
	})
}

func FuzzRecordsRoundTrip(f *testing.F) {
	f.Add([]byte("a,,bc"))
	f.Add(make([]byte, 300))
	f.Fuzz(func(t *testing.T, joined []byte) {
		want := bytes.Split(joined, []byte(","))
		got, err := entry{state: state{Count: int64(len(want))}, body: frame.Append(nil, want...)}.unpack()
		if err != nil || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %q and error %v, want %q", got, err, want)
		}
	})
}

func FuzzArchive(f *testing.F) {
	f.Add([]byte(`{"id":"A","edition":1,"marks":[{"producer":"p","last":1,"digest":"7"},{"producer":"q","last":2}]}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, body []byte) {
		a, err := decodeArchive(message{Header: nats.Header{formatHeader: {messageFormat}}, Data: body})
		if err != nil && !errors.Is(err, stream.ErrFormat) {
			t.Fatalf("got error %v, want ErrFormat", err)
		}
		if next := a.absorb(state{}, 1); len(next.Marks) > 2 || next.Forgotten < a.Forgotten {
			t.Fatalf("%+v became %+v", a, next)
		}
	})
}

func TestLargestMessagesFit(t *testing.T) {
	const most = math.MaxInt64
	widest := func(n int) (ms marks) {
		for i := range n {
			ms = append(ms, mark{producerKey(fmt.Sprint(i)), most, most, most, math.MaxUint64})
		}
		return ms
	}
	at, id := subjectsOf(strings.Repeat("p", 64), strings.Repeat(".", stream.MaxName)), strings.Repeat("A", 26)
	const serverHeaders = 1500 // of a batch and of a direct get, which has the subject
	const lengthBytes = 4 * appendRecords

	s := state{
		ID: id, First: most, Last: most, Count: most, Tag: math.MaxUint64, Prior: math.MaxUint64,
		Aborted: true, Reason: make([]byte, stream.MaxReason), Marks: widest(recentMarks), Archive: most, Expires: most,
	}
	m, err := encodeEntry(at, s, nil)
	if size := m.Size() + serverHeaders + lengthBytes; err != nil || size > envelopeBytes {
		t.Errorf("an entry's envelope takes %d bytes of %d, with error %v", size, envelopeBytes, err)
	}
	m, err = encodeEntry(at, s, make([]byte, announcedBytes))
	if size := m.Size() + serverHeaders; err != nil || size > leastPayload {
		t.Errorf("an entry that announces its records takes %d bytes of %d, with error %v", size, leastPayload, err)
	}
	m, err = encodeArchive(at, archive{id, most, most, widest(2 * archivedMarks)})
	scheduleExpiry(m, at, 1)
	if size, room := m.Size()+serverHeaders, 2*archivedMarks*markBytes+envelopeBytes; err != nil || size > room {
		t.Errorf("an archive takes %d bytes of %d, with error %v", size, room, err)
	}
}
