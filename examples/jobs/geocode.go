package main

import (
	"context"
	"errors"
	"log"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf"
	"github.com/sheaf/sheaf/backoff"
	"github.com/sheaf/sheaf/riverbatch"
)

// A geocode is an item. The jobs that carry them are of kind "geocode_batch".
type geocode struct {
	City string `json:"city"`
}

func (geocode) Kind() string { return "geocode" }

// A point is the answer to a geocode.
type point struct {
	Lat float64 `json:"lat"`
	Lon float64 `json:"lon"`
}

func newGeocodeWorker(out *log.Logger) *riverbatch.Worker[geocode, point] {
	service := new(atlas)
	return riverbatch.NewWorker(func(_ context.Context, items []geocode) ([]point, error) {
		out.Printf("  worker: got %v", items)
		points, failed := make([]point, len(items)), map[int]error{}
		for i, item := range items {
			var err error
			if points[i], err = service.find(item.City); err != nil {
				out.Printf("  worker: %s failed: %v", item.City, err)
				failed[i] = err
			}
		}
		return points, &sheaf.PartialError{Errs: failed} // with no entries, a success
	})
}

// geocodeAll puts the cities into a job and waits for each one's answer. The
// worker could as well be in another process.
func geocodeAll(ctx context.Context, client riverbatch.Client, cities []string, out *log.Logger) (err error) {
	coalescer, err := riverbatch.NewCoalescer[geocode, point](client, riverbatch.CoalescerConfig{})
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		err = errors.Join(err, coalescer.Close(ctx))
	}()

	handles := make([]riverbatch.Handle[point], len(cities))
	for i, city := range cities {
		if handles[i], err = coalescer.Add(ctx, geocode{City: city}); err != nil {
			return err
		}
	}
	if err := coalescer.Flush(ctx); err != nil {
		return err
	}
	for i, handle := range handles {
		id, index, err := handle.Job(ctx)
		if err != nil {
			return err
		}
		p, err := handle.Wait(ctx)
		if err != nil {
			return err
		}
		out.Printf("  caller: %s, item %d of job %d, is at %v", cities[i], index, id, p)
	}
	return nil
}

// An atlas stands in for a service that times out the first time it is asked for Osaka.
type atlas struct{ asked atomic.Bool }

var places = map[string]point{"Lisbon": {38.7, -9.1}, "Nairobi": {-1.3, 36.8}, "Osaka": {34.7, 135.5}}

func (a *atlas) find(city string) (point, error) {
	p, known := places[city]
	switch {
	case !known:
		return point{}, backoff.Permanent(errors.New("no such city")) // never retried
	case city == "Osaka" && !a.asked.Swap(true):
		return point{}, errors.New("timed out")
	}
	return p, nil
}
