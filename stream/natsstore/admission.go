package natsstore

import (
	"context"
	"errors"
	"time"

	"github.com/sheaf/sheaf/stream/internal/gate"
)

// admission bounds the requests under way, since a server drops a client that has
// 64 MiB waiting for it. If each had to allow for the largest message, thousands of
// followers of quiet streams would leave no turn for anyone on a slow link.
type admission struct {
	small, singles, batches gate.Gate

	// atomicWrites are slow, and the server takes 50 at a time by default.
	atomicWrites gate.Gate

	// smallHeads says of a stream whether its newest message was small, or missing.
	smallHeads recent[subjects, bool]
}

const (
	replyBudget = 16 << 20 // for each gate
	smallBytes  = 16 << 10
	batchBytes  = 4 << 20
)

func newAdmission(payload int) *admission {
	bound := func(replyBytes int) gate.Gate { return make(gate.Gate, max(replyBudget/replyBytes, 1)) }
	return &admission{
		small: bound(smallBytes + envelopeBytes), singles: bound(payload), batches: bound(batchBytes + payload),
		atomicWrites: make(gate.Gate, 32),
	}
}

// gateFor is for a query that has one message at most for an answer.
func (a *admission) gateFor(q query) gate.Gate {
	if q.small {
		return a.small
	}
	return a.singles
}

func (a *admission) noteHead(at subjects, bytes int) { a.smallHeads.put(at, bytes <= smallBytes) }

// expectSmall says so once, so that a guess which has cost the connection is not made again.
func (a *admission) expectSmall(at subjects) bool {
	small, _ := a.smallHeads.get(at)
	a.smallHeads.put(at, false)
	return small
}

var errQueued = errors.New("natsstore: most of the time went on waiting for other calls")

// enterInTime is Gate.Enter, but gives up its place if over half of the time has
// gone. Otherwise, in a long queue, every call would begin too late for its reply.
func enterInTime(ctx context.Context, g gate.Gate) error {
	began := time.Now()
	if err := g.Enter(ctx); err != nil {
		return err
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < time.Since(began) {
		g.Release()
		return errQueued
	}
	return nil
}
