package integration

import (
	"bytes"
	"context"
	"fmt"

	"github.com/sheaf/sheaf/stream"
)

// A soakLedger counts items by producer. A record follows from its producer and
// its number, so a count is enough to say which must come next.
type soakLedger [soakProducers]int64

func (l *soakLedger) total() (sum int64) {
	for _, n := range l {
		sum += n
	}
	return sum
}

// soakRecord begins with its producer, and varies in length.
func soakRecord(producer int, n int64) []byte {
	return fmt.Appendf([]byte{byte(producer)}, "%*d", n%64, n)
}

type soakFollower struct {
	soakStream
	seen soakLedger
}

// follow checks each record until the stream is sealed. No outage lasts long
// enough to excuse an error.
func (f *soakFollower) follow(ctx context.Context) error {
	for r, err := range stream.Follow(ctx, f.store, f.name, stream.At(1)) {
		if err == nil {
			err = f.enter(r)
		}
		if err != nil {
			return fmt.Errorf("following %q after %d records: %w", f.name, f.seen.total(), err)
		}
	}
	return nil
}

func (f *soakFollower) enter(r stream.Record) error {
	if r.Offset != f.seen.total()+1 || len(r.Data) == 0 || r.Data[0] >= soakProducers {
		return fmt.Errorf("got %q at offset %d", r.Data, r.Offset)
	}
	producer := int(r.Data[0])
	if want := soakRecord(producer, f.seen[producer]); !bytes.Equal(r.Data, want) {
		return fmt.Errorf("got %q, want %q", r.Data, want)
	}
	f.seen[producer]++
	return nil
}
