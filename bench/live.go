package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// A liveClient is a contender for many streams, on a server of its own.
type liveClient struct {
	serverPid int

	// write stores each record that next returns, until that is nil.
	write func(ctx context.Context, name string, next func() []byte) error

	// follow passes on a stream's records, until got returns false.
	follow func(ctx context.Context, name string, got func(record []byte) bool) error
}

// A liveSetup starts a server, calls use with a client for so many streams, and stops the server.
type liveSetup func(streams int, use func(liveClient) error) error

// A liveLoad is streams that each have so many records a second.
type liveLoad struct{ streams, rate int }

// liveFigures are the server's and the client's CPU time for a record, and the
// p99 of its delay, in nanoseconds.
type liveFigures [3]float64

// A liveRun measures a window in which all streams are under way, so that nobody
// pays for connecting, making consumers or closing.
type liveRun struct {
	liveLoad
	origin    time.Time
	started   sync.WaitGroup // until each follower has had a record
	pacing    chan struct{}  // closed after that
	measuring atomic.Bool
	stopping  atomic.Bool
	delays    [][]time.Duration // by stream, of the records that arrived in the window
}

// A record has its number, when it was due, and whether it is the last.
const liveRecordBytes = 24

func (l liveLoad) run(c liveClient, window time.Duration) (figures liveFigures, _ error) {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	defer time.AfterFunc(2*time.Minute+window, func() { fail(errors.New("some records never arrived")) }).Stop()

	r := &liveRun{liveLoad: l, origin: time.Now(), pacing: make(chan struct{}), delays: make([][]time.Duration, l.streams)}
	r.started.Add(l.streams)
	var running sync.WaitGroup
	for i := range l.streams {
		name := strconv.Itoa(i)
		for _, work := range []func() error{
			func() error { return r.follow(ctx, c, name, &r.delays[i]) },
			func() error { return c.write(ctx, name, r.source(i)) },
		} {
			running.Go(func() {
				if err := work(); err != nil {
					fail(err)
				}
			})
		}
	}
	r.started.Wait()
	close(r.pacing)
	time.Sleep(window / 4)

	pids := []int{c.serverPid, os.Getpid()}
	before, err1 := cpuTimes(pids)
	r.measuring.Store(true)
	time.Sleep(window)
	r.measuring.Store(false)
	after, err2 := cpuTimes(pids)
	r.stopping.Store(true)
	running.Wait()

	delays := slices.Concat(r.delays...)
	if err := errors.Join(context.Cause(ctx), err1, err2); err != nil || len(delays) == 0 {
		return figures, errors.Join(errors.New("the window has no figures"), err)
	}
	for i := range pids {
		figures[i] = float64(after[i]-before[i]) / float64(len(delays))
	}
	slices.Sort(delays)
	figures[2] = float64(delays[len(delays)*99/100])
	return figures, nil
}

// source returns a stream's records, each when it is due. A writer that falls
// behind gets them at once, and the time that they have waited counts as delay.
func (r *liveRun) source(seed int) func() []byte {
	period := time.Second / time.Duration(r.rate)
	var n uint64
	var due time.Duration
	ended := false
	return func() []byte {
		switch {
		case ended:
			return nil
		case n == 1:
			<-r.pacing
			due = time.Since(r.origin) + time.Duration(rand.New(rand.NewPCG(uint64(seed), 0)).Int64N(int64(2*period)))
		}
		time.Sleep(due - time.Since(r.origin))
		record := make([]byte, liveRecordBytes)
		binary.BigEndian.PutUint64(record, n)
		binary.BigEndian.PutUint64(record[8:], uint64(due))
		if ended = r.stopping.Load(); ended {
			record[16] = 1
		}
		n, due = n+1, due+period
		return record
	}
}

func (r *liveRun) follow(ctx context.Context, c liveClient, name string, delays *[]time.Duration) error {
	started := sync.OnceFunc(r.started.Done)
	defer started()
	var next uint64
	var gap error
	err := c.follow(ctx, name, func(record []byte) bool {
		started()
		if n := binary.BigEndian.Uint64(record); n != next {
			gap = fmt.Errorf("stream %s gave record %d in place of %d", name, n, next)
		}
		next++
		if r.measuring.Load() {
			*delays = append(*delays, time.Since(r.origin)-time.Duration(binary.BigEndian.Uint64(record[8:])))
		}
		return gap == nil && record[16] == 0
	})
	return errors.Join(err, gap)
}

// cpuTimes returns the user and system time of processes, which Linux counts in hundredths of a second.
func cpuTimes(pids []int) (times []time.Duration, _ error) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return nil, err
		}
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		var user, system int64
		if _, err := fmt.Sscan(string(fields[11])+" "+string(fields[12]), &user, &system); err != nil {
			return nil, err
		}
		times = append(times, time.Duration(user+system)*10*time.Millisecond)
	}
	return times, nil
}

func liveSheaf(serverPid int, store stream.Store, cfg stream.Config) liveClient {
	return liveClient{
		serverPid: serverPid,
		write: func(ctx context.Context, name string, next func() []byte) error {
			p, err := stream.NewPublisher(store, name, stream.Bytes, cfg)
			if err != nil {
				return err
			}
			for record := next(); record != nil && err == nil; record = next() {
				err = p.Push(ctx, record)
			}
			return errors.Join(err, p.Close(ctx))
		},
		follow: func(ctx context.Context, name string, got func([]byte) bool) error {
			for record, err := range stream.Follow(ctx, store, name, stream.Oldest()) {
				if err != nil || !got(record.Data) {
					return err
				}
			}
			return errors.New("the stream ended early")
		},
	}
}
