package stream

import (
	"fmt"
	"time"
)

// Retention says what a store may remove. The zero Retention keeps everything.
type Retention struct {
	// MaxRecords keeps at least so many of a stream's newest records.
	MaxRecords int64

	// MaxAge lets go of records that were appended so long ago. A store may
	// keep them until the next append.
	MaxAge time.Duration

	// IdleExpiry removes a whole stream that has had no append for so long.
	IdleExpiry time.Duration
}

// Check returns an error that names a negative field.
func (r Retention) Check() error {
	switch {
	case r.MaxRecords < 0:
		return fmt.Errorf("stream: Retention.MaxRecords is negative: %d", r.MaxRecords)
	case r.MaxAge < 0:
		return fmt.Errorf("stream: Retention.MaxAge is negative: %v", r.MaxAge)
	case r.IdleExpiry < 0:
		return fmt.Errorf("stream: Retention.IdleExpiry is negative: %v", r.IdleExpiry)
	}
	return nil
}
