package stream

import (
	"errors"
	"slices"

	"github.com/sheaf/sheaf"
)

// Refusals by a store. Trying again cannot change them.
var (
	// ErrInvalid refuses a stream name, a producer or an append that is malformed.
	ErrInvalid = errors.New("stream: invalid argument")

	// ErrTooLarge refuses a record or an append over the store's [Limits].
	// It is sheaf.ErrTooLarge.
	ErrTooLarge = sheaf.ErrTooLarge

	// ErrNotFound means that the stream has not been made, or has expired.
	ErrNotFound = errors.New("stream: not found")

	// ErrSealed refuses an append to a stream that has ended.
	ErrSealed = errors.New("stream: sealed")

	// ErrFenced refuses a producer that has since written at a higher epoch.
	ErrFenced = errors.New("stream: fenced by a higher epoch")

	// ErrStale refuses a sequence below the producer's latest.
	ErrStale = errors.New("stream: sequence is behind the producer's latest")

	// ErrConflict refuses the producer's latest sequence with other content.
	ErrConflict = errors.New("stream: sequence was used for other content")

	// ErrLost means that records which the store had confirmed or shown are no
	// longer there, as after a failover.
	ErrLost = errors.New("stream: confirmed records are missing")

	// ErrForgotten refuses an append that may have landed before, because the
	// store no longer remembers its producer.
	ErrForgotten = errors.New("stream: the store cannot tell whether the append has landed")

	// ErrFormat means that the stream's place holds something else, has been
	// damaged, or is in a newer format.
	ErrFormat = errors.New("stream: unreadable data")
)

// ErrNotWritten is wrapped by a store around a passing failure that is known to
// have written nothing. Any other failure leaves the outcome unknown.
var ErrNotWritten = errors.New("stream: not written")

// Errors of readers.
var (
	// ErrTrimmed means that retention has removed the next record.
	ErrTrimmed = errors.New("stream: trimmed")

	// ErrExpired means that the stream was removed while it was being read, or
	// since a cursor was saved.
	ErrExpired = errors.New("stream: expired")

	// ErrAborted means that the stream has ended as failed. Readers get it as an
	// *AbortError after the last record, and writers together with ErrSealed.
	ErrAborted = errors.New("stream: aborted")
)

// An AbortError has the reason that was given to [Publisher.Abort].
type AbortError struct{ Reason string }

func (e *AbortError) Error() string { return ErrAborted.Error() + ": " + e.Reason }

// Unwrap returns ErrAborted.
func (e *AbortError) Unwrap() error { return ErrAborted }

// Errors of publishers.
var (
	// ErrFreed is the failure of a publisher after Free.
	ErrFreed = errors.New("stream: publisher was freed")

	// ErrDone tells the pump that its publisher has closed with all written.
	ErrDone = errors.New("stream: publisher is done")

	// ErrPump refuses a pump call on a publisher that has a codec, or for a
	// batch that is not on offer.
	ErrPump = errors.New("stream: pump call out of place")
)

var refusals = []error{
	ErrInvalid, ErrTooLarge, ErrNotFound, ErrSealed, ErrFenced, ErrStale, ErrConflict, ErrLost, ErrForgotten, ErrFormat,
}

func isRefusal(err error) bool {
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
