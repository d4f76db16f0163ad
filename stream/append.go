package stream

import (
	"errors"
	"fmt"
	"hash/crc32"
)

// An Append is one atomic write. Sending it again is safe.
type Append struct {
	// Producer names the writer. A higher Epoch fences the lower ones, and within
	// an epoch each append has a higher Sequence than the last. Both count from 1.
	Producer        string
	Epoch, Sequence int64

	// An append has exactly one of Records, Seal, Abort and Claim.
	Records [][]byte

	// Seal ends the stream as complete.
	Seal bool

	// Abort ends the stream as failed, for a Reason of up to MaxReason bytes.
	Abort  bool
	Reason string

	// Claim saves only the producer's mark, and so fences its lower epochs.
	Claim bool

	// Nonce, if set, is random, and the same each time that this append is sent.
	// A store that can lose an unconfirmed append derives Page.ID and Run.Tag
	// from it, so that readers who saw it go on when it is written again.
	Nonce uint64

	// Previous, if set, is the offset returned for the producer's previous
	// append in this epoch. A store that has lost that append refuses this one.
	Previous int64

	// NotBefore, if set, is an offset that the stream had not reached when this
	// append was first sent. A store that may have forgotten it since refuses
	// it, where it might otherwise write it twice.
	NotBefore int64
}

// MaxName is the most bytes in the name of a stream or a producer. Any bytes will do.
const MaxName = 256

// MaxReason is the most bytes in the reason for an abort. Any bytes will do.
const MaxReason = 1024

// CheckName returns ErrInvalid for a stream name that is empty or too long.
func CheckName(name string) error { return checkName("stream", name) }

func checkName(of, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("%w: the %s name is empty", ErrInvalid, of)
	case len(name) > MaxName:
		return fmt.Errorf("%w: the %s name is too long: %d bytes, and the limit is %d", ErrInvalid, of, len(name), MaxName)
	}
	return nil
}

// Check returns ErrInvalid or ErrTooLarge for an append that no stream can take.
func (a Append) Check(name string, limits Limits) error {
	if err := errors.Join(CheckName(name), checkName("producer", a.Producer)); err != nil {
		return err
	}
	switch {
	case a.Epoch < 1 || a.Sequence < 1:
		return fmt.Errorf("%w: Epoch is %d and Sequence is %d, but both count from 1", ErrInvalid, a.Epoch, a.Sequence)
	case a.Previous < 0 || a.NotBefore < 0:
		return fmt.Errorf("%w: Previous or NotBefore is negative", ErrInvalid)
	case countTrue(len(a.Records) > 0, a.Seal, a.Abort, a.Claim) != 1:
		return fmt.Errorf("%w: an append has exactly one of Records, Seal, Abort and Claim", ErrInvalid)
	case len(a.Reason) > MaxReason || a.Reason != "" && !a.Abort:
		return fmt.Errorf("%w: a Reason needs Abort, and has at most %d bytes", ErrInvalid, MaxReason)
	}
	if n := limits.fit(a.Records); n < len(a.Records) {
		return limits.refuse(a.Records[n])
	}
	return nil
}

func countTrue(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// fit returns how many records from the front go into one append.
func (l Limits) fit(records [][]byte) int {
	room := l.Bytes
	for i, record := range records {
		if i == l.Records || len(record) > min(room, l.RecordBytes) {
			return i
		}
		room -= len(record)
	}
	return len(records)
}

// refuse explains why a record did not fit.
func (l Limits) refuse(record []byte) error {
	if len(record) > l.RecordBytes {
		return fmt.Errorf("%w: a record has %d bytes, and the limit is %d", ErrTooLarge, len(record), l.RecordBytes)
	}
	return fmt.Errorf("%w: an append is limited to %d records and %d bytes", ErrTooLarge, l.Records, l.Bytes)
}

// A Mark is what a store remembers of a producer's latest append.
type Mark struct {
	Epoch, Sequence int64
	Last            int64 // the offset that the append returned
	Digest          uint64
}

// Fences reports whether the mark shuts out a lower epoch. A store bounds such
// marks apart from the others, so that no crowd of anonymous producers, which
// all have epoch 1, can push one out.
func (m Mark) Fences() bool { return m.Epoch > 1 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Digest sums up a's content, to catch a sequence that is used twice by mistake.
// Stores keep it, so it never changes: the high half is the CRC-32C of the
// records' bytes, and the low half is FNV-1a with each length as one step.
// That of a claim is 1, and of an abort 2.
func (a Append) Digest() uint64 {
	switch {
	case a.Claim:
		return 1
	case a.Abort:
		return 2
	}
	content, lengths := uint32(0), uint32(2166136261)
	for _, record := range a.Records {
		content = crc32.Update(content, castagnoli, record)
		lengths = (lengths ^ uint32(len(record))) * 16777619
	}
	return uint64(content)<<32 | uint64(lengths)
}

// A Standing is what a store knows when an append arrives. It is zero for a
// stream that does not exist.
type Standing struct {
	Last            int64
	Sealed, Aborted bool // as in a Page

	// Latest is the mark of the append's producer, or zero if there is none.
	Latest Mark

	// Forgotten is the highest Last of the marks that the store has dropped. Of
	// each kind (see Mark.Fences) it drops the oldest first.
	Forgotten int64
}

// Admit decides an append. If it is a repeat, the store writes nothing and
// returns s.Latest.Last. With an error, it writes nothing and returns that.
func (a Append) Admit(s Standing) (repeat bool, err error) {
	latest, known := s.Latest, s.Latest.Epoch > 0
	switch {
	case a.Epoch < latest.Epoch:
		return false, fmt.Errorf("%w: %d, and this is %d", ErrFenced, latest.Epoch, a.Epoch)
	case a.Epoch == latest.Epoch && a.Sequence < latest.Sequence:
		return false, fmt.Errorf("%w: %d, and this is %d", ErrStale, latest.Sequence, a.Sequence)
	case a.Epoch == latest.Epoch && a.Sequence == latest.Sequence:
		if a.Digest() != latest.Digest {
			return false, fmt.Errorf("%w: %d", ErrConflict, a.Sequence)
		}
		return true, nil
	case a.Previous > s.Last, !known && a.Previous > s.Forgotten,
		known && (a.Previous > latest.Last || a.Previous > 0 && latest.Epoch < a.Epoch):
		return false, fmt.Errorf("%w: the producer's append that ended at offset %d is gone", ErrLost, a.Previous)
	case !known && a.NotBefore > 0 && a.NotBefore <= s.Forgotten:
		return false, ErrForgotten
	case s.Aborted:
		return false, fmt.Errorf("%w: %w", ErrSealed, ErrAborted)
	case s.Sealed:
		return false, ErrSealed
	}
	return false, nil
}
