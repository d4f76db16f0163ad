package riverbatch

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// A plan divides a batch among calls to River. Most batches need one call.
// Jobs are given by their index in the batch.
type plan struct {
	calls [][]int
	twins []twin
}

// A twin is a unique job that is not sent, since it repeats an earlier one.
type twin struct{ index, first int }

// A step is a job to send, with what decides its place.
type step struct {
	index int
	turn  int    // the earlier steps with its unique key, which a statement may touch only once
	group string // its kind, if that has middleware: River shows it all the jobs of a call
	key   string // empty unless it is unique
}

// newPlan calls the methods of the entries' arguments.
func newPlan(entries []*entry) plan {
	var p plan
	steps := make([]step, 0, len(entries))
	alike := map[string][]int{} // the steps so far, by likeness
	turns, now := map[string]int{}, time.Now()
	for i, e := range entries {
		unique := uniquenessOf(e, now)
		s := step{index: i, group: groupOf(e.args), key: unique.key}
		if unique.key == "" {
			steps = append(steps, s)
			continue
		}
		// A hook can make a key from fields that the JSON leaves out.
		earlier := alike[unique.likeness]
		sameArgs := func(j int) bool { return reflect.DeepEqual(entries[j].args, e.args) }
		if n := slices.IndexFunc(earlier, sameArgs); n >= 0 {
			p.twins = append(p.twins, twin{i, earlier[n]})
			continue
		}
		alike[unique.likeness] = append(earlier, i)
		s.turn = turns[unique.key]
		turns[unique.key]++
		steps = append(steps, s)
	}
	slices.SortStableFunc(steps, compareCalls)
	sortUnique(steps)
	p.calls = callsOf(steps)
	return p
}

func groupOf(args river.JobArgs) string {
	if own, ok := args.(river.JobArgsWithPlugins); ok && slices.ContainsFunc(own.Plugins(), wrapsInserts) {
		return args.Kind()
	}
	return ""
}

func wrapsInserts(plugin rivertype.Plugin) bool {
	_, ok := plugin.(rivertype.JobInsertMiddleware)
	return ok
}

// compareCalls returns zero for steps that can share a call.
func compareCalls(a, b step) int {
	return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.group, b.group))
}

// sortUnique has the unique jobs of each call change places. An insert locks each
// key until it commits, so two that take them in different orders would deadlock.
func sortUnique(steps []step) {
	var places []int
	var unique []step
	for i, s := range steps {
		if s.key != "" {
			places = append(places, i)
			unique = append(unique, s)
		}
	}
	slices.SortFunc(unique, func(a, b step) int {
		return cmp.Or(compareCalls(a, b), cmp.Compare(a.key, b.key))
	})
	for n, i := range places {
		steps[i] = unique[n]
	}
}

func callsOf(steps []step) (calls [][]int) {
	for i, s := range steps {
		if i == 0 || compareCalls(steps[i-1], s) != 0 {
			calls = append(calls, nil)
		}
		last := len(calls) - 1
		calls[last] = append(calls[last], s.index)
	}
	return calls
}
