package riverbatch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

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
// whose error is backoff.Permanent is not retried. If no others are left, the
// job ends as cancelled.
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
	var items []In
	var indexes []int
	for i := range encoded {
		var item In
		if answers[i].settled() {
			continue
		} else if err := json.Unmarshal(encoded[i], &item); err != nil {
			answers[i] = failed(fmt.Errorf("decoding the item: %w", err), true)
			continue
		}
		items, indexes = append(items, item), append(indexes, i)
	}

	results, err := w.run(ctx, items)
	if err != nil {
		return err
	}
	var retry error
	for i, result := range results {
		answers[indexes[i]], err = answerOf(result)
		if retry == nil && !answers[indexes[i]].settled() {
			retry = err
		}
	}
	if err := river.RecordOutput(ctx, output{formatVersion, answers}); err != nil {
		return river.JobCancel(fmt.Errorf("riverbatch: storing the answers: %w", err))
	}
	return verdict(answers, retry)
}

// run lets a batcher of its own make sense of what work returns.
func (w *Worker[In, Out]) run(ctx context.Context, items []In) ([]sheaf.Result[Out], error) {
	batcher, err := sheaf.NewBatcher(func(_ context.Context, items []In) ([]Out, error) {
		return w.work(ctx, items)
	}, sheaf.Config[In]{MaxSize: sheaf.Unlimited})
	if err != nil {
		return nil, err
	}
	return batcher.SubmitAll(ctx, items...)
}

func answerOf[Out any](result sheaf.Result[Out]) (answer, error) {
	out, err := result.Wait(context.Background()) // It is for work to heed the job's context.
	if err != nil {
		return failed(err, backoff.IsPermanent(err)), err
	}
	value, err := json.Marshal(&out)
	if err != nil {
		return failed(fmt.Errorf("encoding the answer: %w", err), true), err
	}
	return succeeded(value), nil
}

// verdict tells River how the attempt went. Retry is the error of an item that
// is to be tried again, if there is one.
func verdict(answers []answer, retry error) error {
	summary := &attemptError{cause: retry, items: len(answers)}
	for _, a := range answers {
		if a.value() == nil {
			summary.failures++
			summary.first = cmp.Or(summary.first, a.Error)
		}
	}
	switch {
	case summary.failures == 0:
		return nil
	case retry == nil:
		return river.JobCancel(summary)
	}
	return summary
}

type attemptError struct {
	failures, items int
	first           string
	cause           error // may ask River to snooze or cancel
}

func (e *attemptError) Error() string {
	return fmt.Sprintf("%d of %d items failed, the first with: %s", e.failures, e.items, e.first)
}

func (e *attemptError) Unwrap() error { return e.cause }
