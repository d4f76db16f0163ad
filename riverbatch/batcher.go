package riverbatch

import (
	"context"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/internal/shell"
)

// A Batcher inserts jobs many at a time, in the order they were added. Within one
// insert, unique jobs and kinds with their own middleware can change places.
//
// While the database is down or refuses every job, the jobs are kept and tried
// again. An invalid job fails alone, at once. One that a hook, trigger or
// constraint refuses fails once another has gone in, which may overtake it; but see
// [Batcher.Insert]. A hook that is sure can say so with backoff.Permanent.
//
// Insert hooks and middleware run on every attempt, so a job that one of them
// adds should be unique. If they return a network error or a timeout, it counts as
// an outage and holds up the jobs behind.
type Batcher struct {
	batcher *sheaf.Batcher[*entry, *rivertype.JobInsertResult]
}

// New returns a batcher over client. It does not use the database yet.
func New(client Client, cfg Config) (*Batcher, error) {
	table, err := tableOf(client)
	if err != nil {
		return nil, err
	}
	in := &inserter{table: table}
	batcher, err := sheaf.NewBatcher(in.insert, batching(cfg, (*entry).params))
	if err != nil {
		return nil, err
	}
	return &Batcher{batcher}, nil
}

// Add accepts a job for a later insert, and returns a result with what River says
// of it: its row, with the ID, and whether it was skipped as a duplicate. The
// context bounds only the wait for room. Add copies opts, which may be nil, but
// args must stay unchanged until the job is inserted.
func (b *Batcher) Add(ctx context.Context, args river.JobArgs, opts *river.InsertOpts) (sheaf.Result[*rivertype.JobInsertResult], error) {
	e, err := newEntry(args, opts)
	if err != nil {
		return sheaf.Result[*rivertype.JobInsertResult]{}, err
	}
	return b.batcher.Submit(ctx, e)
}

// Insert is like river.Client.Insert: it adds a job and waits for the result.
// It does not wait for company, so jobs share an insert only while an earlier
// one is running. If ctx ends first, the error matches sheaf.ErrInDoubt and the
// job is still inserted. An insert hook gets sheaf.ErrReentrant, and should use Add.
//
// Insert returns a hook's or middleware's refusal at once, and that of a trigger or
// constraint once it has lasted for 10 s.
func (b *Batcher) Insert(ctx context.Context, args river.JobArgs, opts *river.InsertOpts) (*rivertype.JobInsertResult, error) {
	e, err := newEntry(args, opts)
	if err != nil {
		return nil, err
	}
	e.awaited = func() bool { return ctx.Err() == nil }
	return b.batcher.DoNow(shell.Regardless(ctx), e)
}

// Flush is like [sheaf.Buffer.Flush], and so reports the jobs that were given up
// earlier too, unless Insert has. Its error is a
// *sheaf.UndeliveredError[river.InsertManyParams].
func (b *Batcher) Flush(ctx context.Context) error {
	return handBack(b.batcher.Flush(ctx), (*entry).params)
}

// Close is like [sheaf.Buffer.Close]. Its error hands back the jobs that are
// left, in a *sheaf.UndeliveredError[river.InsertManyParams]. It refuses the
// adds of insert hooks too, so call Flush first if a hook adds jobs.
func (b *Batcher) Close(ctx context.Context) error {
	return handBack(b.batcher.Close(ctx), (*entry).params)
}

// Stats returns the accounts.
func (b *Batcher) Stats() sheaf.Stats { return b.batcher.Stats() }
