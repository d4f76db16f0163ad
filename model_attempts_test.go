package sheaf_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// A modelBatch is a batch from its first attempt on, through splits and partial failures.
type modelBatch struct {
	members       []*record
	next          []parcel   // what the next attempt must be given
	halves        [][]parcel // to be tried after that, in order
	attempts      int
	inRound       int
	freshHalf     bool // next has not been tried on its own yet
	betweenRounds bool
	troubled      bool
}

func (b *modelBatch) takeHalf() {
	b.next, b.halves = b.halves[0], b.halves[1:]
	b.inRound, b.freshHalf = 0, true
}

// A verdict is what the handler means by its reply.
type verdict struct {
	errs   []error // for each item; those that match errRejected are permanent
	split  bool
	unsure bool // a plain Split of one item
	pause  time.Duration
}

func verdictOnAll(batch []parcel, err error) verdict {
	return verdict{errs: slices.Repeat([]error{err}, len(batch))}
}

// A parcelError is the failure of one item.
type parcelError struct {
	id int
	error
}

func (e parcelError) Unwrap() error { return e.error }

var errSuspect = errors.New("sink may be down, or may reject an item")

// These stand for failures whose error the library makes up.
var (
	errCrashed  = errors.New("the handler crashed")
	errNonsense = fmt.Errorf("the reply makes no sense: %w", errRejected)
)

// handle draws its behaviour from the batch and the attempt, not from a shared source, so that
// the order in which goroutines run does not change a history.
func (h *history) handle(ctx context.Context, batch []parcel) (receipts []receipt, err error) {
	sent := slices.Clone(batch)
	attempt := h.attempting(sent)
	rng := rand.New(rand.NewPCG(h.seed, uint64(batch[0].id)<<16+uint64(attempt)))
	faulty := rng.Int64N(100) < h.faults.Load() || int64(batch[0].key) == h.sickKey.Load()
	for _, item := range batch {
		receipts = append(receipts, receipt{item, attempt})
	}

	meant := verdictOnAll(batch, errCrashed) // stands if the attempt panics or exits
	defer func() { h.attempted(sent, batch, meant) }()
	time.Sleep(pick(rng, 0, 0, ms, 4*ms, 15*ms))
	switch {
	case h.outage.Load():
		meant, err = blameAnItem(ctx, batch, h.hasOnDrop)
	case !faulty:
		meant = verdictOnAll(batch, nil)
	case h.answers && rng.IntN(12) == 0:
		meant, receipts = verdictOnAll(batch, errNonsense), receipts[1:]
	case h.mayHang && rng.IntN(12) == 0:
		err = h.hang(ctx, batch)
		meant = verdictOnAll(batch, err)
	default:
		meant, err = goWrong(ctx, rng, batch, h.hasOnDrop)
		err = pick(rng, err, fmt.Errorf("wrapped: %w", err))
	}
	return receipts, err
}

const askedPause = 7 * ms

// hang waits for the end of ctx, and checks that against the default timeout.
func (h *history) hang(ctx context.Context, batch []parcel) error {
	deadline, limited := ctx.Deadline()
	unlock := h.observe("attempt", batch, "hangs")
	h.lanes[batch[0].key].hung = true
	h.require(limited == (h.cfg.FailurePolicy == sheaf.Keep), "under policy %d the attempt has a deadline: %v", h.cfg.FailurePolicy, limited)
	h.require(!limited || time.Until(deadline) > 59*time.Second, "the default timeout is only %v", time.Until(deadline))
	unlock()
	h.hanging.Add(1)
	defer h.hanging.Add(-1)

	patience := 70 * time.Second
	if limited {
		patience = time.Until(deadline) + ms
	}
	select {
	case <-ctx.Done():
	case <-time.After(patience):
	}
	defer h.observe("attempt", batch, "wakes", ctx.Err())()
	h.require(!limited || h.closed() || time.Now().Equal(deadline) && errors.Is(ctx.Err(), context.DeadlineExceeded), "the deadline was not kept")
	return errDown
}

// blameAnItem is a plain Split. Only OnDrop would tell the model what came of it, so without
// that it is a plain failure.
func blameAnItem(ctx context.Context, batch []parcel, hasOnDrop bool) (verdict, error) {
	if !hasOnDrop {
		return verdictOnAll(batch, errDown), errDown
	}
	if ctx.Err() != nil { // An attempt that has timed out blames nobody.
		return verdictOnAll(batch, errDown), sheaf.Split(errDown)
	}
	meant := verdictOnAll(batch, errSuspect)
	meant.split, meant.unsure = len(batch) > 1, len(batch) == 1
	return meant, sheaf.Split(errSuspect)
}

func goWrong(ctx context.Context, rng *rand.Rand, batch []parcel, hasOnDrop bool) (verdict, error) {
	meant := verdictOnAll(batch, errDown)
	switch rng.IntN(21) {
	case 0:
		panic("boom")
	case 1:
		runtime.Goexit()
	case 2:
		return verdictOnAll(batch, errRejected), backoff.Permanent(errRejected)
	case 3:
		meant.pause = askedPause
		return meant, backoff.RetryAfter(askedPause, errDown)
	case 4:
		select {
		case <-ctx.Done():
			return verdictOnAll(batch, ctx.Err()), ctx.Err()
		case <-time.After(20 * ms):
		}
	case 5:
		return verdictOnAll(batch, errNonsense), &sheaf.PartialError{Errs: map[int]error{pick(rng, -1, len(batch)): errDown}}
	case 13, 14, 15:
		return blameAnItem(ctx, batch, hasOnDrop)
	case 16:
		return meant, sheaf.Split(&net.OpError{Op: "dial", Err: errDown})
	case 17:
		meant, partial := failSome(rng, batch)
		for i := range meant.errs {
			meant.errs[i] = cmp.Or(meant.errs[i], errDown)
		}
		return meant, errors.Join(partial, errDown)
	case 6, 7, 8:
		meant = verdictOnAll(batch, errRejected)
		meant.split = len(batch) > 1
		return meant, sheaf.Split(backoff.Permanent(errRejected))
	case 9, 10, 11, 12:
		return failSome(rng, batch)
	}
	return meant, errDown
}

