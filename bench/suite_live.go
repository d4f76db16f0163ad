package main

import (
	"fmt"
	"time"

	"github.com/sheaf/sheaf/stream"
)

// liveWindow is the milliseconds for which a run is measured.
const liveWindow = 2000

func redisLiveSuite() suite {
	return liveSuite("redis-live", "a new redis-server",
		liveContender{"sheaf", redisLiveSheaf(stream.Config{})},
		liveContender{"sheaf-NoWait", redisLiveSheaf(stream.Config{MaxWait: stream.NoWait})},
		liveContender{"XADD+XREAD", redisLivePlain})
}

func natsLiveSuite() suite {
	return liveSuite("nats-live", "a new nats-server with file storage",
		liveContender{"sheaf", natsLiveSheaf(stream.Config{})},
		liveContender{"sheaf-NoWait", natsLiveSheaf(stream.Config{MaxWait: stream.NoWait})},
		liveContender{"Publish+consumer", natsLivePlain})
}

type liveContender struct {
	name  string
	setup liveSetup
}

func liveSuite(name, server string, contenders ...liveContender) suite {
	s := suite{name: name, about: "Many slow streams with a follower each, on " + server + " in a process of its own. " +
		"Each load has the CPU time of a record in the server and in the client, and the p99 of its delay. It needs Linux."}
	for _, load := range []liveLoad{{200, 20}, {200, 100}, {1000, 20}, {1000, 50}, {5000, 20}} {
		var rows [len(liveFigures{})]row
		for i, figure := range []string{"server", "client", "p99"} {
			rows[i].name = fmt.Sprintf("streams=%d rate=%d %s", load.streams, load.rate, figure)
		}
		for _, c := range contenders {
			runs := &liveRuns{load: load, setup: c.setup}
			for i := range rows {
				rows[i].contenders = append(rows[i].contenders, contender{c.name, liveWindow, runs.figure(i)})
			}
		}
		s.rows = append(s.rows, rows[:]...)
	}
	return s
}

// liveRuns lets the rows of one load share their runs.
type liveRuns struct {
	load  liveLoad
	setup liveSetup
	done  []liveFigures
}

func (r *liveRuns) figure(i int) runner {
	used := 0
	return func(milliseconds int) (float64, error) {
		if used == len(r.done) {
			err := r.setup(r.load.streams, func(c liveClient) error {
				figures, err := r.load.run(c, time.Duration(milliseconds)*time.Millisecond)
				r.done = append(r.done, figures)
				return err
			})
			if err != nil {
				return 0, err
			}
		}
		used++
		return r.done[used-1][i], nil
	}
}
