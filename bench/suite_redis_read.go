package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// redisReads times read, which returns the size of all that the stream holds.
func redisReads(record []byte, packed bool, read func(context.Context, redisSite) (int, error)) redisRun {
	return onRedis(packed, func(ctx context.Context, site redisSite, n int) (figures, error) {
		if _, err := redisPublisher(ctx, site, record, n); err != nil {
			return nil, err
		}
		runtime.GC()
		start := time.Now()
		bytes, err := read(ctx, site)
		if err == nil && bytes != n*len(record) {
			err = fmt.Errorf("read %d bytes, want %d", bytes, n*len(record))
		}
		return figures{nsPerItem: nsEach(start, n)}, err
	})
}

func redisReader(ctx context.Context, site redisSite) (bytes int, _ error) {
	for record, err := range stream.Read(ctx, site.store, redisName, stream.Oldest()) {
		if err != nil {
			return 0, err
		}
		bytes += len(record.Data)
	}
	return bytes, nil
}

func redisPages(ctx context.Context, site redisSite) (bytes int, _ error) {
	for from := "-"; ; {
		page, err := site.client.XRangeN(ctx, redisKey, from, "+", redisPage).Result()
		for _, entry := range page {
			data, _ := entry.Values["data"].(string)
			bytes += len(data)
		}
		if len(page) < redisPage {
			return bytes, err
		}
		from = "(" + page[len(page)-1].ID
	}
}

const redisDelay metric = "p99 ms"

func redisFollowRow(maxWait time.Duration) row {
	wait := max(maxWait, 0)
	return row{
		name: fmt.Sprintf("follow MaxWait=%v", wait), items: 500,
		contenders: []contender{{"sheaf", ours, onRedis(false, func(ctx context.Context, site redisSite, n int) (figures, error) {
			return redisDelays(ctx, site, maxWait, n)
		})}},
		report: func(rs results) [][]string {
			got, limit := rs[0].figures[redisDelay], wait+5*time.Millisecond
			return [][]string{{rs[0].name, number(got), "", "", "", fmt.Sprint("≤ ", limit), verdict(got <= limit.Seconds()*1000)}}
		},
	}
}

// redisDelays pushes a 100-byte record each millisecond, stamped with the time.
func redisDelays(ctx context.Context, site redisSite, maxWait time.Duration, n int) (figures, error) {
	p, err := stream.NewPublisher(site.store, redisName, stream.Bytes, stream.Config{MaxWait: maxWait})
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
	for record, err := range stream.Follow(ctx, site.store, redisName, stream.Oldest()) {
		if err != nil {
			return nil, err
		}
		delays = append(delays, time.Since(start)-time.Duration(binary.BigEndian.Uint64(record.Data)))
	}
	if len(delays) != n {
		return nil, fmt.Errorf("the follower saw %d records, want %d", len(delays), n)
	}
	slices.Sort(delays)
	return figures{redisDelay: delays[n*99/100].Seconds() * 1000}, nil
}
