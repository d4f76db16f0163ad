package riverbatch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivershared/structtag"
)

// A uniqueness compares a unique job with others. It is zero for any other job.
type uniqueness struct {
	// key is equal where River's unique key is, which River shows only after the
	// insert. It decides the order of jobs, and never that one is a duplicate.
	key string

	likeness string // equal for jobs with the same kind, options and JSON
}

func uniquenessOf(e *entry, now time.Time) uniqueness {
	var own river.InsertOpts
	if args, ok := e.args.(river.JobArgsWithInsertOpts); ok {
		own = args.InsertOpts()
	}
	by := e.opts.UniqueOpts
	if !isUnique(by) {
		by = own.UniqueOpts
	}
	if !isUnique(by) {
		return uniqueness{}
	}
	args, err := json.Marshal(e.args)
	if err != nil {
		return uniqueness{} // River will say what is wrong with it.
	}

	var key struct{ kind, args, period, queue string }
	if !by.ExcludeKind {
		key.kind = e.args.Kind()
	}
	if by.ByArgs {
		key.args = uniqueArgs(e.args, args)
	}
	if by.ByPeriod != 0 {
		at := cmp.Or(e.opts.ScheduledAt.UTC(), own.ScheduledAt.UTC(), now.UTC())
		key.period = at.Truncate(by.ByPeriod).Format(time.RFC3339)
	}
	if by.ByQueue {
		key.queue = cmp.Or(e.opts.Queue, own.Queue, river.QueueDefault)
	}
	return uniqueness{
		key:      key.kind + "&" + key.args + "&" + key.period + "&" + key.queue,
		likeness: fmt.Sprintf("%q %#v %#v %s", e.args.Kind(), e.opts, own, args),
	}
}

func isUnique(by river.UniqueOpts) bool { return !reflect.ValueOf(by).IsZero() }

// uniqueArgs returns the fields that are tagged as unique, or else all, in an
// order that does not depend on the Go type.
func uniqueArgs(args river.JobArgs, encoded []byte) string {
	// Where either call fails, River refuses the job.
	tagged, _ := structtag.SortedFieldsWithTag(args, "unique")
	if len(tagged) > 0 {
		return fmt.Sprint(tagged, structtag.ExtractValues(encoded, tagged))
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(encoded, &fields)
	return fmt.Sprintf("%s", fields) // which sorts a map
}
