package container

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"
)

func TestDequeAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var d Deque[int]
	var want []int
	for step := range 50_000 {
		growing := step/2000%2 == 0
		switch roll := random.IntN(10); {
		case len(want) == 0 || growing && roll < 7 || roll < 3:
			*d.Push() = step
			want = append(want, step)
		case roll == 8:
			n := min(random.IntN(4), len(want))
			d.Skip(n)
			want = want[n:]
		case roll%2 == 0:
			d.DropFront()
			want = want[1:]
		default:
			d.DropBack()
			want = want[:len(want)-1]
		}
		if d.Len() != len(want) || len(want) > 0 && (*d.Front() != want[0] || *d.Back() != want[len(want)-1]) {
			t.Fatalf("step %d: the deque and the slice differ", step)
		}
	}
}

type task struct {
	rank  int64
	entry Entry[task]
}

func TestPriorityQueueYieldsTheLowestRank(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var a PriorityQueue[task]
	tasks, present := make([]task, 300), map[*task]bool{}
	for step := range 20_000 {
		task := &tasks[random.IntN(len(tasks))]
		switch random.IntN(4) {
		case 0:
			if first, _ := a.First(); first != nil {
				task = first
			}
			fallthrough
		case 1:
			a.Remove(&task.entry)
			delete(present, task)
		default:
			task.rank = int64(step/10 + random.IntN(500))
			a.Put(task, &task.entry, task.rank)
			present[task] = true
		}
		first, rank := a.First()
		if (first == nil) != (len(present) == 0) || first != nil && (!present[first] || first.rank != rank) {
			t.Fatalf("step %d: First gave %v", step, first)
		}
		for other := range present {
			if other.rank < rank {
				t.Fatalf("step %d: First has rank %d, but %d is present", step, rank, other.rank)
			}
		}
	}
}

func TestListKeepsOrderThroughRemovals(t *testing.T) {
	type node struct {
		id   int
		link Link[node]
	}
	var l List[node]
	nodes := make([]node, 5)
	for i := range nodes {
		nodes[i].id = i
		l.Push(&nodes[i], &nodes[i].link)
	}
	l.Push(&nodes[1], &nodes[1].link)
	for n := range l.All() {
		l.Set(n, &n.link, n.id%2 == 1)
	}
	l.Remove(&nodes[0].link)
	l.Push(&nodes[0], &nodes[0].link)

	var got []int
	for n := range l.All() {
		got = append(got, n.id)
	}
	if want := []int{1, 3, 0}; !slices.Equal(got, want) || l.Len() != 3 {
		t.Errorf("got %v with length %d, want %v", got, l.Len(), want)
	}
}

func TestFreeListHoldsSparesUntilReleased(t *testing.T) {
	var s FreeList[*[64]byte]
	spare := new([64]byte)
	watched := weak.Make(spare)
	s.Put(spare, 1)
	s.Put(new([64]byte), 1)
	runtime.GC()
	if got := s.Get(); got == nil || got != watched.Value() || s.Get() != nil {
		t.Fatal("want the first spare and no other")
	}
	s.Put(spare, 1)
	s.Release()
	runtime.GC()
	if watched.Value() != nil || s.Get() != nil {
		t.Error("a released spare outlived a collection")
	}
}
