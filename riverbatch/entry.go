package riverbatch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf/internal/shell"
)

// An entry is a job to insert.
type entry struct {
	shell.Unattended
	args river.JobArgs
	opts river.InsertOpts

	awaited   func() bool // reports whether its Insert is still waiting; nil for an Add
	refusedAt time.Time   // when the table first refused it alone

	result *rivertype.JobInsertResult // nil until the job is in

	// doubt is on the first entry of a call whose commit is yet to be checked.
	// The engine brings such entries back together.
	doubt *commit
}

func (e *entry) isIn() bool { return e.result != nil }

func newEntry(args river.JobArgs, opts *river.InsertOpts) (*entry, error) {
	if args == nil {
		return nil, errors.New("riverbatch: args is nil")
	}
	if opts == nil {
		return &entry{args: args}, nil
	}
	if len(opts.Metadata) > 0 {
		if err := json.Unmarshal(opts.Metadata, new(map[string]json.RawMessage)); err != nil {
			return nil, fmt.Errorf("riverbatch: Metadata is not a JSON object: %w", err)
		}
	}
	return &entry{args: args, opts: cloneOpts(*opts)}, nil
}

func cloneOpts(opts river.InsertOpts) river.InsertOpts {
	opts.Metadata = slices.Clone(opts.Metadata)
	opts.Tags = slices.Clone(opts.Tags)
	opts.UniqueOpts.ByState = slices.Clone(opts.UniqueOpts.ByState)
	return opts
}

// params has a copy of the options. River shows hooks their memory, and what a
// hook changes there must not reach the next attempt.
func (e *entry) params() river.InsertManyParams {
	opts := cloneOpts(e.opts)
	return river.InsertManyParams{Args: e.args, InsertOpts: &opts}
}

func paramsOf(entries []*entry) []river.InsertManyParams {
	params := make([]river.InsertManyParams, len(entries))
	for i, e := range entries {
		params[i] = e.params()
	}
	return params
}

// hasNUL reports whether e has the one character that jsonb cannot hold.
func (e *entry) hasNUL() bool {
	nul := []byte(`\u0000`)
	args, err := json.Marshal(e.args)
	return err == nil && bytes.Contains(args, nul) || bytes.Contains(e.opts.Metadata, nul)
}