func failSome(rng *rand.Rand, batch []parcel) (verdict, error) {
	meant, partial := verdictOnAll(batch, nil), &sheaf.PartialError{Errs: map[int]error{}}
	for i, item := range batch {
		switch rng.IntN(7) {
		case 0:
			partial.Errs[i] = nil
		case 1:
			meant.errs[i] = parcelError{item.id, errRejected}
			partial.Errs[i] = backoff.Permanent(meant.errs[i])
		case 2:
			meant.errs[i], meant.pause = parcelError{item.id, errDown}, askedPause
			partial.Errs[i] = backoff.RetryAfter(askedPause, meant.errs[i])
		case 3, 4:
			meant.errs[i] = parcelError{item.id, errDown}
			partial.Errs[i] = meant.errs[i]
		}
	}
	return meant, partial
}

// abandoned tells whether Close has taken the batch from under the handler.
func (m *model) abandoned(batch []parcel) bool {
	return m.closed() && m.records[batch[0].id].fate == failed
}

func (m *model) attempting(batch []parcel) (attempt int) {
	defer m.observe("attempt", batch)()
	first, l := m.records[batch[0].id], m.lanes[batch[0].key]
	m.running++
	l.running++
	m.require(m.running <= m.cfg.MaxInFlight, "%d handlers run at once", m.running)
	m.require(l.running <= m.laneSlots, "%d handlers run for key %d", l.running, first.key)
	m.checkSlotsOfFailingKeys()
	switch {
	case m.abandoned(batch):
		m.require(first.justChanged(), "%v was attempted after it was given up", batch)
		return 0
	case first.batch == nil:
		probe := m.mayBeProbe(batch)
		m.checkNewBatch(batch, probe)
		first.loose = probe
		m.move(batch, underWay, offered, waiting)
		b := &modelBatch{next: batch}
		for _, item := range batch {
			b.members = append(b.members, m.records[item.id])
			m.records[item.id].batch = b
		}
	}
	for _, item := range batch {
		r := m.records[item.id]
		m.require(r.fate == underWay, "item %d was sent again, but is %s", r.id, r.fate)
	}
	b := first.batch
	m.require(slices.Equal(batch, b.next) || first.loose && slices.IsSortedFunc(batch, byKeyAndID), "%v was tried in place of %v", batch, b.next)
	// With several slots, one may have started in the instant in which another was told to pause.
	m.require(!l.paused() || m.laneSlots > 1 && l.pausedAt.Equal(time.Now()), "%v was sent during a pause", batch)
	first.attempted = len(m.trace)
	b.attempts++
	b.inRound++
	b.betweenRounds, b.freshHalf = false, false
	return b.attempts
}

// attempted takes the batch as it was at the start of the call and at its end.
func (m *model) attempted(batch, atEnd []parcel, meant verdict) {
	defer m.observe("attempt", batch, "ends", meant.errs, "split", meant.split)()
	b, l := m.records[batch[0].id].batch, m.lanes[batch[0].key]
	m.running--
	l.running--
	m.require(slices.Equal(batch, atEnd), "%v became %v during the call", batch, atEnd)
	if m.abandoned(batch) {
		return
	}
	if errors.Join(meant.errs...) != nil {
		b.troubled, l.troubled = true, true
	}
	first := m.records[batch[0].id]
	l.lastFailed, l.hung = !slices.Contains(meant.errs, nil), false
	if !l.lastFailed {
		l.deliveries = append(l.deliveries, attemptSpan{first.attempted, len(m.trace)})
	}
	if until := time.Now().Add(meant.pause); meant.pause > 0 && until.After(l.pausedUntil) {
		if !l.paused() {
			l.pausedAt = time.Now()
		}
		l.pausedUntil = until
	}

	policy := m.cfg.FailurePolicy
	if meant.unsure && (policy == sheaf.Keep || policy == sheaf.Discard && m.cfg.Retry.Attempts > 1) {
		b.loosen()
	}
	if first.loose {
		m.attemptedLoose(batch, meant)
		return
	}
	if meant.split {
		b.halves = slices.Insert(b.halves, 0, batch[:len(batch)/2], batch[len(batch)/2:])
		b.takeHalf()
		return
	}

	roundOver := b.inRound >= m.cfg.Retry.Attempts || policy == sheaf.Halt && errors.Is(errors.Join(meant.errs...), errRejected)
	b.next = nil
	for i, err := range meant.errs {
		r := m.records[batch[i].id]
		r.cause, r.lastAttempt = err, b.attempts
		r.inDoubt = r.inDoubt || errors.Is(err, errDown)
		switch {
		case err == nil:
			m.move(batch[i:i+1], delivered, underWay)
		case policy == sheaf.Discard && roundOver, policy != sheaf.Halt && errors.Is(err, errRejected):
			m.giveUp(r)
		default:
			b.next = append(b.next, batch[i])
		}
	}
	switch {
	case len(b.next) == 0 && len(b.halves) > 0:
		b.takeHalf()
	case len(b.next) > 0 && roundOver:
		b.inRound, b.betweenRounds = 0, true
		l.halted = policy == sheaf.Halt
	}
}
