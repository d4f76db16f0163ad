package riverbatch

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
)

// An entry is a job to insert, with what its attempts have found out.
type entry struct {
	args     river.JobArgs
	opts     river.InsertOpts
	metadata []byte // the members of opts.Metadata, each with a comma after it

	result  *rivertype.JobInsertResult
	doubt   *attempt // the insert that may have written it
	index   int      // in that insert
	suspect bool     // it has failed alone once, for no known reason
}

func newEntry(args river.JobArgs, opts *river.InsertOpts) (*entry, error) {
	if args == nil {
		return nil, errors.New("riverbatch: args is nil")
	}
	e := &entry{args: args}
	if opts == nil {
		return e, nil
	}
	e.opts = *opts
	e.opts.Metadata, e.opts.Tags = slices.Clone(opts.Metadata), slices.Clone(opts.Tags)
	e.opts.UniqueOpts.ByState = slices.Clone(opts.UniqueOpts.ByState)
	if len(opts.Metadata) == 0 {
		return e, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(opts.Metadata, &members); err != nil {
		return nil, fmt.Errorf("riverbatch: Metadata is not a JSON object: %w", err)
	}
	delete(members, markKey) // as when it was copied from another job
	if len(members) > 0 {
		object, err := json.Marshal(members)
		if err != nil {
			return nil, fmt.Errorf("riverbatch: Metadata: %w", err)
		}
		e.metadata = fmt.Appendf(nil, "%s,", object[1:len(object)-1])
	}
	return e, nil
}

func (e *entry) params() river.InsertManyParams {
	return river.InsertManyParams{Args: e.args, InsertOpts: &e.opts}
}

// markKey is the metadata key by which a job is found again if the reply to its
// commit is lost. Its value is the insert's token and the job's index in it.
const markKey = "sheaf_insert"

// marked returns e's options as those of the ith job in an attempt.
func (e *entry) marked(a *attempt, i int) river.InsertOpts {
	opts := e.opts
	opts.Metadata = fmt.Appendf(nil, `{%s"`+markKey+`":["%s",%d]}`, e.metadata, a.token, i)
	return opts
}

// likeness returns a text that equal unique jobs share, or "" for any other job.
func (e *entry) likeness() string {
	unique := !reflect.ValueOf(&e.opts.UniqueOpts).Elem().IsZero()
	var own river.InsertOpts
	if args, ok := e.args.(river.JobArgsWithInsertOpts); ok {
		own = args.InsertOpts()
		unique = unique || !reflect.ValueOf(own.UniqueOpts).IsZero()
	}
	if !unique {
		return ""
	}
	text, err := json.Marshal(struct {
		Kind      string
		Args      river.JobArgs
		Opts, Own river.InsertOpts
	}{e.args.Kind(), e.args, e.opts, own})
	if err != nil {
		return "" // River will say what is wrong with it.
	}
	return string(text)
}
