package engine

import (
	"math"
	"time"

	"github.com/sheaf/sheaf/internal/retry"
)

// Unlimited lifts a limit.
const Unlimited = math.MaxInt

// Time counts nanoseconds on the caller's monotonic clock.
type Time = int64

// Never is the deadline that does not come.
const Never Time = math.MaxInt64

// NoTimeout is the Timeout that lets an attempt run for ever, and unremarked.
const NoTimeout time.Duration = math.MaxInt64

// After returns t+d, or Never if that overflows.
func After(t Time, d time.Duration) Time { return t + min(Time(d), Never-max(t, 0)) }

// Overflow says what an add does to a full backlog.
type Overflow int

// The overflow policies.
const (
	Block Overflow = iota
	DropOldest
	DropNewest
)

// FailurePolicy says what follows a failed round of attempts.
type FailurePolicy int

// The failure policies.
const (
	Keep FailurePolicy = iota + 1
	Discard
	Halt
)

// A Limit bounds a number of items and their total size.
type Limit struct{ Items, Bytes int }

// Config holds checked settings.
type Config[K comparable, T any] struct {
	Keyed   bool // lanes come and go with their keys, and each has one slot
	Sized   bool // items have sizes
	Batch   Limit
	Backlog Limit // for all lanes together
	Lane    Limit // for each lane's backlog
	MaxWait time.Duration

	// Slots bounds the attempts and callbacks that run at once. Among keys, a
	// slow attempt makes room for another, up to MaxSlots.
	Slots, MaxSlots int

	Overflow  Overflow
	OnFailure FailurePolicy
	Retry     retry.Policy
	Watchdog  bool // the user has set no timeout: see timeout.go

	Reuse    bool // batch slices may be recycled
	Spares   int  // the most slices to keep for that
	DropHook bool // notices take the undelivered items, so flushes do not

	// Callers is set if each item has a caller who waits for its answer.
	Callers Callers[T]

	// Unattended says that they need not read it. A loss then counts as reported
	// only if Callers.Waits, as that of a Delivery does.
	Unattended bool

	// Store is set if the items are references to what it holds: see store.go.
	// Adds must then come with their sizes, Overflow must be Block, and Sized false.
	Store    Store[K, T]
	MaxLanes int // that may have items in it

	// Blame says in an error which key it concerns. It is needed if Keyed.
	Blame func(key K, err error) error
}

// SetLimits changes the size of the batches that start from now on, and the
// number of slots. What is running goes on, even if it is over the new limits.
func (m *Machine[K, T]) SetLimits(batch Limit, slots int, now Time) {
	m.begin(now)
	if m.cfg.MaxSlots == m.cfg.Slots || slots > m.cfg.MaxSlots {
		m.cfg.MaxSlots = slots
	}
	m.cfg.Batch, m.cfg.Slots = batch, slots
	m.applyLimits()
	m.each(nil, func(*Lane[K, T]) {})
}

func (m *Machine[K, T]) applyLimits() {
	m.storage.maxItems, m.laneSlots = m.cfg.Batch.Items, m.cfg.Slots
	if m.cfg.Keyed {
		m.laneSlots = 1
	}
}
