package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/riverqueue/river"

	"github.com/sheaf/sheaf/riverbatch"
)

// jobWork times enqueue up to the moment when a worker has had the last item.
// Every contender gets the same client, which works both kinds of job.
func jobWork(enqueue enqueuer) runner {
	return func(n int) (float64, error) {
		worked, all := tally[int64]{kind: int64s}, make(chan struct{})
		finish := sync.OnceFunc(func() { close(all) })
		cfg := workerConfig(func(values []int64) {
			if worked.handle(values); worked.items.Load() >= uint64(n) {
				finish()
			}
		})
		return onPostgres(cfg, func(ctx context.Context, site jobSite) (float64, error) {
			if err := site.client.Start(ctx); err != nil {
				return 0, err
			}
			start, err := enqueue(ctx, site.client, n)
			if err == nil {
				select {
				case <-all:
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
			took := nsEach(start, n)
			return took, errors.Join(err, site.client.Stop(ctx), worked.check(n), site.checkCompleted(ctx))
		})
	}
}

// workerConfig has River fetch often and widely. Its defaults of 100 ms between
// fetches and 1 s between polls would hold back whoever has the most jobs.
func workerConfig(work func([]int64)) *river.Config {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[jobItem]) error {
		work([]int64{job.Args.Value})
		return nil
	}))
	river.AddWorker(workers, riverbatch.NewWorker(func(_ context.Context, items []jobItem) ([]int64, error) {
		values := make([]int64, len(items))
		for i, item := range items {
			values[i] = item.Value
		}
		work(values)
		return values, nil
	}))
	return &river.Config{
		Workers:       workers,
		Queues:        map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		FetchCooldown: 10 * time.Millisecond, FetchPollInterval: 10 * time.Millisecond,
	}
}

func (s jobSite) checkCompleted(ctx context.Context) error {
	var left int
	err := s.pool.QueryRow(ctx, "SELECT count(*) FROM river_job WHERE state <> 'completed' OR attempt <> 1").Scan(&left)
	if err == nil && left > 0 {
		return fmt.Errorf("%d jobs were not completed at their first attempt", left)
	}
	return err
}
