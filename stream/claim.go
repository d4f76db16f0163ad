package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/sheaf/sheaf"
)

const claimSequence = 1

// Claim fences the earlier epochs of a named producer without writing a record,
// and returns the offset at which the stream ends. They can add nothing after
// it, so a successor that reads up to there knows where to go on.
//
// Call it before the first Push. It makes the stream if need be, and retries as
// an append does. After an error it may be called again.
func (p *Publisher[T]) Claim(ctx context.Context) (last int64, err error) {
	if err = p.beginClaim(); err == nil {
		last, err = p.producer.aside(Append{Sequence: claimSequence, Claim: true}).insist(ctx)
	}
	if reusedEpoch(err) {
		p.fail(err)
	}
	if err != nil {
		return 0, fmt.Errorf("claiming stream %q: %w", p.producer.name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.claimedAt = last
	return last, nil
}

// reusedEpoch reports whether a refusal shows that another publisher has this one's epoch.
func reusedEpoch(err error) bool { return errors.Is(err, ErrStale) || errors.Is(err, ErrConflict) }

func (p *Publisher[T]) beginClaim() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.anonymous:
		return fmt.Errorf("%w: Claim needs Config.Producer and Config.Epoch", ErrInvalid)
	case p.buffer.Stats().Accepted > 0:
		return fmt.Errorf("%w: Claim must come before the first Push", ErrInvalid)
	case p.ended.Err() != nil:
		return sheaf.ErrClosed
	}
	p.sequence = claimSequence
	return nil
}
