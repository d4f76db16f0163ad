package riverbatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
)

// A Worker is the river.Worker for a [Coalescer]'s jobs. Embed it to set a
// Timeout or NextRetry of your own.
type Worker[In river.JobArgs, Out any] struct {
	river.WorkerDefaults[Args[In]]
	work func(context.Context, []In) ([]Out, error)
}

// NewWorker returns a worker that hands a job's items to work, which answers as
// the handler of a [sheaf.Batcher] does: one output for each item, and a
// sheaf.PartialError or sheaf.Split if only some fail.
//
// River then retries the job, and work gets only the items that failed. An item
// whose error is backoff.Permanent or river.JobCancel is not retried, and once
// no others are left, the job ends as cancelled. The job is snoozed if every
// item to be retried has a river.JobSnooze; backoff.RetryAfter has no effect.
// After a Split, the items that fail alone are retried unless it is Permanent too.
//
// Answers are stored when an attempt ends. If the process dies during one, work
// gets that attempt's items again.
func NewWorker[In river.JobArgs, Out any](work func(ctx context.Context, items []In) ([]Out, error)) *Worker[In, Out] {
	return &Worker[In, Out]{work: work}
}

// Work implements river.Worker. The answers are the job's output, which River
// stores together with the attempt's outcome.
func (w *Worker[In, Out]) Work(ctx context.Context, job *river.Job[Args[In]]) error {
	encoded, err := job.Args.items()
	if err != nil {
		return err
	}
	answers, err := answersOf(job.JobRow, len(encoded))
	if err != nil {
		return err
	}
	retries, err := w.attempt(ctx, encoded, answers)
	if err != nil {
		return err
	}
	if err := river.RecordOutput(ctx, output{formatVersion, answers}); err != nil {
		return river.JobCancel(fmt.Errorf("riverbatch: storing the answers: %w", err))
	}
	return verdict(answers, retries)
}

// attempt works the items that are not settled, and fills in their answers. It
// returns the errors of those that are to be tried again.
func (w *Worker[In, Out]) attempt(ctx context.Context, encoded []json.RawMessage, answers []answer) (retries []error, err error) {
	fail := func(i int, err error) {
		if answers[i] = failed(err, isFinal(ctx, err)); !answers[i].Final {
			retries = append(retries, err)
		}
	}
	var items []In
	var indexes []int
	for i := range encoded {
		if answers[i].settled() {
			continue
		}
		if item, err := decodeItem[In](encoded[i]); err != nil {
			fail(i, fmt.Errorf("decoding the item: %w", err)) // A newer worker may manage.
		} else {
			items, indexes = append(items, item), append(indexes, i)
		}
	}
	results, err := w.run(ctx, items)
	if err != nil {
		return nil, err
	}
	for n, result := range results {
		if value, err := encodeResult(result); err != nil {
			fail(indexes[n], err)
		} else {
			answers[indexes[n]] = succeeded(value)
		}
	}
	return retries, nil
}

// run lets a batcher of its own make sense of what work returns.
func (w *Worker[In, Out]) run(ctx context.Context, items []In) ([]sheaf.Result[Out], error) {
	batcher, err := sheaf.NewBatcher(func(_ context.Context, items []In) ([]Out, error) {
		return w.work(ctx, items)
	}, sheaf.Config[In]{MaxSize: sheaf.Unlimited, Timeout: sheaf.NoTimeout})
	if err != nil {
		return nil, err
	}
	return batcher.SubmitAll(ctx, items...)
}

func encodeResult[Out any](result sheaf.Result[Out]) ([]byte, error) {
	out, err := result.Wait(context.Background()) // It is for work to heed the job's context.
	if err != nil {
		return nil, err
	}
	value, err := json.Marshal(&out)
	if err != nil {
		return nil, backoff.Permanent(fmt.Errorf("encoding the answer: %w", err))
	}
	return value, nil
}

func isFinal(ctx context.Context, err error) bool {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return false // A shutdown is no fault of the item's, even if Split has led to it.
	}
	var cancel *river.JobCancelError
	return backoff.IsPermanent(err) || errors.As(err, &cancel)
}

// verdict tells River how the attempt went.
func verdict(answers []answer, retries []error) error {
	summary := &attemptError{items: len(answers)}
	for _, a := range answers {
		if a.value() == nil {
			summary.failures++
			summary.first = cmp.Or(summary.first, a.Error)
		}
	}
	switch {
	case summary.failures == 0:
		return nil
	case len(retries) == 0:
		return river.JobCancel(summary)
	}
	// A snooze costs no attempt, so one item's must not keep another failing for ever.
	var longest time.Duration
	for _, err := range retries {
		var snooze *river.JobSnoozeError
		if !errors.As(err, &snooze) {
			summary.cause = err
			return summary
		}
		longest = max(longest, snooze.Duration)
	}
	return river.JobSnooze(longest)
}

type attemptError struct {
	failures, items int
	first           string
	cause           error // for River, which looks for a shutdown, and for its ErrorHandler
}

func (e *attemptError) Error() string {
	return fmt.Sprintf("%d of %d items failed, the first with: %s", e.failures, e.items, e.first)
}

func (e *attemptError) Unwrap() error { return e.cause }
