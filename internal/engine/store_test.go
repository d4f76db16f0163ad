package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/sheaf/sheaf/internal/cause"
	"github.com/sheaf/sheaf/internal/retry"
)

// A numberStore has items that are their own numbers, and take a byte each.
type numberStore struct{ removed []uint64 }

func (*numberStore) Label(item uint64) (number uint64, bytes int) { return item, 1 }
func (*numberStore) Item(number uint64, _ int) uint64             { return number }
func (s *numberStore) Remove(_ string, items []uint64)            { s.removed = append(s.removed, items...) }

type storedMachine struct {
	Machine[string, uint64]
	store numberStore
}

func newStoredMachine(policy FailurePolicy) *storedMachine {
	m, unlimited := new(storedMachine), Limit{Unlimited, Unlimited}
	m.Init(Config[string, uint64]{
		Keyed: true, Batch: unlimited, Backlog: unlimited, Lane: unlimited, Slots: 4, MaxSlots: 4,
		OnFailure: policy, Retry: retry.Policy{Attempts: 1, Initial: time.Second, Max: time.Second},
		Store: &m.store, MaxLanes: 2, Blame: func(_ string, err error) error { return err },
	})
	return m
}

func (m *storedMachine) try(key string, item uint64, stored bool) error {
	var a Admission[string, uint64]
	m.Admit(key, &Group[uint64]{[]uint64{item}, []int{1}}, Manner[string, uint64]{Impatient: true}, func() Time { return 0 }, &a)
	if a.Err == nil {
		m.Commit([]Run[string, uint64]{{Key: key, Items: []uint64{item}}}, stored, 0)
	}
	return a.Err
}

func TestOnlySoManyKeysHaveItemsInAStore(t *testing.T) {
	m := newStoredMachine(Keep)
	if err := errors.Join(m.try("unstored", 0, false), m.try("a", 1, true), m.try("b", 2, true), m.try("b", 3, true)); err != nil {
		t.Fatal(err)
	}
	if err := m.try("c", 4, true); !errors.Is(err, cause.ErrFull) {
		t.Errorf("a third key got %v", err)
	}
	m.Finish(m.Next(0), nil, 0)
	if err := m.try("c", 4, true); err != nil || len(m.lanes.byKey) != 2 || m.Stats().Refused != 2 {
		t.Errorf("once a key has drained: %v, with %d lanes and %+v", err, len(m.lanes.byKey), m.Stats())
	}
}

func TestFailingStoreCostsNoItemUnderAnyPolicy(t *testing.T) {
	errDisk := errors.New("disk")
	for _, policy := range []FailurePolicy{Keep, Discard, Halt} {
		m, now := newStoredMachine(policy), Time(0)
		if err := m.try("a", 7, true); err != nil {
			t.Fatal(err)
		}
		for range 3 {
			n := m.Finish(m.Next(now), &Failure{Unsent: true, Err: errDisk}, now)
			if !errors.Is(n.Trouble, errDisk) {
				t.Fatalf("policy %d: the notice is %+v", policy, n)
			}
			m.Noticed(n, now)
			now += Time(time.Second)
			m.Tick(now)
		}
		f := m.Next(now)
		if f.Retry || f.Attempt != 1 || f.attempted().inDoubt {
			t.Errorf("policy %d: the handler's first attempt is %+v", policy, f)
		}
		if m.Finish(f, nil, now); len(m.store.removed) != 1 || m.Stats().Delivered != 1 {
			t.Errorf("policy %d: removed %v, with %+v", policy, m.store.removed, m.Stats())
		}
	}
}
