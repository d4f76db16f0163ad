package riverbatch

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

type order struct {
	Of   string `json:"-"`
	ID   int    `river:"unique"`
	Note int
}

func (o order) Kind() string { return o.Of }

// A wrappedOrder has insert middleware.
type wrappedOrder struct {
	ID int `river:"unique"`
}

func (wrappedOrder) Kind() string { return "wrapped" }

func (wrappedOrder) Plugins() []rivertype.Plugin {
	return []rivertype.Plugin{river.JobInsertMiddlewareFunc(nil)}
}

func uniqueEntry(args river.JobArgs, by river.UniqueOpts) *entry {
	return &entry{args: args, opts: river.InsertOpts{UniqueOpts: by}}
}

func TestPlan(t *testing.T) {
	plain, wrapped := &entry{args: order{Of: "a"}}, &entry{args: wrappedOrder{}}
	unique := func(id, note int) *entry { return uniqueEntry(order{"a", id, note}, river.UniqueOpts{ByArgs: true}) }
	hourly := func(hour int) *entry {
		e := uniqueEntry(order{Of: "a"}, river.UniqueOpts{ByPeriod: 2 * time.Hour})
		e.opts.ScheduledAt = time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC)
		return e
	}
	for _, c := range []struct {
		name    string
		entries []*entry
		want    string
	}{
		{"plain jobs keep their order", []*entry{plain, plain, plain}, "{[[0 1 2]] []}"},
		{"only unique jobs move", []*entry{unique(2, 0), plain, unique(1, 0)}, "{[[2 1 0]] []}"},
		{"a repeat is not sent", []*entry{unique(1, 0), unique(1, 0)}, "{[[0]] [{1 0}]}"},
		{"a key is in a call once", []*entry{unique(1, 0), unique(1, 1), unique(2, 0), unique(2, 1)}, "{[[0 2] [1 3]] []}"},
		{"a period is part of the key", []*entry{hourly(2), hourly(1), hourly(0)}, "{[[1 0] [2]] []}"},
		{"middleware gets its own call", []*entry{wrapped, plain, wrapped, plain}, "{[[1 3] [0 2]] []}"},
	} {
		if got := fmt.Sprint(newPlan(c.entries)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

// What is no part of a key, such as the note or an excluded kind, must not decide the order.
func TestEveryPlanLocksKeysInOneOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	before := map[[2]int]bool{} // whether some call has locked the one key before the other
	for range 50 {
		var entries []*entry
		keys := random.Perm(30)
		for _, id := range keys {
			choices := []river.JobArgs{order{"a", id, random.Int()}, order{"z", id, random.Int()}, wrappedOrder{id}}
			args, anyKind := choices[id%3], id%2 == 0
			if anyKind {
				args = choices[random.IntN(3)]
			}
			entries = append(entries, uniqueEntry(args, river.UniqueOpts{ByArgs: true, ExcludeKind: anyKind}))
		}
		for _, call := range newPlan(entries).calls {
			for n, i := range call {
				for _, j := range call[n+1:] {
					if before[[2]int{keys[j], keys[i]}] {
						t.Fatalf("keys %d and %d are locked in both orders", keys[i], keys[j])
					}
					before[[2]int{keys[i], keys[j]}] = true
				}
			}
		}
	}
}
