package stream_test

import (
	"testing"

	"github.com/sheaf/sheaf/stream"
)

// Stores keep digests, so a change would turn repeats into conflicts after an upgrade.
func TestDigestNeverChanges(t *testing.T) {
	for want, records := range map[uint64][][]byte{
		0x00000000_811c9dc5: nil,
		0xe3069283_52162f44: encode("1234", "", "56789"), // the high half is CRC-32C's check value
	} {
		if got := (stream.Append{Records: records}).Digest(); got != want {
			t.Errorf("records %q: got %#x, want %#x", records, got, want)
		}
	}
}
