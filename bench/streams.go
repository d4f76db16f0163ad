package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// letters returns a record of the given size.
func letters(size int) []byte {
	record := make([]byte, size)
	for i := range record {
		record[i] = byte('a' + i%26)
	}
	return record
}

const followDelay metric = "p99 ms"

// followRow reports a run of followerDelays.
func followRow(maxWait time.Duration, run runner) row {
	wait := max(maxWait, 0)
	return row{
		name: fmt.Sprintf("follow MaxWait=%v", wait), items: 500,
		contenders: []contender{{"sheaf", ours, run}},
		report: func(rs results) [][]string {
			got, limit := rs[0].figures[followDelay], wait+5*time.Millisecond
			return [][]string{{rs[0].name, number(got), "", "", "", fmt.Sprint("≤ ", limit), verdict(got <= limit.Seconds()*1000)}}
		},
	}
}

// followerDelays pushes a 100-byte record each millisecond, stamped with the time.
func followerDelays(ctx context.Context, store stream.Store, maxWait time.Duration, n int) (figures, error) {
	p, err := stream.NewPublisher(store, "follow", stream.Bytes, stream.Config{MaxWait: maxWait})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	start := time.Now()
	go func() {
		var err error
		for i := 0; i < n && err == nil; i++ {
			time.Sleep(time.Millisecond)
			record := make([]byte, 100)
			binary.BigEndian.PutUint64(record, uint64(time.Since(start)))
			err = p.Push(ctx, record)
		}
		if err := errors.Join(err, p.Seal(ctx)); err != nil {
			stop(err)
		}
	}()
	var delays []time.Duration
	for record, err := range stream.Follow(ctx, store, "follow", stream.Oldest()) {
		if err != nil {
			return nil, err
		}
		delays = append(delays, time.Since(start)-time.Duration(binary.BigEndian.Uint64(record.Data)))
	}
	if len(delays) != n {
		return nil, fmt.Errorf("the follower saw %d records, want %d", len(delays), n)
	}
	slices.Sort(delays)
	return figures{followDelay: delays[n*99/100].Seconds() * 1000}, nil
}
